"""PatchMatch (Barnes et al. 2009) on a lattice of patches.

A feature image is (H, W, FEATURE_COUNT) float32. The lattice covers a crop of it, around the mask. Patch (i, j) has
its top left corner at (STRIDE × i, STRIDE × j) in the crop, and `offsets[i, j]` is the displacement to its source.
"""

from typing import NamedTuple

import numpy as np

from rigatino.pipeline.texture.jit import compile_kernel

Neighbors = tuple[int, int, float]  # two cell indices, and the weight of the second
_Patch = tuple[np.ndarray, int, int]  # a flat feature image, the index of the corner, and the length of a row
SourceIndices = tuple[np.uint64, np.uint64, np.uint64, np.uint64]

PATCH_SIZE = 8
STRIDE = 2
FEATURE_COUNT = 4
_PATCH_ROW_LENGTH = PATCH_SIZE * FEATURE_COUNT
# The distance factor of an offset that no neighbor has, which favors large coherent copies.
_JUMP_PENALTY = 1.15
# The distance factor of a source in the same row, where objects tend to have the same scale.
_SAME_ROW_FACTOR = 0.85
# The increase of the distance factor with each surplus use of a source, because repetition is conspicuous.
_REUSE_PENALTY = 0.02


class Lattice(NamedTuple):
    top: int  # of the crop
    left: int
    active: np.ndarray  # bool, for each lattice patch: whether it needs a source
    is_source: np.ndarray  # bool, for each pixel: whether a source patch may have its corner there
    source_indices: np.ndarray  # the flat indices of the true values of `is_source`


class Sweep(NamedTuple):
    search_radius: int
    backward: bool
    seed: int


class RenderTarget(NamedTuple):
    pixels: np.ndarray  # the whole image
    max_value: int
    top: int  # of the lattice in the image
    left: int
    rows: np.ndarray  # of the N pixels to write
    columns: np.ndarray


@compile_kernel(fastmath=True, inline="always")
def _compute_distance(target: _Patch, source: _Patch) -> np.float32:
    (target_values, target_index, target_stride), (source_values, source_index, source_stride) = target, source
    total = np.float32(0)
    # The inner loop is unrolled, which leaves one vectorized loop and one horizontal sum.
    for index in range(_PATCH_ROW_LENGTH):
        for row in range(PATCH_SIZE):
            target_value = target_values[np.uint64(target_index + row * target_stride + index)]
            difference = target_value - source_values[np.uint64(source_index + row * source_stride + index)]
            total += difference * difference
    return total


@compile_kernel(fastmath=True)
def _compute_reuse_penalties(lattice: Lattice, offsets: np.ndarray) -> np.ndarray:
    """Returns a distance factor for each 4×4 block of sources, from the number of patches that use it."""
    active, (height, width) = lattice.active, lattice.is_source.shape
    counts = np.zeros((height // 4 + 1, width // 4 + 1), np.float32)
    for i in range(active.shape[0]):
        for j in range(active.shape[1]):
            y, x = lattice.top + i * STRIDE + offsets[i, j, 0], lattice.left + j * STRIDE + offsets[i, j, 1]
            if active[i, j] and 0 <= y < height and 0 <= x < width:
                counts[y // 4, x // 4] += 1
    for i in range(counts.shape[0]):
        for j in range(counts.shape[1]):
            # A single copy of a block is four uses.
            counts[i, j] = 1 + min(1.0, _REUSE_PENALTY * max(0.0, counts[i, j] - 4))
    return counts


@compile_kernel(fastmath=True)
def update_offsets(target: np.ndarray, source: np.ndarray, lattice: Lattice, offsets: np.ndarray, sweep: Sweep) -> None:
    """Runs one sweep of propagation and random search, and updates the active patches' `offsets` in place.

    `target` is the crop of the lattice, and `source` the whole feature image.
    """
    top, left, active, is_source, source_indices = lattice
    np.random.seed(sweep.seed)
    target_stride, source_stride = target.shape[1] * FEATURE_COUNT, source.shape[1] * FEATURE_COUNT
    flat_target, flat_source = target.ravel(), source.ravel()
    reuse_penalties = _compute_reuse_penalties(lattice, offsets)
    (rows, columns), (height, width), backward = active.shape, is_source.shape, sweep.backward
    direction = -1 if backward else 1
    for i in range(rows - 1 if backward else 0, -1 if backward else rows, direction):
        for j in range(columns - 1 if backward else 0, -1 if backward else columns, direction):
            if not active[i, j]:
                continue
            y, x = top + i * STRIDE, left + j * STRIDE
            target_patch = flat_target, STRIDE * (i * target_stride + j * FEATURE_COUNT), target_stride
            best_distance, best_y, best_x = 1e30, 0, 0
            attempt, radius = 0, sweep.search_radius
            while radius >= 1:
                penalty = _JUMP_PENALTY
                if attempt < 3:  # the current offset, then those of the two neighbors just visited
                    from_i = min(max(i - direction * (attempt == 1), 0), rows - 1)
                    from_j = min(max(j - direction * (attempt == 2), 0), columns - 1)
                    source_y, source_x = y + offsets[from_i, from_j, 0], x + offsets[from_i, from_j, 1]
                    penalty = 1.0 if attempt else _JUMP_PENALTY**0.5
                elif attempt == 3:  # the same row, which continues horizontal structures
                    source_y, source_x = y, np.random.randint(width)
                elif best_distance > 1e29:
                    source_y, source_x = divmod(source_indices[np.random.randint(len(source_indices))], width)
                else:
                    bits = np.random.randint(1 << 30)
                    source_y = best_y + (((bits & 0x7FFF) * (2 * radius + 1)) >> 15) - radius
                    source_x = best_x + (((bits >> 15) * (2 * radius + 1)) >> 15) - radius
                    radius //= 2
                attempt += 1
                if 0 <= source_y < height and 0 <= source_x < width and is_source[source_y, source_x]:
                    source_index = source_y * source_stride + source_x * FEATURE_COUNT
                    row_factor = _SAME_ROW_FACTOR if source_y == y else 1.0
                    penalty *= reuse_penalties[source_y // 4, source_x // 4] * row_factor
                    distance = _compute_distance(target_patch, (flat_source, source_index, source_stride))
                    if penalty * float(distance) < best_distance:
                        best_distance, best_y, best_x = penalty * float(distance), source_y, source_x
            offsets[i, j, 0], offsets[i, j, 1] = best_y - y, best_x - x


@compile_kernel(inline="always")
def _find_neighbors(position: int, cell_size: int, cell_count: int) -> Neighbors:
    """Returns the two cells whose centers enclose the pixel at `position`."""
    coordinate = min(max((position + 0.5) / cell_size - 0.5, 0.0), cell_count - 1.0)
    first = int(coordinate)
    return first, min(first + 1, cell_count - 1), coordinate - first


@compile_kernel(fastmath=True, inline="always")
def _interpolate_bilinear(values: np.ndarray, rows: Neighbors, columns: Neighbors, channel: int) -> float:
    top, bottom, row_weight = rows
    left, right, column_weight = columns
    top_left, bottom_left = values[top, left, channel], values[bottom, left, channel]
    upper = top_left + column_weight * (values[top, right, channel] - top_left)
    lower = bottom_left + column_weight * (values[bottom, right, channel] - bottom_left)
    return upper + row_weight * (lower - upper)


@compile_kernel(fastmath=True, inline="always")
def _find_enclosing_patches(position: int, cell_size: int, patch_count: int) -> Neighbors:
    """Returns the two patches whose centers enclose a pixel. Sharpened weights limit the blur of averaging."""
    center = position - cell_size * (PATCH_SIZE - STRIDE) // 2
    first, second, weight = _find_neighbors(center, cell_size * STRIDE, patch_count)
    return first, second, weight * weight / (weight * weight + (1 - weight) * (1 - weight))


@compile_kernel(fastmath=True, inline="always")
def _find_source(shape: tuple[int, int, int], y: int, x: int, row_offset: int, column_offset: int) -> np.uint64:
    source_y, source_x = min(max(y + row_offset, 0), shape[0] - 1), min(max(x + column_offset, 0), shape[1] - 1)
    return np.uint64((source_y * shape[1] + source_x) * shape[2])


@compile_kernel(fastmath=True, inline="always")
def _find_sources(
    shape: tuple[int, int, int], y: int, x: int, offsets: np.ndarray, scale: int, patches: tuple[Neighbors, Neighbors]
) -> SourceIndices:
    """Returns the flat index from which each of the four enclosing `patches` copies pixel (y, x)."""
    (top, bottom, _), (left, right, _) = patches
    return (
        _find_source(shape, y, x, scale * offsets[top, left, 0], scale * offsets[top, left, 1]),
        _find_source(shape, y, x, scale * offsets[top, right, 0], scale * offsets[top, right, 1]),
        _find_source(shape, y, x, scale * offsets[bottom, left, 0], scale * offsets[bottom, left, 1]),
        _find_source(shape, y, x, scale * offsets[bottom, right, 0], scale * offsets[bottom, right, 1]),
    )


@compile_kernel(fastmath=True, inline="always")
def _mix_sources(flat: np.ndarray, sources: SourceIndices, channel: int, patches: tuple[Neighbors, Neighbors]) -> float:
    index, row_weight, column_weight = np.uint64(channel), patches[0][2], patches[1][2]
    upper = flat[sources[0] + index] * (1 - column_weight) + flat[sources[1] + index] * column_weight
    lower = flat[sources[2] + index] * (1 - column_weight) + flat[sources[3] + index] * column_weight
    return upper + row_weight * (lower - upper)


@compile_kernel(fastmath=True)
def vote_patches(source: np.ndarray, lattice: Lattice, mask: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Returns the crop of (H, W, C) `source`, with each masked pixel the weighted mean of its patches' sources."""
    top, left, flat = lattice.top, lattice.left, source.ravel()
    voted = source[top : top + mask.shape[0], left : left + mask.shape[1]].copy()
    column_patches = [_find_enclosing_patches(x, 1, offsets.shape[1]) for x in range(mask.shape[1])]
    for y in range(mask.shape[0]):
        rows = _find_enclosing_patches(y, 1, offsets.shape[0])
        for x, columns in enumerate(column_patches):
            if mask[y, x]:
                sources = _find_sources(source.shape, top + y, left + x, offsets, 1, (rows, columns))
                for channel in range(source.shape[2]):
                    voted[y, x, channel] = _mix_sources(flat, sources, channel, (rows, columns))
    return voted


@compile_kernel(fastmath=True)
def render_patches(target: RenderTarget, offsets: np.ndarray, cell_size: int, cells: np.ndarray) -> np.ndarray:
    """Votes at the image's resolution and bit depth, for a lattice on cells of `cell_size` pixels.

    The channels of `cells` are a correction for each color channel, the texture's opacity, and its residual.
    Returns the (N,) residuals of the pixels.
    """
    pixels, max_value, top, left, target_rows, target_columns = target
    color_count, flat = cells.shape[2] - 2, pixels.ravel()
    residuals = np.zeros(len(target_rows), np.float32)
    for index in range(len(target_rows)):
        y, x = target_rows[index], target_columns[index]
        rows = _find_neighbors(y - top, cell_size, cells.shape[0])
        columns = _find_neighbors(x - left, cell_size, cells.shape[1])
        opacity = _interpolate_bilinear(cells, rows, columns, color_count)
        if opacity <= 0:
            continue
        patches = (
            _find_enclosing_patches(y - top, cell_size, offsets.shape[0]),
            _find_enclosing_patches(x - left, cell_size, offsets.shape[1]),
        )
        sources = _find_sources(pixels.shape, y, x, offsets, cell_size, patches)
        for channel in range(color_count):
            correction = max_value * _interpolate_bilinear(cells, rows, columns, channel)
            textured = _mix_sources(flat, sources, channel, patches) + correction
            value = pixels[y, x, channel] * (1 - opacity) + textured * opacity
            pixels[y, x, channel] = min(max(value, 0.0), max_value) + 0.5
        residuals[index] = opacity * _interpolate_bilinear(cells, rows, columns, color_count + 1)
    return residuals
