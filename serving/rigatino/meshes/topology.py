"""Which triangles are adjacent on the surface, and how texture coordinates continue across seams."""

from typing import NamedTuple

import numpy as np

from rigatino.errors import TooLargeError
from rigatino.meshes.loading import Triangles

_WELD_GRID = 2**20  # vertices in one cell of this grid over the bounding box are the same point
_MIN_AREA = 1e-9  # in texels
_SEAM_TOLERANCE = 1e-3  # in texels
_MAX_COVERAGE = 256
_WALK_COUNT, _WALK_LENGTH = 3, 64
_SMOOTHING_RADIUS = 24  # in texels


class Surface(NamedTuple):
    """Texture coordinates are in texels, with texel centers at integers. Edge `e` joins corners `e` and `e + 1`."""

    corners: np.ndarray  # (T, 3, 2) float64 x and y, ordered so that each triangle has a positive area
    neighbors: np.ndarray  # (T, 3) int32: the triangle across each edge; an open edge leads back to its own triangle
    seam_indices: np.ndarray  # (T, 3) int32: an index into `transitions`, or -1 if the coordinates are continuous
    transitions: np.ndarray  # (S, 2, 3) float64 affine maps to the neighbor's coordinates; a reflection at an open edge


def build_surface(triangles: Triangles, texture_shape: tuple[int, int]) -> Surface:
    corners = triangles.coordinates * texture_shape[::-1] - 0.5
    _check_coverage(corners, texture_shape)
    vertex_ids = _weld_vertices(triangles.positions)
    areas = _cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    # A double-sided mesh repeats each triangle, which would otherwise be its own neighbor.
    hashes = np.sort(vertex_ids, axis=1) @ np.array([1, 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F]) + (
        corners.sum(axis=1).round(2) @ (100, 1e9)
    ).astype(np.int64)
    kept = np.unique(hashes, return_index=True)[1]
    kept = np.sort(kept[np.abs(areas[kept]) > _MIN_AREA])
    order = np.where(areas[kept, None] > 0, (0, 1, 2), (0, 2, 1))
    corners, positions, vertex_ids = (
        array[kept[:, None], order] for array in (corners, triangles.positions, vertex_ids)
    )

    starts, ends = vertex_ids.ravel(), np.roll(vertex_ids, -1, axis=1).ravel()
    opposite = _pair_edges(starts, ends)
    is_reversed = starts[opposite] == ends
    flat_starts, flat_ends = corners.reshape(-1, 2), np.roll(corners, -1, axis=1).reshape(-1, 2)
    is_matched = (np.abs(flat_starts - flat_ends[opposite]) < _SEAM_TOLERANCE).all(axis=1)
    seams = np.flatnonzero(~(is_matched & is_matched[opposite]))
    seam_indices = np.full(len(starts), -1, np.int32)
    seam_indices[seams] = np.arange(len(seams))

    neighbors = (opposite // 3).astype(np.int32).reshape(-1, 3)
    chart_neighbors = np.where(seam_indices.reshape(-1, 3) < 0, neighbors, np.arange(len(neighbors))[:, None])
    is_open = opposite[seams] == seams
    metrics = _estimate_metrics(corners, positions, chart_neighbors, seams // 3)
    metrics[is_open] = np.eye(2)  # reflects the texture as it is stored
    source = _compute_edge_frames(corners, seams, np.zeros_like(is_open), metrics)
    target_metrics = metrics[seam_indices[opposite[seams]]]
    target = _compute_edge_frames(corners, opposite[seams], is_reversed[seams] & ~is_open, target_metrics)
    target[:, :, 1] *= -1  # leaving one triangle is entering the other
    linear = target[:, :, :2] @ np.linalg.inv(source[:, :, :2])
    transitions = np.concatenate([linear, target[:, :, 2:] - linear @ source[:, :, 2:]], axis=2)
    return Surface(corners, neighbors, seam_indices.reshape(-1, 3), transitions)


def _check_coverage(corners: np.ndarray, texture_shape: tuple[int, int]) -> None:
    """Rasterization visits every texel of each triangle's bounding box."""
    coverage = np.ptp(corners, axis=1).clip(1).prod(axis=1).sum() / max(np.prod(texture_shape), 1024**2)
    if coverage > _MAX_COVERAGE or np.abs(corners).max() > 1e9:
        raise TooLargeError(
            f"The mesh repeats its texture more than {_MAX_COVERAGE} times. Inpaint the texture as an image."
        )


def _weld_vertices(positions: np.ndarray) -> np.ndarray:
    """Return (T, 3) integers that are equal for corners at the same point."""
    minimum = positions.min(axis=(0, 1))
    extent = float((positions.max(axis=(0, 1)) - minimum).max()) or 1
    # The offset keeps round coordinates, where rounding errors are common, away from the cell borders.
    cells = ((positions - minimum) * (_WELD_GRID / extent) + 0.382).astype(np.int64)
    keys = cells @ np.array([1, 2 * _WELD_GRID, 4 * _WELD_GRID**2])
    return np.unique(keys, return_inverse=True)[1].reshape(-1, 3)


def _pair_edges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the index of each edge's other side, or its own index if it has none."""
    keys = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")
    is_pair = (keys[order[:-1]] == keys[order[1:]]) & (starts != ends)[order[1:]]
    is_pair[1:] &= ~is_pair[:-1].copy()  # of three or more triangles at one edge, only the first two are joined
    first, second = order[:-1][is_pair], order[1:][is_pair]
    opposite = np.arange(len(keys))
    opposite[first], opposite[second] = second, first
    return opposite


def _estimate_metrics(
    corners: np.ndarray, positions: np.ndarray, chart_neighbors: np.ndarray, triangles: np.ndarray
) -> np.ndarray:
    """Return (N, 2, 2) metric tensors with determinant 1, which give surface angles from texture coordinates.

    A scan's small triangles are noisy, so each tensor is the mean over random walks among the nearby triangles.
    """
    sides = corners[:, 1:] - corners[:, :1]
    jacobians = np.linalg.solve(sides, positions[:, 1:] - positions[:, :1])
    weighted = jacobians @ jacobians.swapaxes(1, 2) * _cross(sides[:, 0], sides[:, 1])[:, None, None]
    centers, generator = corners.mean(axis=1), np.random.default_rng(0)
    totals = weighted[triangles]
    active = np.flatnonzero((chart_neighbors[triangles] != triangles[:, None]).any(axis=1))
    for _ in range(_WALK_COUNT):
        current = start = triangles[active]
        for _ in range(_WALK_LENGTH):
            following = chart_neighbors[current, generator.integers(3, size=len(current))]
            is_near = np.abs(centers[following] - centers[start]).sum(axis=1) < _SMOOTHING_RADIUS
            current = np.where(is_near, following, current)
            totals[active] += weighted[current]
    determinants, traces = np.linalg.det(totals), np.trace(totals, axis1=1, axis2=2)
    is_degenerate = determinants <= 1e-6 * traces**2
    totals[is_degenerate], determinants[is_degenerate] = np.eye(2), 1
    return totals / np.sqrt(determinants)[:, None, None]


def _compute_edge_frames(
    corners: np.ndarray, edges: np.ndarray, is_reversed: np.ndarray, metrics: np.ndarray
) -> np.ndarray:
    """Return (N, 2, 3) matrices with three columns in texture coordinates.

    They are the edge vector, the vector that points into the triangle and on the surface is perpendicular to the edge
    and equally long, and the edge's start.
    """
    triangles, corner_indices = np.divmod(edges, 3)
    starts, ends = corners[triangles, corner_indices], corners[triangles, (corner_indices + 1) % 3]
    normals = np.array([[0, -1], [1, 0]]) @ metrics @ (ends - starts)[..., None]
    starts, ends = np.where(is_reversed[:, None], (ends, starts), (starts, ends))
    return np.stack([ends - starts, normals[..., 0], starts], axis=2)


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
