"""Statistics of each connected component of the mask, by which a reviewer sorts them."""

import numpy as np

from rigatino.geometry import UINT16_MAX, FloatArray, Mask, UncertaintyMap
from rigatino.masks.components import ConnectedComponents
from rigatino.pipeline.canvas import Canvas
from rigatino.pipeline.results import FillResult, RegionStatistics
from rigatino.pipeline.style_consistency import compute_style_consistency, measure_style_features

# The review score is the predicted mean absolute error of a region after a Gaussian blur of this sigma, which
# removes the differences between equally plausible textures. `python -m benchmarks.fit_review_score` fits it.
REVIEW_BLUR_SIGMA = 2.0
# The intercept of the log-linear model, then one weight for each column of `measure_review_features`.
REVIEW_WEIGHTS = (-2.867, 0.804, 1.013, 0.137, 0.024)
_UNCERTAINTY_FLOOR = 1e-3


def compute_region_statistics(
    result: FillResult, uncertainty: UncertaintyMap, threshold: float
) -> list[RegionStatistics]:
    """Returns regions in order of decreasing uncertainty. A reverted region has none, and is omitted."""
    canvas, regions = result.canvas, result.regions
    mean_uncertainty = measure_mean_uncertainty(regions, uncertainty)
    style = compute_style_consistency(measure_style_features(canvas, regions))
    # Blank paper differs from the text around it, but an exact fill was verified against its surroundings.
    style[result.exact_indices] = 1
    features = measure_review_features(canvas, regions, mean_uncertainty, style)
    review_scores = np.minimum(np.exp(REVIEW_WEIGHTS[0] + features @ REVIEW_WEIGHTS[1:]), 1).round(5)
    statistics = [
        RegionStatistics(box, pixel_count, round(mean, 5), round(style_score, 4), score, score > threshold)
        for box, pixel_count, mean, style_score, score in zip(
            regions.boxes,
            regions.pixel_counts,
            mean_uncertainty.tolist(),
            style.tolist(),
            review_scores.tolist(),
            strict=True,
        )
        if mean
    ]
    return sorted(statistics, key=lambda region: -region.uncertainty)


def update_region_statistics(
    statistics: list[RegionStatistics], mask: Mask, uncertainty: UncertaintyMap, threshold: float
) -> list[RegionStatistics]:
    """Returns the `statistics` of `mask` for another `uncertainty` map."""
    if not statistics:
        return statistics
    regions = ConnectedComponents(mask)
    means = dict(zip(regions.boxes, measure_mean_uncertainty(regions, uncertainty).tolist(), strict=True))
    updated = []
    for region in statistics:
        mean = means.get(region.box, region.uncertainty)
        ratio = (mean + _UNCERTAINTY_FLOOR) / (region.uncertainty + _UNCERTAINTY_FLOOR)
        score = round(min(1, region.review_score * ratio ** REVIEW_WEIGHTS[1]), 5)
        updated.append(region._replace(uncertainty=round(mean, 5), review_score=score, needs_review=score > threshold))
    return sorted(updated, key=lambda region: -region.uncertainty)


def measure_mean_uncertainty(regions: ConnectedComponents, uncertainty: UncertaintyMap) -> np.ndarray:
    sums = np.zeros(len(regions.boxes))
    for coordinates, labels in regions.iterate_pixels():
        sums += np.bincount(labels, uncertainty[coordinates], len(sums))
    return sums / regions.pixel_counts / UINT16_MAX


def measure_review_features(
    canvas: Canvas, regions: ConnectedComponents, mean_uncertainty: np.ndarray, style: FloatArray
) -> np.ndarray:
    """Returns (regions, 4) predictors of the logarithm of the error."""
    pixel_counts = np.array(regions.pixel_counts)
    context_fraction = 1 - pixel_counts / canvas.mask.size
    return np.stack(
        [np.log(mean_uncertainty + _UNCERTAINTY_FLOOR), 1 - style, np.log(pixel_counts), -np.log(context_fraction)], 1
    )
