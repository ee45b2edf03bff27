"""Finds exactly constant colors in a window, and removes a model's residual error from them."""

from functools import reduce

import cv2
import numpy as np

from rigatino.geometry import FloatArray, Mask
from rigatino.pipeline.canvas import Window
from rigatino.pipeline.interpolation import interpolate_unknown

LEVEL = 1 / 255
# A color is flat if at least this fraction of the known cells has it.
MIN_FLAT_FRACTION = 0.15
# A prediction within SNAP_DISTANCE of a flat color becomes that color; at twice the distance, it is unchanged.
SNAP_DISTANCE = 20 * LEVEL
# The noise and uneven lighting of scanned paper stay within this distance of its color.
PAPER_TOLERANCE = 12 * LEVEL
MIN_INK_CONTRAST = 64 * LEVEL
_SAMPLE_COUNT = 256


def compute_color_distance(values: np.ndarray, color: np.ndarray) -> FloatArray:
    """Returns the largest absolute difference over the last axis of `values`."""
    distance = np.abs(values[..., 0] - color[..., 0])
    for channel in range(1, values.shape[-1]):
        np.maximum(distance, np.abs(values[..., channel] - color[..., channel]), out=distance)
    return distance


def sample_known_values(values: FloatArray, mask: Mask) -> FloatArray:
    """Returns about 256 evenly distributed (n, C) values that are not masked."""
    indices = np.flatnonzero(~mask)
    # An odd stride does not alias with the even widths of tiles.
    return values.reshape(-1, values.shape[2])[indices[:: len(indices) // _SAMPLE_COUNT | 1]]


def find_flat_colors(samples: FloatArray) -> tuple[FloatArray, np.ndarray]:
    """Returns the (k, C) colors of at least MIN_FLAT_FRACTION of the (n, C) `samples` each, and their fractions."""
    keys = np.rint(samples * 65535) @ np.sqrt((2, 3, 5, 7, 11)[: samples.shape[1]])
    _, indices, counts = np.unique(keys, return_index=True, return_counts=True)
    is_flat = counts >= MIN_FLAT_FRACTION * len(samples)
    return samples[indices[is_flat]], counts[is_flat] / len(samples)


def find_background_colors(samples: FloatArray) -> FloatArray:
    """Returns (k, C) colors by decreasing frequency, or none unless half of the `samples` are flat colors or paper."""
    colors, fractions = find_flat_colors(samples)
    if fractions.sum() >= 0.5:
        colors = colors[np.argsort(-fractions)]
        return colors[compute_color_distance(colors, colors[0]) < MIN_INK_CONTRAST]
    median = samples[np.argsort(samples.sum(1))[len(samples) // 2]]
    return median[None] if np.mean(compute_color_distance(samples, median) <= PAPER_TOLERANCE) >= 0.5 else colors[:0]


def compute_background_distance(values: FloatArray, unknown: Mask | bool, backgrounds: FloatArray) -> FloatArray:
    """Returns the (h, w) distance to the nearest of the `backgrounds`, and 0 for `unknown` pixels."""
    return reduce(np.minimum, (compute_color_distance(values, color) for color in backgrounds)) * np.logical_not(
        unknown
    )


def snap_to_flat_colors(channels: list[FloatArray], window: Window) -> list[FloatArray]:
    """Snaps (h, w) `channels` to the window's flat colors, except next to shadows, gradients and noise."""
    for color in find_flat_colors(sample_known_values(window.values, window.mask))[0]:
        known_distance = compute_color_distance(window.values, color)
        is_near = ~window.mask & (known_distance < 2 * SNAP_DISTANCE)
        # Antialiasing passes through near values too, but within a pixel or two.
        is_shaded = is_near & (known_distance > 0.5 * LEVEL)
        is_shaded = cv2.blur(is_shaded.astype(np.float32), (5, 5)) > 0.4
        shading = interpolate_unknown(cv2.dilate(is_shaded.view(np.uint8), np.ones((5, 5), np.uint8)), is_near)
        prediction = np.stack(channels).clip(0, 1).transpose(1, 2, 0)
        strength = np.clip(2 - compute_color_distance(prediction, color) / SNAP_DISTANCE, 0, 1)
        strength *= np.clip(1.5 - 5 * shading, 0, 1)
        channels = [channel + strength * (value - channel) for channel, value in zip(channels, color, strict=True)]
    return channels
