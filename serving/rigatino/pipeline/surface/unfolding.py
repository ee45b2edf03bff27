"""Unfolds the surface around a texel into a flat image.

The patch grows pixel by pixel. Each pixel takes one step from a neighbor's position on the surface, so the patch has
no gaps. The seed's chart comes first and keeps its texel grid; only the other charts are resampled.
"""

import math
from typing import NamedTuple

import numpy as np

from rigatino.geometry import Mask
from rigatino.meshes.topology import Surface
from rigatino.pipeline.texture.jit import compile_kernel

_MAX_WALK_STEPS = 256
_TOLERANCE = 1e-7
_MIN_WEIGHT = 1e-3
_MAX_TEXELS_PER_PIXEL = 2.5  # a denser chart is not written from this patch, which would blur it
_MAX_AVERAGED_PIXELS = 4
_STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))


class Patch(NamedTuple):
    """A square of side `size`. Each pixel interpolates up to four texels of the chart that it lies in."""

    texels: np.ndarray  # (size, size, 4) flat indices into the texture
    weights: np.ndarray  # (size, size, 4) float32 with a sum of 1, or 0 if the pixel was not reached
    texel_positions: np.ndarray  # (size, size, 4, 2) float32: each texel's x and y in the patch; NaN if not writable
    ranks: np.ndarray  # (size, size) int32: the order in which the pixels were reached
    is_seed_chart: Mask

    def sample(self, values: np.ndarray) -> np.ndarray:
        """Return (size, size, C) float32 from the texture's (H, W, C) or (H, W) `values`."""
        flat_values = values.reshape(values.shape[0] * values.shape[1], -1)
        return np.einsum("ijk,ijkc->ijc", self.weights, flat_values.take(self.texels, axis=0).astype(np.float32))

    def crop(self, window: tuple[slice, slice]) -> Patch:
        offset = np.array([window[1].start, window[0].start], np.float32)
        cropped = Patch(*(array[window] for array in self))
        return cropped._replace(texel_positions=cropped.texel_positions - offset)


def unfold_patch(surface: Surface, triangle: int, row: int, column: int, radius: int, shape: tuple[int, int]) -> Patch:
    """Return the patch of side 2 × `radius` around a texel of `triangle`, in a texture of `shape`."""
    # The texture repeats, so the triangle may cover the texel at a multiple of the texture's size.
    point, period = np.array([column, row], np.float64), np.array(shape[::-1])
    point += np.round((surface.corners[triangle].mean(axis=0) - point) / period) * period
    size = 2 * radius
    triangles, states = np.full(size * size, -1, np.int32), np.empty((size * size, 6))
    ranks, is_seed_chart = np.full(size * size, size * size, np.int32), np.zeros(size * size, bool)
    center = radius * size + radius
    triangles[center], states[center] = triangle, (*point, 1, 0, 0, 1)
    _grow_patch(surface, size, center, triangles, states, ranks, is_seed_chart)
    arrays: tuple[np.ndarray, ...] = (*_find_texels(surface, size, shape, triangles, states), ranks, is_seed_chart)
    return Patch(*(array.reshape(size, size, *array.shape[1:]) for array in arrays))


@compile_kernel()
def rasterize_triangles(corners: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return (H, W) int32 with 1 plus the index of a triangle that contains the texel's center, or 0."""
    labels = np.zeros(shape, np.int32)
    for triangle in range(len(corners)):
        xs, ys = corners[triangle, :, 0], corners[triangle, :, 1]
        for y in range(math.ceil(ys.min()), math.floor(ys.max()) + 1):
            for x in range(math.ceil(xs.min()), math.floor(xs.max()) + 1):
                if _find_exit_edge(corners, triangle, x, y, x, y) < 0:
                    labels[y % shape[0], x % shape[1]] = triangle + 1
    return labels


@compile_kernel(inline="always")
def _find_exit_edge(corners: np.ndarray, triangle: int, start_x: float, start_y: float, x: float, y: float) -> int:
    """Return the edge through which the segment from the start to (x, y) leaves the triangle, or -1."""
    exit_edge, exit_fraction = -1, np.inf
    for edge in range(3):
        corner_x, corner_y = corners[triangle, edge, 0], corners[triangle, edge, 1]
        edge_x, edge_y = (
            corners[triangle, (edge + 1) % 3, 0] - corner_x,
            corners[triangle, (edge + 1) % 3, 1] - corner_y,
        )
        depth = edge_x * (y - corner_y) - edge_y * (x - corner_x)
        if depth < -_TOLERANCE:
            start_depth = max(0.0, edge_x * (start_y - corner_y) - edge_y * (start_x - corner_x))
            if start_depth / (start_depth - depth) < exit_fraction:
                exit_edge, exit_fraction = edge, start_depth / (start_depth - depth)
    return exit_edge


@compile_kernel()
def _walk(surface: Surface, triangle: int, start_x: float, start_y: float, state: np.ndarray, cross_seams: bool) -> int:
    """Follow the surface to the point in `state` and return its triangle, or -1 if it is not reached.

    `state` is x, y, and the texture's x and y per patch column and per patch row. Each seam transforms it in place.
    """
    for _ in range(_MAX_WALK_STEPS):
        edge = _find_exit_edge(surface.corners, triangle, start_x, start_y, state[0], state[1])
        if edge < 0:
            return triangle
        seam = surface.seam_indices[triangle, edge]
        if seam >= 0:
            if not cross_seams:
                return -1
            xx, xy, x_offset = surface.transitions[seam, 0]
            yx, yy, y_offset = surface.transitions[seam, 1]
            for index in (0, 2, 4):
                x, y = state[index], state[index + 1]
                state[index], state[index + 1] = xx * x + xy * y, yx * x + yy * y
            state[0] += x_offset
            state[1] += y_offset
            start_x, start_y = xx * start_x + xy * start_y + x_offset, yx * start_x + yy * start_y + y_offset
        triangle = surface.neighbors[triangle, edge]
    return -1


@compile_kernel()
def _grow_patch(
    surface: Surface,
    size: int,
    center: int,
    triangles: np.ndarray,
    states: np.ndarray,
    ranks: np.ndarray,
    is_seed_chart: np.ndarray,
) -> None:
    """A breadth-first search within the seed's chart, and then a second one from all of it across the seams."""
    queue, queue_length, state = np.full(size * size, center, np.int32), 1, np.empty(6)
    ranks[center], is_seed_chart[center] = 0, True
    for cross_seams in (False, True):
        position = 0
        while position < queue_length:
            pixel = queue[position]
            position += 1
            for column_step, row_step in _STEPS:
                row, column = pixel // size + row_step, pixel % size + column_step
                neighbor = row * size + column
                if not (0 <= row < size and 0 <= column < size) or triangles[neighbor] >= 0:
                    continue
                for index in range(6):
                    state[index] = states[pixel, index]
                state[0] += column_step * state[2] + row_step * state[4]
                state[1] += column_step * state[3] + row_step * state[5]
                triangle = _walk(surface, triangles[pixel], states[pixel, 0], states[pixel, 1], state, cross_seams)
                if triangle >= 0 and cross_seams:
                    triangle = _average_neighbors(surface, size, neighbor, triangles, states, triangle, state)
                if triangle >= 0 and abs(state[0]) + abs(state[1]) < 1e12:
                    for index in range(6):
                        states[neighbor, index] = state[index]
                    triangles[neighbor], ranks[neighbor], is_seed_chart[neighbor] = (
                        triangle,
                        queue_length,
                        not cross_seams,
                    )
                    queue[queue_length] = neighbor
                    queue_length += 1


@compile_kernel(inline="always")
def _average_neighbors(
    surface: Surface, size: int, pixel: int, triangles: np.ndarray, states: np.ndarray, triangle: int, state: np.ndarray
) -> int:
    """Move `state` to the mean of the positions that the reached neighbors imply, and return its triangle.

    Each edge of a seam has its own transition, so without this the patch would split into streaks behind the seam.
    """
    start_x, start_y, count = state[0], state[1], 1
    max_distance = _MAX_AVERAGED_PIXELS * math.hypot(state[2], state[3])
    for row in range(max(0, pixel // size - 1), min(size, pixel // size + 2)):
        for column in range(max(0, pixel % size - 1), min(size, pixel % size + 2)):
            other, row_step, column_step = row * size + column, pixel // size - row, pixel % size - column
            if triangles[other] < 0:
                continue
            x = states[other, 0] + column_step * states[other, 2] + row_step * states[other, 4]
            y = states[other, 1] + column_step * states[other, 3] + row_step * states[other, 5]
            # A mirror image at an open edge is near, but must not be averaged.
            is_aligned = states[other, 2] * state[2] + states[other, 3] * state[3] > 0
            is_aligned &= states[other, 4] * state[4] + states[other, 5] * state[5] > 0
            if is_aligned and abs(x - start_x) + abs(y - start_y) < max_distance:
                count += 1
                state[0] += (x - state[0]) / count
                state[1] += (y - state[1]) / count
                for index in range(2, 6):
                    state[index] += (states[other, index] - state[index]) / count
    return _walk(surface, triangle, start_x, start_y, state, True)


@compile_kernel()
def _find_texels(
    surface: Surface, size: int, shape: tuple[int, int], triangles: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first three fields of `Patch`. A texel beyond the chart's border gets no weight."""
    texels, weights = np.zeros((size * size, 4), np.int64), np.zeros((size * size, 4), np.float32)
    positions, probe = np.full((size * size, 4, 2), np.nan, np.float32), np.zeros(6)
    for pixel in np.flatnonzero(triangles >= 0):
        x, y, xx, yx, xy, yy = states[pixel]
        determinant, total = xx * yy - xy * yx, 0.0
        for slot in range(4):
            texel_x, texel_y = math.floor(x) + slot % 2, math.floor(y) + slot // 2
            weight = (1 - abs(texel_x - x)) * (1 - abs(texel_y - y))
            probe[0], probe[1] = texel_x, texel_y
            if weight < _MIN_WEIGHT or _walk(surface, triangles[pixel], x, y, probe, False) < 0:
                continue
            texels[pixel, slot], weights[pixel, slot] = texel_y % shape[0] * shape[1] + texel_x % shape[1], weight
            total += weight
            if 1e-3 < abs(determinant) <= _MAX_TEXELS_PER_PIXEL:
                positions[pixel, slot, 0] = pixel % size + (yy * (texel_x - x) - xy * (texel_y - y)) / determinant
                positions[pixel, slot, 1] = pixel // size + (xx * (texel_y - y) - yx * (texel_x - x)) / determinant
        if total == 0:  # a sliver that contains no texel center shows the nearest texel
            texels[pixel, 0], weights[pixel, 0], total = round(y) % shape[0] * shape[1] + round(x) % shape[1], 1, 1.0
        for slot in range(4):
            weights[pixel, slot] /= total
    return texels, weights, positions
