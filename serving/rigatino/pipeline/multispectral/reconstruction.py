"""Turns inpainted colors back into spectra, and their uncertainty into one half-width per band."""

from dataclasses import dataclass

import numpy as np

from rigatino.geometry import UINT16_MAX, FloatArray, Mask, compute_distance_transform
from rigatino.pipeline.interpolation import interpolate_unknown
from rigatino.pipeline.multispectral.constraint import constrain_spectra
from rigatino.pipeline.multispectral.projection import Projection
from rigatino.pipeline.multispectral.regression import compute_principal_axes
from rigatino.uncertainty.calibration import COVERAGE

CONTEXT_WIDTH = 24
_INTERPOLATED_COMPONENTS = 4
_SPECTRUM_COUNT = 512
_PAIR_COUNT, _MIN_PAIR_COUNT = 1024, 16
# The distance of a pair per pixel of depth in the mask, and the remainder's error relative to its difference in a pair.
_PAIR_DISTANCE_RATIO, _REMAINDER_RATIO = 1.5, 0.85
# With guide bands, the variance is multiplied by a linear function of the leverage.
_BASE_VARIANCE, _LEVERAGE_WEIGHT = 0.85, 15


def sample_points(candidates: Mask, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of at most `count` true pixels, in a reproducible random order."""
    indices = np.flatnonzero(candidates)
    indices = np.random.default_rng(0).choice(indices, min(count, len(indices)), replace=False)
    return np.divmod(indices, candidates.shape[1])


@dataclass(frozen=True)
class Neighborhood:
    """A window around one cluster of masked pixels. Results are for the pixels of `filled`, in row-major order."""

    projection: Projection
    pixels: np.ndarray  # (h, w, C)
    colors: np.ndarray  # (h, w, 3) uint16, after inpainting
    filled: Mask
    boundary: Mask  # the known pixels next to the mask
    context: Mask  # the known pixels within CONTEXT_WIDTH of the mask

    def reconstruct_spectra(self, min_value: float, max_value: float) -> FloatArray:
        """Return (N, D) values of the damaged bands."""
        projection, scales = self.projection, self.projection.scales
        spectra = projection.decode_colors(self.colors[self.filled])
        spectra += projection.compute_baseline(self.pixels[self.filled] if projection.guide_bands else spectra)
        if self.boundary.any():
            spectra += self._interpolate_remainder()
        samples = self.pixels[sample_points(self.context, _SPECTRUM_COUNT)]
        # Guide bands constrain the spectra already, and the models inpaint up to three bands directly.
        if not projection.guide_bands and len(scales) > 3 and len(samples) > 1:
            constrain_spectra(spectra, samples * scales, min_value * scales, max_value * scales)
        spectra /= scales
        return spectra.clip(min_value, max_value, out=spectra)

    def compute_half_widths(self, uncertainty: np.ndarray) -> FloatArray:
        """Return (N, D) half-widths in sample units, from the (h, w) uint16 half-widths of the colors.

        An inpainting error resembles the difference between two nearby known pixels. Such pairs give each band's
        error per unit of color error, and the error of the remainder that the colors do not represent.
        """
        axes, (first, second) = self.projection.axes, self._sample_pairs()
        slopes, floors = np.linalg.norm(axes, axis=1), np.float32(0)
        if len(first[0]) >= _MIN_PAIR_COUNT:
            remainders = self._compute_remainder(first) - self._compute_remainder(second)
            floors = _REMAINDER_RATIO * np.quantile(np.abs(remainders), COVERAGE, axis=0)
            differences = self.colors[first].astype(np.float32) - self.colors[second]
            if color_difference := np.quantile(np.abs(differences), COVERAGE):
                slopes = np.quantile(np.abs(differences @ axes.T), COVERAGE, axis=0) / color_difference
        color_widths = uncertainty[self.filled] / np.float32(self.projection.gain * UINT16_MAX)
        half_widths = np.sqrt(np.outer(color_widths**2, slopes**2) + floors**2)
        if self.projection.guide_bands:
            leverage = self.projection.compute_leverage(self.pixels[self.filled])
            half_widths *= np.sqrt(_BASE_VARIANCE + _LEVERAGE_WEIGHT * leverage)[:, None]
        return np.divide(half_widths, self.projection.scales, dtype=np.float32)

    def _sample_pairs(self) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
        """Return two sets of context pixels, about as far apart as the masked pixels are from the boundary."""
        depth = float(compute_distance_transform(self.filled)[self.filled].clip(0, 2 * CONTEXT_WIDTH).mean())
        first = np.array(sample_points(self.context, _PAIR_COUNT))
        offsets = np.random.default_rng(0).normal(0, 1 + _PAIR_DISTANCE_RATIO * min(depth, CONTEXT_WIDTH), first.shape)
        second = (first + offsets.round().astype(int)).clip(0, np.array(self.filled.shape)[:, None] - 1)
        is_pair = self.context[*second] & (first != second).any(axis=0)
        return tuple(first[:, is_pair]), tuple(second[:, is_pair])

    def _compute_remainder(self, points: Mask | tuple[np.ndarray, ...]) -> FloatArray:
        return self.projection.compute_residuals(self.pixels[points]) - self.projection.decode_colors(
            self.colors[points]
        )

    def _interpolate_remainder(self) -> FloatArray:
        """Continue from the boundary what the three colors omit, so that no band has a seam."""
        remainder = self._compute_remainder(self.boundary)
        axes = compute_principal_axes(remainder, _INTERPOLATED_COMPONENTS)
        plane, components = np.zeros(self.filled.shape, np.float32), []
        for values in (remainder @ axes).T:
            plane[self.boundary] = values
            components.append(interpolate_unknown(plane, self.boundary)[self.filled])
        return np.column_stack(components) @ axes.T
