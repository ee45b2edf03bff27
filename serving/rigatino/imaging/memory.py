"""Pixel buffers that can be freed row by row, so that an image and its encoded file are never both in memory."""

import math
import mmap
import sys
from contextlib import suppress

import numpy as np

_MIN_MAPPED_BYTES = 2**24


def allocate_pixels(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    byte_count = math.prod(shape) * dtype.itemsize
    if sys.platform != "linux" or byte_count < _MIN_MAPPED_BYTES:
        return np.empty(shape, dtype)
    pages = mmap.mmap(-1, byte_count, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # the kernel may lack transparent huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, pages)


def release_rows(pixels: np.ndarray, row_count: int) -> None:
    """Free the first `row_count` rows of an array from `allocate_pixels`, which then read as 0. Ignore other arrays."""
    if isinstance(pixels.base, mmap.mmap):
        byte_count = min(row_count, len(pixels)) * pixels.strides[0]
        pixels.base.madvise(mmap.MADV_DONTNEED, 0, byte_count - byte_count % mmap.PAGESIZE)
