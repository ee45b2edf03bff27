"""Rules out the regions of a photograph all at once, because the analysis of each one would take a millisecond."""

import numpy as np

from rigatino.geometry import Box, Mask
from rigatino.pipeline.canvas import Canvas
from rigatino.pipeline.graphics.flat_colors import LEVEL, MIN_INK_CONTRAST, PAPER_TOLERANCE

_MARGIN = 40
_SAMPLE_COUNT = 256
_POSITIONS = np.random.default_rng(0).random((2, _SAMPLE_COUNT))


def screen_regions(canvas: Canvas, boxes: list[Box]) -> Mask:
    """Returns whether the known pixels around each box can be a flat color, a scanned page or a fine pattern."""
    edges = np.array([box.pad(_MARGIN, canvas.mask.shape) for box in boxes])[:, :, None]
    rows, columns = ((edges[:, :2] + _POSITIONS * (edges[:, 2:] - edges[:, :2])).astype(int)).swapaxes(0, 1)
    indices = rows * canvas.bounds.width + columns
    # The neighbors are at several distances, because any one can be the period of a pattern.
    indices = np.stack([indices, np.maximum(indices - 2 - np.arange(_SAMPLE_COUNT) % 4, 0)])
    channel_count = canvas.pixels.shape[2]
    values = canvas.pixels.take(indices * channel_count + channel_count // 3) * np.float32(1 / canvas.max_value)
    is_known, is_neighbor_known = ~canvas.mask.take(indices)
    is_pair = is_known & is_neighbor_known

    def average(array: np.ndarray, where: Mask) -> np.ndarray:
        return (array * where).sum(1) / np.maximum(where.sum(1), 1)

    ordered = np.sort(np.where(is_known, values[0], 2), axis=1)
    deviations = np.abs(values[0] - np.take_along_axis(ordered, is_known.sum(1, keepdims=True) // 2 % _SAMPLE_COUNT, 1))
    steps = np.abs(values[0] - values[1])
    is_flat = average(steps == 0, is_pair) >= 0.4
    is_page = average(deviations <= PAPER_TOLERANCE, is_known) >= 0.5
    is_page &= average(steps >= 0.75 * MIN_INK_CONTRAST, is_pair) >= 0.015
    is_pattern = average(steps, is_pair) >= np.maximum(0.8 * average(deviations, is_known), 14 * LEVEL)
    return is_flat | is_page | is_pattern
