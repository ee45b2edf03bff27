"""Thresholding of a single-channel mask whose marks may each have a different strength.

The principle: whatever differs from the background is marked, and each mark extends to half of its own strength.
"""

import math

import cv2
import numpy as np

from rigatino.geometry import Box, Mask
from rigatino.masks.components import ConnectedComponents

_SAMPLE_SIDE = 256
_NOISE_FRACTION = 1 / 12  # of the strongest value; weaker values are a soft brush's tail or compression noise
_MIN_SOFT_MARK_FRACTION = 1 / 3  # a weaker mark that has no flat area is JPEG ringing
_MAX_SOFT_EDGE_FRACTION = 0.05  # of a label map's edges
_MAX_NESTED_LABELS = 32  # more values that rise from the background in steps of 1 are a gradient


def sample_grid(array: np.ndarray) -> np.ndarray:
    """Return a strided view with about _SAMPLE_SIDE² pixels."""
    stride = max(1, math.isqrt(array.shape[0] * array.shape[1]) // _SAMPLE_SIDE)
    return array[::stride, ::stride]


def find_mode(values: np.ndarray) -> int:
    return int(np.bincount(values.ravel()).argmax())


def binarize(values: np.ndarray, *, is_lossless: bool) -> Mask | None:
    """Return the marks in (H, W) unsigned `values` on a low background, or None if it is a continuous-tone image."""
    min_value, max_value = int(values.min()), int(values.max())
    mask = values > min_value
    if np.count_nonzero(mask) == np.count_nonzero(values == max_value) or min_value == max_value:
        return mask
    window = values[Box.from_mask(mask).pad(1, mask.shape).slices]
    if is_lossless and _is_label_map(window, min_value, max_value):
        return mask
    del mask
    if _is_continuous_tone(values, min_value, max_value):
        return None
    sample = sample_grid(values)
    low_values = sample[sample <= min_value + (max_value - min_value) // 4]
    background = find_mode(low_values) if low_values.size else min_value
    strength = np.maximum(values, background) - values.dtype.type(background)
    return _threshold_marks(strength, max_value - background, is_lossless)


def _is_label_map(values: np.ndarray, min_value: int, max_value: int) -> bool:
    """Whether `values` is made of flat regions with hard edges, so that even a value of 1 is deliberate."""
    noise_limit = min_value + _NOISE_FRACTION * (max_value - min_value)
    edge_count = soft_count = outline_count = unit_step_count = 0
    for oriented in (values, values.T):
        lines = _sample_lines(oriented).astype(np.int32)
        steps = np.diff(lines)
        before, after = np.sign(steps[:, :-1]), np.sign(steps[:, 1:])
        is_ramp, is_speck = before * after > 0, (before > 0) & (after < 0) & (lines[:, 1:-1] <= noise_limit)
        is_outline = np.diff(lines == min_value)
        edge_count += int(np.count_nonzero(steps))
        soft_count += int(np.count_nonzero(is_ramp | is_speck))
        outline_count += int(np.count_nonzero(is_outline))
        unit_step_count += int(np.count_nonzero(is_outline & (np.abs(steps) == 1)))
    if unit_step_count > 0.9 * outline_count and len(np.unique(sample_grid(values))) > _MAX_NESTED_LABELS:
        return False
    return soft_count <= _MAX_SOFT_EDGE_FRACTION * edge_count


def _is_continuous_tone(values: np.ndarray, min_value: int, max_value: int) -> bool:
    """Away from its edges, a mask's midtones are flat or lie on a smooth slope. A photograph's zigzag."""
    lines = (_sample_lines(values).astype(np.float32) - min_value) / (max_value - min_value)
    is_background = lines < 0.02
    is_near_edge = cv2.dilate((is_background | (lines > 0.85)).view(np.uint8), np.ones((1, 17), np.uint8)) > 0
    slopes = np.sign(lines[:, 2:] - lines[:, :-2])
    is_zigzag = (slopes[:, :-4] * slopes[:, 2:-2] < 0) & (slopes[:, 2:-2] * slopes[:, 4:] < 0)
    # JPEG noise zigzags too, so a file with much background needs more evidence.
    min_count = 0.003 * lines.size + 0.03 * np.count_nonzero(is_background)
    return bool(np.count_nonzero(is_zigzag & ~is_near_edge[:, 3:-3]) > min_count)


def _sample_lines(values: np.ndarray) -> np.ndarray:
    """Return about 64 rows at full resolution."""
    return values[:: max(1, len(values) // 64)]


def _threshold_marks(strength: np.ndarray, peak: int, is_lossless: bool) -> Mask:
    """Threshold each connected mark at half of its weakest flat value, or of its peak if it has none."""
    mask = strength > int(_NOISE_FRACTION * peak)
    components = ConnectedComponents(mask)
    kernel = np.ones((3, 3) if is_lossless else (5, 5), np.uint8)
    is_flat = cv2.morphologyEx(strength, cv2.MORPH_GRADIENT, kernel) <= (0 if is_lossless else peak // 64)
    peaks, plateaus = np.zeros(len(components.boxes), strength.dtype), np.full(len(components.boxes), np.inf)
    for indices, labels in components.iterate_pixels():
        values, is_plateau = strength[indices], is_flat[indices]
        np.maximum.at(peaks, labels, values)
        np.minimum.at(plateaus, labels[is_plateau], values[is_plateau].astype(np.float64))
    edge_fraction = 0.5 if is_lossless else 0.3  # JPEG weakens the corners of a mark
    thresholds = edge_fraction * np.minimum(plateaus, np.where(peaks > _MIN_SOFT_MARK_FRACTION * peak, peaks, np.inf))
    for indices, labels in components.iterate_pixels():
        mask[indices] = strength[indices] > thresholds[labels]
    return mask
