"""`grow_mask=auto`: widens a mask where the pixels next to it still hold the object that it removes.

On intact surroundings, the rings of pixels around a mask have the same statistics at every distance. A region is
widened only if it outlines an object, and its first rings resemble that object significantly more often than its
outer rings do.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import Box, Mask
from rigatino.imaging.image import DecodedImage
from rigatino.masks.margin_rays import CHROMA_TINT, OBJECT, TINT, Rays, trace_rays

MAX_MARGIN = 8
_MAX_BOUNDARY_POINTS = 4_000_000
_MAX_GROUPING_CELLS = 250_000
_MIN_RAY_BUDGET, _MAX_RAY_BUDGET = 600, 30_000  # for all regions together
_RAYS_PER_REGION = 120
_MIN_RAYS_PER_REGION = 60  # smaller regions are tested together
_MIN_EXCESS_FRACTIONS = np.array([0.005, 0.15, 0.1])[:, None]  # of the rays, for each kind of evidence
_CONTROL_GAP = 3  # the control for ring d is the mean rate over rings d + _CONTROL_GAP and beyond
_NEIGHBORHOOD_CELL_SIZE = 6  # a contaminated pixel widens the boundary within two cells of it

# The log-odds that a region needs a margin are linear in `RegionStatistics.features`.
# `python -m benchmarks.mask_margin --fit` fits these weights on generated cases.
FEATURE_WEIGHTS = np.array([2.1, 1.0, 2.7, 0.2, 3.8, 2.3, -5.6, -6.9])
_MIN_LOG_ODDS_IF_POOLED = -3.0


class RegionStatistics(NamedTuple):
    """The first axis of each array is the region, followed by one entry that pools all regions."""

    significance: np.ndarray  # (regions + 1, 3, MAX_MARGIN): each evidence's excess in each ring; 1 is the noise limit
    features: np.ndarray  # (regions + 1, 8)


class Boundary(NamedTuple):
    box: Box
    points: np.ndarray  # (2, N): the rows and columns of the unmasked pixels that share a side with a masked one
    regions: np.ndarray  # (N,): each point's region, numbered from 0
    sample: np.ndarray  # the indices of the points that have a ray, sorted by region
    rays: Rays


def trace_boundary(mask: Mask, image: DecodedImage) -> Boundary | None:
    """Return None if the mask has no boundary, or more than _MAX_BOUNDARY_POINTS pixels of it."""
    box = Box.from_mask(mask).pad(1, mask.shape)
    points = _find_boundary_points(mask, box)
    if points is None:
        return None
    regions = _label_regions(points, box)
    sample = _sample_points(regions)
    return Boundary(box, points, regions, sample, trace_rays(mask, image, points[:, sample]))


def widen_mask(mask: Mask, image: DecodedImage) -> tuple[Mask, int]:
    """Return the widened mask and its largest margin in pixels, or `mask` itself and 0."""
    boundary = trace_boundary(mask, image) if mask.any() else None
    if boundary is None:
        return mask, 0
    box, points, regions, sample, rays = boundary
    region_margins = np.zeros(regions.max() + 1, np.int8)
    region_margins[np.unique(regions[sample])] = _select_margins(compute_region_statistics(boundary))
    if not region_margins.any():
        return mask, 0
    margins = region_margins[regions]
    # A boundary that is only partly sampled may have contaminated pixels that no ray found.
    is_clean = rays.is_valid[0] & ~_has_evidence(rays, margins[sample])
    margins[~_find_neighbors(points, sample[~is_clean], box) & _find_neighbors(points, sample[is_clean], box)] = 0
    widened = mask.copy()
    for margin in np.unique(margins[margins > 0]).tolist():
        rows, columns = points[:, margins == margin]
        for row, column in np.argwhere(np.hypot(*np.ogrid[-margin:margin, -margin:margin]) < margin - 0.5) - margin:
            widened[(rows + row).clip(0, mask.shape[0] - 1), (columns + column).clip(0, mask.shape[1] - 1)] = True
    return widened, int(margins.max())


def _has_evidence(rays: Rays, margins: np.ndarray) -> np.ndarray:
    return (rays.evidence[:, :MAX_MARGIN].any(0) & (np.arange(MAX_MARGIN)[:, None] < margins)).any(0)


def _find_boundary_points(mask: Mask, box: Box) -> np.ndarray | None:
    """Return the (2, N) unmasked pixels that share a side with a masked one, or None for none or too many."""
    strips, count = [], 0
    for strip in box.split_rows():
        window = strip.pad(1, mask.shape)
        occupied = Box.from_mask(mask[window.slices])
        if not occupied.height:
            continue
        window = occupied.translate(window.top, window.left).pad(1, mask.shape)
        values = mask[window.slices].view(np.uint8)
        is_boundary = cv2.dilate(values, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > values
        rows, columns = np.divmod(np.flatnonzero(is_boundary), window.width)
        points = np.stack([rows + window.top, columns + window.left], dtype=np.int32)
        strips.append(points[:, (points[0] >= strip.top) & (points[0] < strip.bottom)])
        count += strips[-1].shape[1]
        if count > _MAX_BOUNDARY_POINTS:
            return None
    return np.hstack(strips) if count else None


def _assign_cells(points: np.ndarray, box: Box, min_cell_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an empty uint8 grid over `box`, and the flat index of each point's cell."""
    cell_size = max(min_cell_size, math.isqrt(box.height * box.width // _MAX_GROUPING_CELLS))
    grid = np.zeros((box.height // cell_size + 1, box.width // cell_size + 1), np.uint8)
    return grid, (points[0] - box.top) // cell_size * grid.shape[1] + (points[1] - box.left) // cell_size


def _label_regions(points: np.ndarray, box: Box) -> np.ndarray:
    """Return a label for each point. Boundaries that nearly touch share one, and all small regions have label 0."""
    grid, cells = _assign_cells(points, box, 4)
    grid.put(cells, 1)
    labels = np.asarray(cv2.connectedComponents(grid)[1], np.int32).take(cells)
    is_large = np.bincount(labels) >= _MIN_RAYS_PER_REGION
    return (np.cumsum(is_large) * is_large)[labels]


def _sample_points(regions: np.ndarray) -> np.ndarray:
    """Return the indices of a deterministic sample, sorted by region."""
    sizes = np.bincount(regions)
    region_count = np.count_nonzero(sizes)
    max_count = np.clip(_RAYS_PER_REGION * region_count, _MIN_RAY_BUDGET, _MAX_RAY_BUDGET) / region_count
    # Multiples of the golden ratio have no period in common with a boundary.
    ranks = np.modf(np.arange(len(regions)) * 0.6180339887)[0]
    sample = np.flatnonzero(ranks * sizes[regions] < max_count)
    return sample[np.argsort(regions[sample], kind="stable")]


def _find_neighbors(points: np.ndarray, indices: np.ndarray, box: Box) -> np.ndarray:
    """Return whether each point is near one of points[:, indices]."""
    grid, cells = _assign_cells(points, box, _NEIGHBORHOOD_CELL_SIZE)
    grid.put(cells[indices], 1)
    return cv2.dilate(grid, np.ones((5, 5), np.uint8)).take(cells) > 0


def compute_region_statistics(boundary: Boundary) -> RegionStatistics:
    """Return the statistics of each region that has a ray."""
    rays, starts = boundary.rays, np.unique(boundary.regions[boundary.sample], return_index=True)[1]

    def count_rays(flags: np.ndarray) -> np.ndarray:
        counts = np.moveaxis(np.add.reduceat(flags.view(np.uint8), starts, axis=-1, dtype=np.int32), -1, 0)
        return np.concatenate([counts, counts.sum(0, keepdims=True)])

    ray_counts = count_rays(rays.is_valid)
    contiguous_evidence = rays.evidence[:, :MAX_MARGIN] & rays.is_contiguous[:MAX_MARGIN]
    significance = _compute_significance(count_rays(contiguous_evidence), count_rays(rays.evidence), ray_counts)
    clipped = significance.clip(0, 3)
    edge_fraction = count_rays(rays.is_edge) / (ray_counts[:, 0] + 8)
    # Rows of text or dots along a mask's edge give evidence too, but their color recurs in the outer rings.
    distinct_fraction = count_rays(rays.is_distinct) / (ray_counts[:, 0] + 8)
    tint = clipped[:, TINT, :2].max(1)
    features = [
        edge_fraction,
        clipped[:, OBJECT].max(1),
        clipped[:, OBJECT, :3].max(1) * distinct_fraction,
        tint,
        tint * distinct_fraction,
        clipped[:, CHROMA_TINT, :2].max(1),
        np.append(np.full(len(starts), math.log(len(starts))), 0),  # more regions give more chances of a coincidence
        np.ones(len(ray_counts)),
    ]
    return RegionStatistics(significance, np.stack(features, 1))


def _select_margins(statistics: RegionStatistics) -> np.ndarray:
    """Return each region's margin: one more than the number of contaminated rings, or 0."""
    log_odds = statistics.features @ FEATURE_WEIGHTS
    is_widened = log_odds[:-1] > 0
    if log_odds[-1] > 0:  # the regions share a cause, as the glyphs of a JPEG date stamp do
        is_widened = log_odds[:-1] - statistics.features[:-1, -2] * FEATURE_WEIGHTS[-2] > _MIN_LOG_ODDS_IF_POOLED
    # A kind of evidence that is weak in every ring is noise, and must not extend the margin.
    peaks = statistics.significance[:-1].max(2, keepdims=True)
    significance = (statistics.significance[:-1] * (peaks >= np.minimum(1, peaks.max(1, keepdims=True)))).max(1)
    rings = np.arange(MAX_MARGIN)
    is_past_edge = (rings > significance.argmax(1)[:, None]) & (significance < 0.45)
    contaminated_ring_counts = np.where(is_past_edge, rings, MAX_MARGIN).min(1)
    return is_widened * np.minimum(contaminated_ring_counts + 1, MAX_MARGIN)


def _compute_significance(observed: np.ndarray, unconditional: np.ndarray, ray_counts: np.ndarray) -> np.ndarray:
    """Return (regions, evidence, MAX_MARGIN): the excess over the control rings, where 1 is the noise limit."""
    ray_counts = ray_counts[:, None]
    control_counts, control_ray_counts = (
        np.cumsum(counts[..., ::-1], -1)[..., ::-1][..., _CONTROL_GAP : _CONTROL_GAP + MAX_MARGIN]
        for counts in (unconditional, ray_counts)
    )
    ray_counts = ray_counts[..., :MAX_MARGIN]
    expected = control_counts / np.maximum(control_ray_counts, 1) * ray_counts
    return (observed - expected) / (1.5 + 4.5 * np.sqrt(expected) + _MIN_EXCESS_FRACTIONS * ray_counts)
