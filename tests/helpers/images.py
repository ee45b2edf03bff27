"""Sample images and masks, and image comparison."""

import io
from functools import cache

import cv2
import numpy as np
from PIL import Image
from skimage import data


@cache
def _load_sample(name):
    return getattr(data, name)()


def create_photo(height=96, width=128, name="coffee"):
    """Return the scikit-image sample `name`, resized to a new (height, width) uint8 array."""
    return cv2.resize(_load_sample(name), (width, height), interpolation=cv2.INTER_AREA)


def create_box_mask(height=96, width=128):
    """Return a boolean mask with one rectangle, a third of `height` by a quarter of `width`."""
    mask = np.zeros((height, width), bool)
    top, left = height // 3, width // 2
    mask[top : top + max(1, height // 3), left : left + max(1, width // 4)] = True
    return mask


def encode_image(image, format="PNG", **save_options):
    """Encode an array or a Pillow image with Pillow, independently of Rigatino's encoder."""
    pillow_image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    file = io.BytesIO()
    pillow_image.save(file, format, **save_options)
    return file.getvalue()


def open_image(content):
    """Open encoded bytes as a Pillow image."""
    return Image.open(io.BytesIO(content))


def compute_psnr(actual, expected):
    """Return the PSNR in dB of two arrays in the range 0 to 255."""
    mean_squared_error = np.mean((actual.astype(float) - expected) ** 2)
    return 10 * np.log10(255**2 / max(1e-9, mean_squared_error))
