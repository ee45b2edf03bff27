"""Random numbers, curves and noise fields for drawing synthetic defects and their hard negatives."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

SUPERSAMPLING = 2
_FRACTION_BITS = 3
_NOISE_SIDE = 512


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


@cache
def _create_noise(feature_size: int) -> np.ndarray:
    grid_side = _NOISE_SIDE // feature_size
    grid = np.random.default_rng(feature_size).standard_normal((grid_side, grid_side), np.float32)
    return cv2.resize(grid, (_NOISE_SIDE, _NOISE_SIDE), interpolation=cv2.INTER_CUBIC)


def sample_noise(rng: Generator, side: int, feature_size: int) -> np.ndarray:
    """Return (side, side) float32 noise of about unit variance: a window of a cached field, not to be modified."""
    noise = _create_noise(feature_size)
    if side > _NOISE_SIDE:
        noise = np.pad(noise, (0, side), mode="reflect")
    top, left = rng.integers(len(noise) - side + 1, size=2)
    return noise[top : top + side, left : left + side]


def sample_curve(
    rng: Generator, start: np.ndarray, heading: float, length: float, *, bend: float, jitter: float, step: float = 4.0
) -> np.ndarray:
    """Return (N, 2) x, y points. `bend` is the smooth total turn and `jitter` the noise of each step, in radians."""
    count = max(2, min(60, int(length / step)))
    position = np.arange(count) / count
    turn, wave, phase = rng.normal(0, 1, 3)
    headings = heading + bend * (turn * position + 0.5 * wave * np.sin(6 * position + 3 * phase))
    if jitter:
        noise = rng.normal(0, jitter, (2, count))
        headings += noise[0] + 0.25 * np.cumsum(noise[1])
    points = np.cumsum(np.exp(1j * headings)) * (length / count)
    return start + np.concatenate([[0], points]).view(np.float64).reshape(-1, 2)


def sample_heading(rng: Generator) -> float:
    return rng.uniform(0, 2 * math.pi)


class OpacityCanvas:
    """A supersampled uint8 drawing surface, so that widths below one pixel are antialiased. Units are pixels."""

    def __init__(self, side: int) -> None:
        self.side = side
        self._pixels = np.zeros((side * SUPERSAMPLING, side * SUPERSAMPLING), np.uint8)

    def draw_curve(self, points: np.ndarray, width: float, value: float = 255) -> None:
        cv2.polylines(self._pixels, [_to_fixed_point(points)], False, value, _to_thickness(width), shift=_FRACTION_BITS)

    def draw_varying_curve(self, points: np.ndarray, widths: np.ndarray, value: float = 255) -> None:
        """Draw segment i with widths[i], and leave a gap where that is below 0.2."""
        vertices = _to_fixed_point(points).tolist()
        for start, end, width in zip(vertices, vertices[1:], widths.tolist(), strict=False):
            if width >= 0.2:
                cv2.line(self._pixels, start, end, value, _to_thickness(width), shift=_FRACTION_BITS)

    def fill_polygon(self, points: np.ndarray, value: float = 255) -> None:
        cv2.fillPoly(self._pixels, [_to_fixed_point(points)], value, shift=_FRACTION_BITS)

    def to_opacity(self) -> np.ndarray:
        return cv2.resize(self._pixels, (self.side, self.side), interpolation=cv2.INTER_AREA)


def _to_fixed_point(points: np.ndarray) -> np.ndarray:
    return (points * (SUPERSAMPLING << _FRACTION_BITS)).astype(np.int32)


def _to_thickness(width: float) -> int:
    return max(1, int(width * SUPERSAMPLING))


def blend_color(image: np.ndarray, color: np.ndarray, opacity: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """Composite an RGB `color` over a uint8 image, with alpha = strength × opacity / 255."""
    alpha = cv2.cvtColor(cv2.convertScaleAbs(opacity, alpha=strength), cv2.COLOR_GRAY2RGB)
    foreground = cv2.transform(alpha, np.diag(np.clip(color, 0, 255) / 255))
    return cv2.add(cv2.multiply(image, cv2.bitwise_not(alpha), scale=1 / 255), foreground)
