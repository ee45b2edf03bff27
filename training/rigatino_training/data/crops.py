"""Random augmented crops of training images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator as Random

from rigatino_training.data.images import read_rgb

MAX_SIDE = 1280
CACHED_IMAGE_COUNT = 8192


@lru_cache(CACHED_IMAGE_COUNT)
def _read_cached(path: Path) -> np.ndarray:
    return read_rgb(path, MAX_SIDE)


@dataclass(frozen=True)
class CropSampler:
    paths: Sequence[Path]

    def sample_crop(self, rng: Random, size: int, candidate_count: int = 1) -> np.ndarray:
        """Returns (size, size, 3) uint8: the candidate with the highest gradient coherence, augmented."""
        windows = [self._sample_window(rng, size) for _ in range(candidate_count)]
        window = max(windows, key=compute_gradient_coherence) if candidate_count > 1 else windows[0]
        crop = cv2.resize(window, (size, size), interpolation=cv2.INTER_CUBIC if len(window) < size else cv2.INTER_AREA)
        if rng.random() < 0.5:
            crop = cv2.flip(crop, 1)
        if rng.random() < 0.2:
            crop = cv2.flip(crop, 0) if rng.random() < 0.3 else cv2.transpose(crop)
        if rng.random() < 0.5:
            crop = cv2.LUT(crop, (255 * np.linspace(0, 1, 256) ** rng.lognormal(0, 0.2)).round().astype(np.uint8))
        return cv2.transform(crop, _sample_color_matrix(rng))

    def _sample_window(self, rng: Random, size: int) -> np.ndarray:
        image = _read_cached(self.paths[int(rng.integers(len(self.paths)))])
        shape = np.array(image.shape[:2])
        extent = np.array([size, size])
        # Native pixels teach texture; downsampled windows teach the layout that thick masks are filled from.
        # An image that is barely larger than the crop has few distinct windows, so it is also magnified.
        if shape.min() < 1.2 * size and rng.random() < 0.4:
            extent = (extent * rng.uniform(0.68, 0.9)).astype(int)
        elif rng.random() > 0.3:
            side = size * (shape.min() / size) ** rng.random() ** 0.6
            extent = (side * rng.uniform(1, 1.15, 2)).astype(int)
        extent = np.minimum(extent, shape)
        top, left = rng.integers(shape - extent + 1)
        return image[top : top + extent[0], left : left + extent[1]]


def compute_gradient_coherence(image: np.ndarray) -> float:
    """The fraction of a uint8 image's gradient energy that is locally aligned: 0 for noise, 1 for stripes."""
    gray = cv2.cvtColor(cv2.resize(image, (64, 64)), cv2.COLOR_RGB2GRAY).astype(np.float32) / 255
    dx, dy = cv2.Scharr(gray, -1, 1, 0), cv2.Scharr(gray, -1, 0, 1)
    xx, yy, xy = (cv2.blur(a * b, (9, 9)) for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    return float(np.hypot(xx - yy, 2 * xy).mean() / ((xx + yy).mean() + 1e-3))


def _sample_color_matrix(rng: Random) -> np.ndarray:
    saturation = 0 if rng.random() < 0.05 else rng.uniform(0.7, 1.15)
    matrix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.12:
        matrix = matrix[rng.permutation(3)]
    white_balance = rng.uniform(0.95, 1.03, (3, 1)) if rng.random() < 0.6 else 1
    return matrix * white_balance * rng.uniform(0.82, 1.06)
