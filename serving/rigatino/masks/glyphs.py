"""Separates the glyphs of one line of text from their background."""

import cv2
import numpy as np

from rigatino.geometry import Mask
from rigatino.masks.transforms import dilate_mask

_BIN_COUNT = 16  # for each channel
_MIN_DENSITY_RATIO = 3.0
_MIN_GLYPH_FRACTION = 0.08  # of the line's area


def find_glyphs(rgb: np.ndarray, is_inside: Mask, is_background: Mask, line_height: float) -> Mask:
    """Return the pixels of a line whose color is much more frequent in the line than around it, with a margin.

    `rgb` is (h, w, 3) uint8, `is_inside` is the line's box, and `is_background` is outside every line. This finds
    outlines, shadows and several colors too. If the colors do not separate, the whole box is returned.
    """
    if not is_inside.any() or not is_background.any():
        return is_inside
    bins = rgb // (256 // _BIN_COUNT)
    codes = bins.astype(np.int32) @ np.array([_BIN_COUNT**2, _BIN_COUNT, 1], np.int32)
    ratios = (_estimate_density(codes[is_inside]) / (_estimate_density(codes[is_background]) + 1e-6))[codes]
    min_ratio = min(_MIN_DENSITY_RATIO, float(np.quantile(ratios[is_inside], 1 - _MIN_GLYPH_FRACTION)))
    if min_ratio < 1.3:
        return is_inside
    # The margin takes antialiasing and JPEG's fringe.
    return dilate_mask(is_inside & (ratios >= min_ratio), 1.5 + 0.02 * line_height)


def _estimate_density(codes: np.ndarray) -> np.ndarray:
    """Return a smoothed color histogram that sums to about 1."""
    histogram: np.ndarray = np.bincount(codes, minlength=_BIN_COUNT**3).reshape(3 * [_BIN_COUNT]) / len(codes)
    for _ in range(3):
        blurred: np.ndarray = cv2.GaussianBlur(histogram.reshape(_BIN_COUNT, -1), (1, 3), 0)
        histogram = np.moveaxis(blurred.reshape(histogram.shape), 0, -1)
    return histogram.ravel()
