"""Conformal risk control (Angelopoulos et al. 2022), with images as the sampling unit."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from rigatino.errors import InvalidInputError
from rigatino.uncertainty.calibration import COVERAGE, STRATUM_COUNT
from rigatino_training.calibration.residuals import MIN_IMAGE_SIDE, Residuals

# With fewer images, the finite-sample correction makes the intervals far too wide.
MIN_IMAGE_COUNT = 20
_MIN_PIXEL_COUNT = 30
_WEIGHT_GRID = (0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5)

type Weights = tuple[float, float, float, float]


def compute_conformal_factor(scores: Sequence[np.ndarray]) -> float:
    """Returns the smallest factor that a new image's scores exceed at an expected rate of at most 1 − COVERAGE.

    `scores` has one array of error-to-width ratios for each image.
    """
    weights = np.concatenate([np.full(values.size, 1 / values.size) for values in scores])
    pooled_scores = np.concatenate([values.ravel() for values in scores])
    level = min(1.0, COVERAGE * (len(scores) + 1) / len(scores))
    return float(np.quantile(pooled_scores, level, weights=weights, method="inverted_cdf"))


def fit_factors(images: Sequence[Residuals], weights: Weights) -> tuple[float, ...]:
    """Returns one factor per stratum. A stratum with too few images gets the factor of all strata together."""
    if len(images) < MIN_IMAGE_COUNT:
        raise InvalidInputError(
            f"Calibration needs {MIN_IMAGE_COUNT} images of at least {MIN_IMAGE_SIDE}×{MIN_IMAGE_SIDE} pixels, "
            f"and there are {len(images)}."
        )
    scores = [image.errors / _compute_scales(image.components, weights) for image in images]
    factors = []
    for stratum in range(STRATUM_COUNT):
        selected = [values[image.strata == stratum] for values, image in zip(scores, images, strict=True)]
        selected = [values for values in selected if len(values) >= _MIN_PIXEL_COUNT]
        factor = compute_conformal_factor(selected if len(selected) >= MIN_IMAGE_COUNT else scores)
        factors.append(max(0.01, round(factor, 4)))
    return tuple(factors)


def fit_weights(configurations: Sequence[Residuals]) -> Weights:
    """Returns the weights of the detail and texture components that minimize the pinball loss.

    Predicted error and epistemic standard deviation keep weight 1, as the two terms of the network's own variance.
    """
    groups = [
        (residuals.errors[selected][::10], residuals.components[selected][::10])
        for residuals in configurations
        for stratum in range(STRATUM_COUNT)
        if (selected := residuals.strata == stratum).any()
    ]

    def compute_pinball_loss(weights: Weights) -> float:
        loss = 0.0
        for errors, components in groups:
            scales = _compute_scales(components, weights)
            excess = errors - scales * np.quantile(errors / scales, COVERAGE)
            loss += float(np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).sum())
        return loss

    candidates = [(1.0, 1.0, detail, texture) for detail, texture in product(_WEIGHT_GRID, repeat=2)]
    return min(candidates, key=compute_pinball_loss)


def _compute_scales(components: np.ndarray, weights: Weights) -> np.ndarray:
    return np.sqrt(components**2 @ np.array(weights))[:, None] + 1e-9
