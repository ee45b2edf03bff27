"""Finds glyphs on a plain background, from the statistics of its connected components."""

from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import FloatArray, Mask, compute_distance_transform
from rigatino.pipeline.canvas import Window
from rigatino.pipeline.graphics.flat_colors import (
    MIN_INK_CONTRAST,
    PAPER_TOLERANCE,
    compute_background_distance,
    find_background_colors,
    sample_known_values,
)
from rigatino.pipeline.interpolation import dilate_square

MIN_GLYPH_COUNT = 5
MIN_GLYPH_HEIGHT = 5
# A photograph has components that resemble glyphs, but fewer than this, or as a smaller part of its ink.
MIN_PAGE_GLYPH_COUNT, MIN_PAGE_INK_FRACTION = 10, 0.3
# The dots of a screentone are thicker for their height than this, or vary less in area.
MAX_STROKE_RATIO = 0.24
MIN_AREA_VARIATION = 0.1
MAX_MIDTONE_FRACTION = 0.1


class Glyphs(NamedTuple):
    mask: Mask  # with their antialiased edges
    height: float  # the median, in pixels
    is_page: bool  # whether the evidence suffices on a background that is not exactly flat

    def find_wide_pixels(self, mask: Mask) -> Mask:
        """Returns where `mask` is too wide for a model to continue strokes through it without inventing any."""
        return compute_distance_transform(mask) > 0.35 * self.height


def find_glyphs(background_distance: FloatArray, unknown: Mask, noise_level: float) -> Glyphs | None:
    """Returns None unless there is text. `background_distance` is (h, w), and 0 for `unknown` pixels."""
    contrast = float(background_distance.max())
    if contrast < MIN_INK_CONTRAST:
        return None
    ink = background_distance > max(0.3 * contrast, 0.75 * MIN_INK_CONTRAST)
    labels, widths, heights, areas = _measure_components(ink)
    transitions = np.concatenate([labels[1:][ink[1:] & ~ink[:-1]], labels[:, 1:][ink[:, 1:] & ~ink[:, :-1]]])
    stroke_widths = areas / np.maximum(np.bincount(transitions, minlength=len(areas)), 1)
    is_typical = (heights >= MIN_GLYPH_HEIGHT) & (heights < 0.6 * len(ink)) & (widths < 6 * heights)
    is_typical &= (stroke_widths < MAX_STROKE_RATIO * heights) & (heights < 4 * widths)
    is_typical[0] = False
    # The mask cuts any object on a plain background into pieces of glyph size, so the evidence must be whole ones.
    is_whole = is_typical.copy()
    is_whole[labels[dilate_square(unknown, 3)]] = False
    whole_count = np.count_nonzero(is_whole)
    if np.count_nonzero(is_typical) < MIN_GLYPH_COUNT or not whole_count:
        return None
    lower_quartile, upper_quartile = np.percentile(areas[is_typical], (25, 75))
    if upper_quartile < (1 + MIN_AREA_VARIATION) * lower_quartile:
        return None
    height = float(np.median(heights[is_typical]))
    # The letters of a word can touch, but a wide component that is only a line is a rule.
    is_glyph = (heights <= 2.2 * height) & (widths <= np.where(heights > height / 3, 8, 2) * height)
    is_glyph[0] = False
    glyphs = is_glyph.take(labels)
    glyphs |= dilate_square(glyphs, 5) & ~dilate_square(ink & ~glyphs, 3)
    # Where the mask hides a stroke, only its faint antialiased edge remains.
    faint_ink = background_distance > noise_level
    ink_fraction = np.count_nonzero(faint_ink & glyphs) / np.count_nonzero(faint_ink)
    labels, widths, heights, _ = _measure_components(faint_ink & ~glyphs)
    is_fragment = np.maximum(widths, heights) <= 2 * height
    is_fragment[0] = False
    is_page = np.count_nonzero(is_typical) >= MIN_PAGE_GLYPH_COUNT and ink_fraction >= MIN_PAGE_INK_FRACTION
    # Print is thin strokes that border directly on paper. Figures in a dark painting have wide areas of midtones.
    midtones = faint_ink & ~dilate_square(ink, 5)
    is_page &= whole_count >= MIN_GLYPH_COUNT
    is_page &= np.count_nonzero(midtones) <= MAX_MIDTONE_FRACTION * np.count_nonzero(faint_ink)
    return Glyphs(glyphs | dilate_square(is_fragment.take(labels), 3), height, bool(is_page))


def find_page_glyphs(window: Window) -> Glyphs | None:
    """Returns None unless the window is mostly text on a plain background."""
    samples = sample_known_values(window.values, window.mask)
    if not len(samples) or not len(backgrounds := find_background_colors(samples)):
        return None
    distance = compute_background_distance(window.values, window.mask, backgrounds)
    glyphs = find_glyphs(distance, window.mask, PAPER_TOLERANCE)
    return glyphs if glyphs and glyphs.is_page else None


def hide_glyphs(window: Window) -> Window:
    """Replaces text with its background, so that a model invents no characters. Text next to a crack is kept."""
    glyphs = find_page_glyphs(window)
    if glyphs is None:
        return window
    size = 2 * round(glyphs.height) + 1
    cracks = window.mask & ~dilate_square(glyphs.find_wide_pixels(window.mask), size)
    hidden = glyphs.mask & ~window.mask & ~dilate_square(cracks, size)
    background = find_background_colors(sample_known_values(window.values, window.mask))[0]
    return window._replace(values=np.where(hidden[..., None], background, window.values))


def _measure_components(mask: Mask) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the (h, w) labels, and the width, height and area of each label. Label 0 is the background."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    _, _, widths, heights, areas = np.asarray(statistics).T
    return labels, widths, heights, areas
