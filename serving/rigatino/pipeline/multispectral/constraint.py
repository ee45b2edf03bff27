"""Keeps inpainted spectra among those that the surrounding materials have."""

import numpy as np

from rigatino.geometry import FloatArray
from rigatino.pipeline.multispectral.regression import compute_principal_axes

_COMPONENT_COUNT = 8
_BRIGHTNESS_WEIGHT = 0.5
_TOLERANCE_QUANTILE = 0.25
_RANGE_TOLERANCE = 1e-3
_BATCH_SIZE = 512  # keeps a batch's weights in the CPU cache


class _Exemplars:
    """Known spectra, with a soft nearest-neighbor search in their principal subspace."""

    def __init__(self, spectra: FloatArray, held_out: FloatArray) -> None:
        self._spectra = np.column_stack([spectra, np.ones(len(spectra), np.float32)])  # the ones sum the weights
        self._mean = spectra.mean(axis=0)
        self._axes = compute_principal_axes(spectra - self._mean, _COMPONENT_COUNT)
        self._brightness_axis = self._axes[:, :1].copy()
        self._axes[:, 0] *= _BRIGHTNESS_WEIGHT
        self._points = self._project(spectra)
        squared_distances = (self._project(held_out) ** 2).sum(axis=1) - self._compute_scores(held_out).max(axis=1)
        self._bandwidth = max(float(np.median(squared_distances)), 1e-6)

    def find_targets(self, spectra: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return averages of the nearest exemplars, and the steps toward them that keep the brightness."""
        weights = self._compute_scores(spectra)
        weights -= weights.max(axis=1, keepdims=True)
        weights *= 1 / self._bandwidth
        sums = np.exp(np.maximum(weights, -30, out=weights), out=weights) @ self._spectra
        targets = sums[:, :-1] / sums[:, -1:]
        steps = targets - spectra
        return targets, steps - (steps @ self._brightness_axis) * self._brightness_axis.T

    def _project(self, spectra: FloatArray) -> FloatArray:
        return (spectra - self._mean) @ self._axes

    def _compute_scores(self, spectra: FloatArray) -> FloatArray:
        """Return the negative squared distances to the exemplars, plus a constant in each row."""
        scores = self._project(spectra) @ (2 * self._points.T)
        scores -= (self._points**2).sum(axis=1)
        return scores


def constrain_spectra(spectra: FloatArray, samples: FloatArray, minima: FloatArray, maxima: FloatArray) -> None:
    """Move (N, D) `spectra` in place until they are as close to the known `samples` as those are to each other.

    Values are at most about 1. Each step is a difference of spectra, which preserves linear relations among bands.
    """
    held_out = samples[1::2]
    exemplars = _Exemplars(samples[::2], held_out)
    tolerance = np.quantile(np.linalg.norm(exemplars.find_targets(held_out)[1], axis=1), _TOLERANCE_QUANTILE)
    for start in range(0, len(spectra), _BATCH_SIZE):
        batch = spectra[start : start + _BATCH_SIZE]
        targets, steps = exemplars.find_targets(batch)
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        batch += steps * (np.maximum(lengths - tolerance, 0) / np.maximum(lengths, 1e-12))
        # Clipping single bands would break the relations, so a spectrum out of range moves toward its target.
        excess = np.abs(batch - batch.clip(minima, maxima)) - _RANGE_TOLERANCE
        if excess.max() > 0:
            steps = targets - batch
            batch += steps * (excess / np.maximum(np.abs(steps), 1e-12)).max(axis=1, keepdims=True).clip(0, 1)
