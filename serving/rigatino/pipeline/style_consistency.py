"""Scores how well each inpainted region matches its surroundings, without ground truth.

The score is a logistic model of a few sampled statistics. `python -m benchmarks.fit_review_score` fits its weights.
"""

from typing import NamedTuple

import numpy as np

from rigatino.geometry import FloatArray
from rigatino.masks.components import ConnectedComponents
from rigatino.pipeline.canvas import Canvas
from rigatino.pipeline.channels import MATCHING_CHANNELS

SAMPLE_COUNT = 64
# The intercept, then one weight for each column of `measure_style_features`.
STYLE_WEIGHTS = (5.448, -5.005, -1.609, 0.0, -3.917, -1.788, -0.428, -0.375, -1.974)
_NOISE_FLOOR = 0.5 / 255


class _Samples(NamedTuple):
    """(regions, SAMPLE_COUNT) flat pixel indices."""

    interior: np.ndarray
    boundary: np.ndarray  # masked pixels next to an unmasked one
    outward: np.ndarray  # the step from `boundary` to that pixel


def compute_style_consistency(features: FloatArray) -> FloatArray:
    """Returns the probability that each region is a good fill, and not a foreign patch, a flat color or a blur."""
    return 1 / (1 + np.exp(-(STYLE_WEIGHTS[0] + features @ np.array(STYLE_WEIGHTS[1:], np.float32))))


def measure_style_features(canvas: Canvas, regions: ConnectedComponents) -> FloatArray:
    """Returns (regions, 8) nonnegative mismatches, which are 0 for a region with the statistics of its context."""
    rng = np.random.default_rng(0)
    interior, boundary, outward = _sample_regions(canvas, regions, rng)
    height, width = canvas.mask.shape
    reach = np.clip(np.sqrt(regions.pixel_counts) / 2, 8, 96)[:, None]
    context = boundary + outward * (4 + reach * rng.random(SAMPLE_COUNT)).astype(int)
    is_outside = (
        (context < 0) | (context >= canvas.mask.size) | ((abs(outward) == 1) & (context // width != boundary // width))
    )
    context = np.where(is_outside | canvas.mask.take(context, mode="clip"), boundary + outward, context)
    flat_pixels = canvas.pixels.reshape(-1, canvas.pixels.shape[2])

    def read_colors(indices: np.ndarray) -> np.ndarray:
        """Returns (3, ...) values."""
        values = np.moveaxis(flat_pixels.take(indices, 0, mode="clip"), -1, 0)
        return values[MATCHING_CHANNELS[canvas.layout.color_space]] * np.float32(1 / canvas.max_value)

    def measure_typical_size(differences: FloatArray) -> np.ndarray:
        """Averages over channels and samples. The square root limits the influence of single edges."""
        return np.sqrt(np.abs(differences).mean(0)).mean(-1) ** 2 + _NOISE_FLOOR

    profile = read_colors(boundary + np.arange(-1, 3)[:, None, None] * outward)
    inner_step, seam, outer_step = measure_typical_size(np.diff(profile, axis=1))
    points = np.stack([interior, context])
    colors = read_colors(points)
    interior_colors, context_colors = colors[:, 0], colors[:, 1]
    rows, columns = np.divmod(points, width)
    centers = rows.clip(3, max(3, height - 4)) * width + columns.clip(3, max(3, width - 4))
    # A pixel minus the mean of its four neighbors, at distances of 1 and 3 pixels.
    steps = np.outer((1, 3), (0, 1, -1, width, -width))
    stencils = read_colors(centers + steps[:, :, None, None, None])
    energies = measure_typical_size(stencils[:, :, 0] - stencils[:, :, 1:].mean(2))
    fine, coarse = np.log(energies[:, 0] / energies[:, 1])
    color_distance = np.abs(interior_colors[..., ::4, None] - context_colors[:, :, None]).sum(0).min(2).mean(1) / 3
    interior_std, context_std = (colors.std(2).mean(0) + _NOISE_FLOOR for colors in (interior_colors, context_colors))
    features = [
        np.log(seam / outer_step),
        np.log(seam / inner_step),
        np.log(outer_step / inner_step),
        -fine,
        -coarse,
        coarse,
        np.log(context_std / interior_std),
        np.log1p(color_distance / context_std),
    ]
    return np.stack(features, axis=1, dtype=np.float32).clip(0, 3)


def _sample_regions(canvas: Canvas, regions: ConnectedComponents, rng: np.random.Generator) -> _Samples:
    # A region has at least 3√n boundary pixels among n, so this rate yields enough of them.
    rates = 24 / np.sqrt(regions.pixel_counts)
    chunks = []
    for slots in canvas.split_slots():
        labels = regions.get_labels(*canvas.get_coordinates(slots))
        selected = np.flatnonzero(rng.random(len(labels), np.float32) < rates.take(labels))
        chunks.append((labels[selected], canvas.flat_indices[slots][selected].astype(np.intp)))
    labels, indices = map(np.concatenate, zip(*chunks, strict=True))
    width = canvas.bounds.width
    steps = np.array((1, -1, width, -width))
    neighbors, columns = indices + steps[:, None], indices % width
    is_inside = np.stack([columns < width - 1, columns > 0, neighbors[2] < canvas.mask.size, neighbors[3] >= 0])
    is_outward = is_inside & ~canvas.mask.take(neighbors, mode="clip")
    # A region whose samples missed a very short boundary is compared with itself.
    is_outward[0] |= (np.bincount(labels, is_outward.any(0), len(rates)) == 0)[labels]
    positions, directions = np.nonzero(is_outward.T)
    chosen = _select_per_label(labels[positions], len(rates))
    return _Samples(
        indices[_select_per_label(labels, len(rates))], indices[positions[chosen]], steps[directions[chosen]]
    )


def _select_per_label(labels: np.ndarray, label_count: int) -> np.ndarray:
    """Returns (label_count, SAMPLE_COUNT) evenly spaced indices of each label's occurrences."""
    counts = np.bincount(labels, minlength=label_count)[:, None]
    positions = np.cumsum(counts, 0) - counts + counts * np.arange(SAMPLE_COUNT) // SAMPLE_COUNT
    return np.argsort(labels.astype(np.uint16), stable=True)[positions]
