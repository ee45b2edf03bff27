"""Synthetic masks: (H, W) bool arrays, True where pixels are missing. `fraction` is the area to cover."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator as Random
from numpy.typing import NDArray

from rigatino.geometry import Mask

type Shape = tuple[int, int]


def _create_random_walk(
    rng: Random, shape: Shape, step_count: int | np.integer, stride: float, turn_std: float
) -> NDArray[np.int32]:
    """Returns (step_count, 2) x, y points of a polyline that is centered anywhere in the image."""
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, turn_std, step_count))
    moves = np.stack([np.cos(heading), np.sin(heading)], 1) * stride * rng.uniform(0.5, 1.5, (step_count, 1))
    points = np.cumsum(moves, 0)
    return (points - points.mean(0) + rng.uniform(0, 1, 2) * shape[::-1]).astype(np.int32)


def _draw_until_covered(shape: Shape, fraction: float, draw_shape: Callable[[NDArray[np.uint8]], object]) -> Mask:
    canvas = np.zeros(shape, np.uint8)
    while cv2.countNonZero(canvas) < fraction * canvas.size:
        draw_shape(canvas)
    return canvas > 0


def _select_highest(field: NDArray[np.floating], fraction: float) -> Mask:
    return field > np.quantile(field[::2, ::2], 1 - fraction)


def create_smooth_noise(rng: Random, shape: Shape, feature_size: float) -> NDArray[np.float32]:
    grid = [int(side / feature_size) + 2 for side in shape]
    noise = rng.standard_normal(grid, np.float32)
    return np.asarray(cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def draw_strokes(rng: Random, shape: Shape, fraction: float | None = None) -> Mask:
    """Brush strokes 3 to 32 pixels wide."""
    max_width = rng.uniform(10, 32)

    def draw_shape(canvas: NDArray[np.uint8]) -> None:
        points = _create_random_walk(rng, shape, rng.integers(2, 6), rng.uniform(12, 40), 1.2)
        cv2.polylines(canvas, [points], False, 1, int(rng.uniform(3, max_width)))

    return _draw_until_covered(shape, fraction or rng.uniform(0.1, 0.5), draw_shape)


def draw_blobs(rng: Random, shape: Shape, fraction: float | None = None) -> Mask:
    """Object-sized regions, up to about half of the image's shorter side."""

    def draw_shape(canvas: NDArray[np.uint8]) -> None:
        size = min(shape) * rng.uniform(0.15, 0.45)
        points = _create_random_walk(rng, shape, rng.integers(2, 5), size / 2, 1.0)
        if rng.random() < 0.3:
            x, y, width, height = cv2.boundingRect(points)
            cv2.rectangle(canvas, (x, y), (x + width + int(size / 2), y + height + int(size / 2)), 1, -1)
        else:
            cv2.polylines(canvas, [points], False, 1, max(1, int(size)))

    return _draw_until_covered(shape, fraction or rng.uniform(0.1, 0.4), draw_shape)


def draw_large(rng: Random, shape: Shape, fraction: float | None = None) -> Mask:
    """Wide strokes and rectangles that scale with the image, and cover up to 80% of it."""
    size, side = np.array(shape[::-1]), min(shape)

    def draw_shape(canvas: NDArray[np.uint8]) -> None:
        if rng.random() < 0.4:
            extent = size * rng.uniform(0.06, rng.choice([0.5, 0.5, 1]), 2)
            corner = rng.uniform(-extent / 2, size - extent / 2)
            cv2.rectangle(canvas, corner.astype(int).tolist(), (corner + extent).astype(int).tolist(), 1, -1)
        else:
            points = _create_random_walk(rng, shape, rng.integers(3, 12), side * rng.uniform(0.08, 0.25), 2.0)
            cv2.polylines(canvas, [points], False, 1, max(1, int(side * rng.uniform(0.03, 0.19))))

    while True:
        mask = _draw_until_covered(shape, min(0.7, fraction or rng.uniform(0.15, 0.65)), draw_shape)
        if np.count_nonzero(mask) < 0.8 * mask.size:
            return mask


def draw_border(rng: Random, shape: Shape, fraction: float | None = None) -> Mask:
    """A missing edge or corner, with unmasked pixels on one side only."""
    angle = rng.integers(4) * np.pi / 2 + rng.choice([0, rng.uniform(-0.8, 0.8)])
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    noise = create_smooth_noise(rng, shape, min(shape) / 3) * min(shape) * rng.uniform(0, 0.1)
    return _select_highest(rows * np.sin(angle) + columns * np.cos(angle) + noise, fraction or rng.uniform(0.08, 0.35))


def draw_cracks(rng: Random, shape: Shape, fraction: float | None = None) -> Mask:
    """Lines one to five pixels wide."""
    max_width = rng.integers(1, 5)

    def draw_shape(canvas: NDArray[np.uint8]) -> None:
        points = _create_random_walk(rng, shape, rng.integers(10, 50), 4, 0.35)
        cv2.polylines(canvas, [points], False, 1, int(rng.integers(1, max_width + 1)))

    return _draw_until_covered(shape, fraction or rng.uniform(0.04, 0.2), draw_shape)


def draw_tears(rng: Random, shape: Shape, fraction: float | None = None) -> Mask:
    """Long lines of varying width."""

    def draw_shape(canvas: NDArray[np.uint8]) -> None:
        points = _create_random_walk(rng, shape, rng.integers(8, 24), 9, 0.2).tolist()
        widths = rng.uniform(6, 24) * rng.uniform(0.6, 1.2, len(points))
        for start, end, width in zip(points, points[1:], widths, strict=False):
            cv2.line(canvas, start, end, 1, int(width))

    return _draw_until_covered(shape, fraction or rng.uniform(0.06, 0.25), draw_shape)


def draw_flaking(rng: Random, shape: Shape, fraction: float | None = None) -> Mask:
    """Scattered regions with fractal boundaries, as flaked paint has."""
    size = rng.uniform(10, 40)
    field = np.sum([create_smooth_noise(rng, shape, size / 2**octave) * 0.6**octave for octave in range(3)], 0)
    return _select_highest(field, fraction or rng.uniform(0.08, 0.35))


# The names are `--damage` values and keys of log.jsonl.
MASK_GENERATORS: dict[str, Callable[..., Mask]] = {
    "strokes": draw_strokes,
    "blobs": draw_blobs,
    "border": draw_border,
    "cracks": draw_cracks,
    "tears": draw_tears,
    "flaking": draw_flaking,
    "large": draw_large,
}
_PROBABILITIES = {"strokes": 0.33, "blobs": 0.25, "border": 0.07, "cracks": 0.13, "tears": 0.09, "flaking": 0.13}


def draw_random_mask(rng: Random, shape: Shape) -> Mask:
    """One kind of mask other than `large`, or the union of two, covering under 75% of the image."""
    while True:
        mask = np.zeros(shape, bool)
        for name in rng.choice(list(_PROBABILITIES), 1 + (rng.random() < 0.15), p=list(_PROBABILITIES.values())):
            mask |= MASK_GENERATORS[name](rng, shape)
        if 0 < np.count_nonzero(mask) < 0.75 * mask.size:
            return mask
