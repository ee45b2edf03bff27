"""Assigns each masked pixel a scale level, which determines the resolution at which it is inpainted."""

import cv2
import numpy as np
from numpy.typing import NDArray

from rigatino.geometry import Box, FloatArray, Mask, compute_distance_transform, downsample_mask, find_clusters

# Unmasked pixels have level 0. THIN and WIDE are inpainted at native size; each higher level halves the size.
THIN, WIDE = 1, 2
WIDE_RADIUS = 12  # the mask half-thickness in pixels at which WIDE begins
_SMALL_IMAGE_AREA = 512**2


def get_downsample_factor(level: int) -> int:
    return 1 << max(0, level - WIDE)


def get_min_radius(level: int, max_native_radius: int) -> int:
    """Returns the mask half-thickness at which `level` begins."""
    return WIDE_RADIUS if level == WIDE else max_native_radius * get_downsample_factor(level) // 2


def get_strata(levels: np.ndarray | int) -> np.ndarray:
    """Returns the calibration stratum of each level: 0 up to THIN, 1 for WIDE and 2 above it."""
    return np.clip(levels, THIN, WIDE + 1) - 1


def assign_scale_levels(levels: NDArray[np.uint8], max_native_radius: int) -> None:
    """Raises the THIN values of `levels` in place, by the largest disk inside the mask that covers each pixel."""
    for box in _find_wide_boxes(levels):
        _assign_window_levels(levels[box.slices], max_native_radius)


def _find_wide_boxes(levels: NDArray[np.uint8]) -> list[Box]:
    """Returns disjoint boxes around every part of the mask that can be WIDE, so that cracks cost no more work."""
    if levels.size <= _SMALL_IMAGE_AREA:
        return [Box(0, 0, *levels.shape)]
    # Any disk of WIDE_RADIUS contains 5×5 samples of this grid.
    spacing = WIDE_RADIUS // 4
    samples = cv2.erode(np.ascontiguousarray(levels[::spacing, ::spacing]), np.ones((5, 5), np.uint8)) > 0
    boxes = []
    for box in find_clusters(samples, 8):
        # The margin covers the corners and protrusions of `_find_covered_cells`.
        margin = 4 * WIDE_RADIUS + spacing * min(box.height, box.width) // 2
        boxes.append(box.scale(spacing).pad(margin, levels.shape))
    return _merge_overlapping_boxes(boxes)


def _assign_window_levels(levels: NDArray[np.uint8], max_native_radius: int) -> None:
    unmasked, masked = levels == 0, levels > 0
    cell_size, level = 1, WIDE
    while unmasked.any():
        # Cells of a quarter of the radius are precise enough, and keep large images cheap.
        min_radius = get_min_radius(level, max_native_radius)
        factor = max(1, min_radius // 4 // cell_size)
        unmasked, masked = downsample_mask(unmasked, factor), downsample_mask(masked, factor)
        cell_size *= factor
        centers = compute_distance_transform(~unmasked) >= min_radius / cell_size
        if not centers.any():
            return
        covered = _find_covered_cells(compute_distance_transform(~centers), masked, min_radius / cell_size)
        cells = Box.from_mask(covered)
        area = cells.scale(cell_size).pad(0, levels.shape)
        upsampled = cv2.resize(
            covered[cells.slices].view(np.uint8), None, fx=cell_size, fy=cell_size, interpolation=cv2.INTER_NEAREST
        )
        # One level at a time, so that a thin mask that joins a wide one keeps its own level.
        levels[area.slices] += upsampled[: area.height, : area.width] & (levels[area.slices] == level - 1)
        level += 1


def find_level_boxes(levels: NDArray[np.uint8], min_level: int) -> list[Box]:
    """Returns disjoint boxes around the clusters of pixels of at least `min_level`, which is WIDE or above."""
    boxes = []
    for window in _find_wide_boxes(levels):
        if (selected := levels[window.slices] >= min_level).any():
            boxes += [box.translate(window.top, window.left) for box in find_clusters(selected, 32)]
    return _merge_overlapping_boxes(boxes)


def unite_boxes(boxes: list[Box]) -> Box:
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    return Box(min(tops), min(lefts), max(bottoms), max(rights))


def _merge_overlapping_boxes(boxes: list[Box]) -> list[Box]:
    disjoint = np.zeros((0, 4), int)
    for box in boxes:
        while (overlaps := (disjoint[:, :2] < box[2:]).all(1) & (disjoint[:, 2:] > box[:2]).all(1)).any():
            box, disjoint = unite_boxes([box, *disjoint[overlaps].tolist()]), disjoint[~overlaps]
        disjoint = np.vstack([disjoint, box])
    return [Box(*edges) for edges in disjoint.tolist()]


def _find_covered_cells(center_distance: FloatArray, masked: Mask, radius: float) -> Mask:
    """Returns the cells of the disks, plus corners and short protrusions, which would each need another tile."""
    corner_distance = (radius + 1.5) * 2**0.5
    protrusions = masked & (center_distance > corner_distance)
    label_count, label_image = cv2.connectedComponents(protrusions.view(np.uint8))
    labels = np.asarray(label_image, np.int32)
    is_long = np.zeros(label_count, bool)
    is_long[labels[protrusions & (center_distance > corner_distance + radius)]] = True
    return (center_distance <= corner_distance) | (protrusions & ~is_long[labels])
