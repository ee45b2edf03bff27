"""Image files written by other libraries, and a decode-encode round trip without inference."""

import io
from typing import NamedTuple

import numpy as np
import pillow_heif
import tifffile

from rigatino.context import RequestContext
from rigatino.imaging import encoder
from rigatino.imaging.sources import open_source
from tests.helpers.images import create_photo


class Transcoded(NamedTuple):
    content: bytes
    format: str
    warnings: list[str]


def transcode(source, format=None, mask=None, **encode_options):
    """Decode `source`, invert the pixels under `mask` in place of a fill, and encode the result."""
    context = RequestContext()
    image = open_source(source).decode(context)
    if mask is not None:
        image.pixels[mask] = image.max_value - image.pixels[mask]
    format = encoder.select_format(image, format, opaque=not image.layout.has_alpha)
    content = encoder.encode_image(image, format, context, model_version="test", modified=mask, **encode_options)
    return Transcoded(content, format, context.warnings)


def create_pixels(channel_count, dtype):
    """Return (96, 128, channel_count) pixels that use every bit of `dtype`."""
    pixels = np.dstack([create_photo(), create_photo(name="chelsea")])[..., :channel_count].astype(dtype)
    if dtype == np.uint16:
        pixels = pixels * 256 + np.random.default_rng(0).integers(256, size=pixels.shape, dtype=dtype)
    return pixels


def encode_tiff(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


def encode_heic(pixels, mode="RGB", **options):
    stream = io.BytesIO()
    pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes()).save(stream, quality=95, **options)
    return stream.getvalue()
