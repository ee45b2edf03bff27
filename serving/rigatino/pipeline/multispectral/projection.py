"""Reduces the damaged bands to one three-channel image that the models can inpaint."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rigatino.geometry import UINT16_MAX, FloatArray
from rigatino.pipeline.multispectral.regression import Regression, compute_principal_axes

# Rows: luminance and two opponent colors, in the order of their variance in photographs.
_OPPONENT_AXES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]], np.float32) / np.sqrt([[3], [2], [6]], dtype=np.float32)
_COLOR_MARGIN = 0.1  # the samples span the color range except this margin at each end
_MAX_CONTRAST_GAIN = 4
_MAX_LEVEL_RATIO = 4


@dataclass(frozen=True)
class Projection:
    """Damaged bands × `scales` = baseline + residual. The colors are the residual's leading principal components.

    The baseline is the prediction from the guide bands, or the mean spectrum if there are none.
    """

    damaged_bands: list[int]
    guide_bands: list[int]
    scales: FloatArray  # (D,)
    baseline: Regression | FloatArray
    axes: FloatArray  # (D, 3), from residuals to colors
    gain: float
    offset: float

    @classmethod
    def fit(cls, samples: FloatArray, damaged_bands: list[int]) -> Self:
        """`samples` is (N, C): unmasked spectra near the mask, in random order."""
        guide_bands = [band for band in range(samples.shape[1]) if band not in damaged_bands]
        scales = _compute_scales(samples[:, damaged_bands])
        targets = samples[:, damaged_bands] * scales
        baseline = Regression.fit(samples[:, guide_bands], targets) if guide_bands else targets.mean(axis=0)
        if isinstance(baseline, Regression):
            residuals = targets - baseline.predict(samples[:, guide_bands])
        else:
            residuals = targets - baseline
        axes: np.ndarray = compute_principal_axes(residuals, 3) @ _OPPONENT_AXES[: len(damaged_bands)]
        if len(damaged_bands) == 3 and not guide_bands:
            axes = np.eye(3, dtype=np.float32)
        colors = residuals @ axes
        low, high = float(colors.min()), float(colors.max())
        # A flat neighborhood is not stretched without limit, because the rest of the context must fit too.
        span = max(high - low, (len(damaged_bands) / 3) ** 0.5 / _MAX_CONTRAST_GAIN)
        gain = (1 - 2 * _COLOR_MARGIN) / span
        return cls(damaged_bands, guide_bands, scales, baseline, axes, gain, 0.5 - gain * (low + high) / 2)

    def compute_baseline(self, spectra: np.ndarray) -> FloatArray:
        """Return (N, D) or (D,) values from the guide bands of (N, C) `spectra`."""
        if not isinstance(self.baseline, Regression):
            return self.baseline
        return self.baseline.predict(self._select_guides(spectra, self.baseline))

    def compute_leverage(self, spectra: np.ndarray) -> FloatArray:
        """Return (N,) values that are large where the guide bands show a material that no sample has."""
        assert isinstance(self.baseline, Regression)
        return self.baseline.compute_leverage(self._select_guides(spectra, self.baseline))

    def compute_residuals(self, spectra: np.ndarray) -> FloatArray:
        """Return (N, D) residuals of (N, C) `spectra`. An invalid sample has residual 0."""
        damaged = spectra[:, self.damaged_bands] if self.guide_bands else spectra
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = damaged * self.scales
        residuals -= self.compute_baseline(spectra)
        if spectra.dtype.kind == "f":
            residuals[~is_valid(damaged)] = 0
        return residuals

    def encode_colors(self, residuals: FloatArray) -> np.ndarray:
        """Map (N, D) residuals to (N, 3) uint16 colors."""
        colors = residuals @ (self.axes * np.float32(self.gain * UINT16_MAX))
        colors += np.float32(self.offset * UINT16_MAX + 0.5)
        return colors.clip(0, UINT16_MAX, out=colors).astype(np.uint16)

    def decode_colors(self, colors: np.ndarray) -> FloatArray:
        return (colors / np.float32(UINT16_MAX) - np.float32(self.offset)) @ (self.axes.T / np.float32(self.gain))

    def _select_guides(self, spectra: np.ndarray, regression: Regression) -> FloatArray:
        guides = spectra[:, self.guide_bands].astype(np.float32)
        return np.where(is_valid(guides), guides, regression.basis.mean)


def is_valid(values: np.ndarray) -> np.ndarray:
    """Float stacks mark missing data with NaN, an infinity or the largest float."""
    return np.abs(values) < 1e15


def _compute_scales(samples: FloatArray) -> FloatArray:
    """Return factors that make the largest value 1 and keep bands in other units within a ratio of the median band."""
    levels = np.abs(samples).max(axis=0)
    if not levels.any():
        return np.ones_like(levels)
    median = np.median(levels[levels > 0])
    levels[levels == 0] = median
    limited = levels.clip(median / _MAX_LEVEL_RATIO, median * _MAX_LEVEL_RATIO)
    return limited / levels / limited.max()
