"""Inpaints a plain background with straight structure: pages, tables, screenshots and speech bubbles.

Glyphs that the mask cuts are not continued, because a plausible but false character is worse than none.
"""

from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import Box, FloatArray, Mask
from rigatino.pipeline.graphics.flat_colors import (
    LEVEL,
    MIN_FLAT_FRACTION,
    PAPER_TOLERANCE,
    compute_background_distance,
    compute_color_distance,
    sample_known_values,
)
from rigatino.pipeline.graphics.glyphs import Glyphs, find_glyphs
from rigatino.pipeline.graphics.rules import STRAIGHTNESS_WINDOW, draw_rules, estimate_skew, has_curved_edges
from rigatino.pipeline.interpolation import dilate_square, interpolate_unknown

EXACT_TOLERANCE = 0.75 * LEVEL
# In a scan or a JPEG, a smaller step between neighbors is noise.
SCAN_STEP_TOLERANCE = 40 * LEVEL
MAX_PAPER_NOISE = 5 * LEVEL
MIN_PAPER_FRACTION = 0.55
RING_WIDTH = 2


class LayoutFill(NamedTuple):
    values: FloatArray  # (n, C), for the pixels of the region
    noise: FloatArray  # (k, C): samples of the background's noise
    has_text: bool


class _Page(NamedTuple):
    values: FloatArray  # (h, w, C), without the glyphs that may be erased
    region: Mask
    unknown: Mask


def fill_layout(values: FloatArray, region: Mask, unknown: Mask, backgrounds: FloatArray) -> LayoutFill | None:
    """Returns None unless the `backgrounds`, straight structure and glyphs explain the pixels around `region`.

    `values` is (h, w, C) in [0, 1]. `unknown` has the pixels of `region` and of every other part of the mask.
    """
    samples = sample_known_values(values, unknown)
    # The texture of a photograph can resemble glyphs, but not on mostly blank paper.
    is_scan = np.mean(compute_color_distance(samples, backgrounds[0]) <= PAPER_TOLERANCE) >= MIN_PAPER_FRACTION
    is_exact = np.mean(compute_background_distance(samples, False, backgrounds) <= EXACT_TOLERANCE) >= MIN_FLAT_FRACTION
    if not is_exact and not is_scan:
        return None
    distance, background = compute_background_distance(values, unknown, backgrounds), backgrounds[0]
    crop = Box.from_mask(region).pad(STRAIGHTNESS_WINDOW, region.shape).slices

    def erase_glyphs(noise_level: float) -> tuple[_Page, Glyphs | None]:
        page, glyphs = _Page(values[crop], region[crop], unknown[crop]), find_glyphs(distance, unknown, noise_level)
        if glyphs and glyphs.find_wide_pixels(page.region).any():
            erased = _erase_along_rows(values, glyphs.mask, np.where(unknown, np.float32(1), distance), background)
            page = page._replace(values=erased[crop])
        return page, glyphs

    if is_exact:
        page, glyphs = erase_glyphs(EXACT_TOLERANCE)
        result = _continue_rules(page, np.broadcast_to(background, page.values.shape), EXACT_TOLERANCE, EXACT_TOLERANCE)
        if result is not None:
            return LayoutFill(result[page.region], np.zeros((1, len(background)), np.float32), glyphs is not None)
    if is_scan:
        page, glyphs = erase_glyphs(PAPER_TOLERANCE)
        if glyphs and glyphs.is_page:
            is_paper = compute_color_distance(page.values, background) <= PAPER_TOLERANCE
            return _fill_scan(page, is_paper & ~glyphs.mask[crop] & ~page.unknown)
    return None


def _erase_along_rows(values: FloatArray, erased: Mask, distance: FloatArray, background: FloatArray) -> FloatArray:
    """Gives each `erased` pixel the color of its left or right neighbor, whichever has the smaller `distance`."""
    width = erased.shape[1]
    rows, columns = np.nonzero(erased)
    left = np.maximum.accumulate(np.where(erased, 0, np.arange(width)), axis=1)[rows, columns]
    right = np.minimum.accumulate(np.where(erased, width - 1, np.arange(width))[:, ::-1], axis=1)[rows, -1 - columns]
    nearest = np.where(distance[rows, left] <= distance[rows, right], left, right)
    is_plain = distance[rows, nearest] <= SCAN_STEP_TOLERANCE
    result = values.copy()
    result[rows, columns] = np.where(is_plain[:, None], values[rows, nearest], background)
    return result


def _continue_rules(page: _Page, paper: FloatArray, ink_tolerance: float, step_tolerance: float) -> FloatArray | None:
    ring = dilate_square(page.region, 2 * RING_WIDTH + 1) & ~page.unknown
    if not ring.any() or has_curved_edges(page.values, page.unknown, ring, step_tolerance):
        return None
    ink = (compute_color_distance(page.values, paper) > ink_tolerance) & ~page.unknown
    return draw_rules(paper, page.values, page.region, ink, step_tolerance)


def _fill_scan(page: _Page, is_paper: Mask) -> LayoutFill | None:
    """Allows for uneven lighting, noise and skew."""
    if not is_paper.any():
        return None
    weight = cv2.blur(is_paper.astype(np.float32), (9, 9))
    blurred = np.atleast_3d(cv2.blur(page.values * is_paper[..., None], (9, 9))) / np.maximum(weight, 1e-6)[..., None]
    paper = np.dstack([interpolate_unknown(channel, weight > 0.3) for channel in blurred.transpose(2, 0, 1)])
    deviation = page.values - paper
    noise = deviation[is_paper]
    if noise.std() > MAX_PAPER_NOISE:
        return None
    height, width = is_paper.shape
    ink = (compute_color_distance(page.values, paper) > SCAN_STEP_TOLERANCE) & ~page.unknown
    degrees = estimate_skew(ink)

    def rotate(array: np.ndarray, sign: int) -> FloatArray:
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), sign * degrees, 1)
        rotated = cv2.warpAffine(array.astype(np.float32), matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(rotated, np.float32).reshape(array.shape)

    upright = _Page(rotate(deviation, 1), rotate(page.region, 1) > 0, rotate(page.unknown, 1) > 0)
    rules = _continue_rules(upright, np.zeros_like(paper), PAPER_TOLERANCE, SCAN_STEP_TOLERANCE)
    if rules is None:
        return None
    rules = np.where(upright.region[..., None], rules, upright.values)
    return LayoutFill((paper + rotate(rules, -1))[page.region], noise, has_text=True)
