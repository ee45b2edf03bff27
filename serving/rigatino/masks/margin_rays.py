"""Samples colors along the outward normals of a mask boundary, and compares them with the colors inside."""

from typing import NamedTuple

import numpy as np

from rigatino.geometry import Mask
from rigatino.imaging.image import DecodedImage

RING_COUNT = 14  # ring d is d + 1 pixels from the mask
# The first axis of `Rays.evidence`: the ring has the color inside the mask, or is shifted toward it.
# JPEG's chroma bleeding shows best without the luma, which holds most of a background's texture.
OBJECT, TINT, CHROMA_TINT = range(3)

_DEPTH = 4  # samples inside the mask
_STEP = 2  # a ring is compared with the one this much farther out
_MIN_RAY_LENGTH = 8
_EDGE_RING_COUNT = 3  # the rings that count as near the boundary
_FIRST_OUTER_RING = 5
_MIN_CONTRAST = 16  # every color difference is a root mean square, in 8-bit levels
_DISTANCES = np.arange(-_DEPTH, RING_COUNT + _STEP, dtype=np.float32)[:, None]
_NEIGHBOR_OFFSETS = np.mgrid[-2:3, -2:3].reshape(2, -1, 1).astype(np.int32)


class Rays(NamedTuple):
    """The last axis of each array is the ray."""

    is_valid: np.ndarray  # (RING_COUNT, N): the ray reaches the ring without meeting the mask again
    is_edge: np.ndarray  # (N,): the color changes more abruptly near the boundary than farther out
    is_distinct: np.ndarray  # (N,): no outer ring has the color inside the mask
    evidence: np.ndarray  # (3, RING_COUNT, N): the ring looks contaminated by the color inside the mask
    is_contiguous: np.ndarray  # (RING_COUNT, N): ring 0 resembles the color inside as much as this ring does


def trace_rays(mask: Mask, image: DecodedImage, points: np.ndarray) -> Rays:
    """Trace a ray from each of the (2, N) boundary `points`, which are the rows and columns of ring 0."""
    rows, columns = points[:, None] + _NEIGHBOR_OFFSETS
    neighbors = mask.take(_get_flat_indices(rows, columns, mask.shape))
    normals = -_NEIGHBOR_OFFSETS[..., 0].astype(np.float32) @ neighbors.astype(np.float32)
    normals /= np.maximum(np.hypot(*normals), 1)
    rows, columns = np.rint(normals[:, None] * _DISTANCES).astype(np.int32) + points[:, None]
    indices = _get_flat_indices(rows, columns, mask.shape)
    is_masked = mask.take(indices)
    is_free = ~is_masked & (rows >= 0) & (rows < mask.shape[0]) & (columns >= 0) & (columns < mask.shape[1])
    # The last sample before another masked region is in that region's margin.
    lengths = np.append(is_free[_DEPTH:], np.zeros_like(is_free[:2]), axis=0).argmin(0)
    lengths = np.where(lengths < RING_COUNT + _STEP, lengths - 1, lengths)
    lengths[(lengths < _MIN_RAY_LENGTH) | ~is_masked[:_DEPTH].any(0)] = 0
    is_valid = np.arange(RING_COUNT)[:, None] + _STEP < lengths

    samples = image.pixels.reshape(mask.size, -1).take(indices, axis=0)[..., : image.layout.color_count]
    colors = np.moveaxis(samples, -1, 0).astype(np.float32, order="C")
    colors *= 255 / image.max_value / len(colors) ** 0.5
    differences = colors[:, _DEPTH:] - _select_foreground(colors, is_masked[:_DEPTH], lengths)
    distances = _compute_norm(differences)
    return Rays(
        is_valid=is_valid,
        is_edge=_find_edges(colors, is_valid),
        is_distinct=_find_distinct_rays(distances, is_valid),
        evidence=_find_evidence(distances, _compute_norm(differences - differences.mean(0))) & is_valid,
        is_contiguous=distances[0] <= distances[:-_STEP] + 0.1 * distances[_STEP:],
    )


def _get_flat_indices(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return rows.clip(0, shape[0] - 1).astype(np.intp) * shape[1] + columns.clip(0, shape[1] - 1)


def _compute_norm(differences: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("cpn,cpn->pn", differences, differences))


def _find_edges(colors: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """`colors` is (C, samples, N)."""
    changes = _compute_norm(colors[:, _STEP:] - colors[:, :-_STEP])
    near = changes[: _DEPTH + _EDGE_RING_COUNT].max(0)
    far = (changes[_DEPTH:] * is_valid)[_EDGE_RING_COUNT + 1 :][:7].max(0)
    return is_valid[0] & (near > 8 + 1.4 * far)


def _select_foreground(colors: np.ndarray, is_inside: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return (C, 1, N): on each ray, the color inside the mask that differs most from the background."""
    ray_indices = np.arange(len(lengths))
    background = colors[:, None, _DEPTH + np.minimum(8, lengths - 1), ray_indices]
    positions = (_compute_norm(colors[:, :_DEPTH] - background) * is_inside).argmax(0)
    return colors[:, None, positions, ray_indices]


def _find_distinct_rays(distances: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """`distances` is (rings, N), from each ring's color to the foreground."""
    outer, is_outer_valid = distances[_FIRST_OUTER_RING + _STEP :], is_valid[_FIRST_OUTER_RING:]
    nearest, farthest = np.where(is_outer_valid, outer, np.inf).min(0), (outer * is_outer_valid).max(0)
    return is_valid[0] & (nearest > _MIN_CONTRAST + 0.4 * farthest)


def _find_evidence(distances: np.ndarray, chroma_distances: np.ndarray) -> np.ndarray:
    distance, contrast = distances[:-_STEP], distances[_STEP:]
    evidence = np.empty((3, *distance.shape), bool)
    evidence[OBJECT] = distance < 0.12 * contrast
    evidence[TINT] = distance < 0.98 * contrast - 1.5
    evidence[CHROMA_TINT] = chroma_distances[:-_STEP] < 0.96 * chroma_distances[_STEP:] - 2
    return evidence & (contrast > _MIN_CONTRAST)
