"""Kernel ridge regression from a few features to many bands."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from rigatino.geometry import FloatArray

_MAX_CENTERS = 96
_SAMPLES_PER_CENTER = 24
_MAX_KERNEL_FEATURES = 8
_LINEAR_RIDGE, _KERNEL_RIDGE = 1e-7, 1e-4
_BATCH_SIZE = 2048  # keeps a batch's basis in the CPU cache


def compute_principal_axes(centered: np.ndarray, axis_count: int) -> FloatArray:
    """Return the leading (C, min(C, axis_count)) principal axes of (N, C) samples, each with a positive sum."""
    samples = centered.astype(np.float64)
    axes = np.linalg.eigh(samples.T @ samples).eigenvectors[:, ::-1][:, :axis_count]
    return (axes * np.where(axes.sum(axis=0) < 0, -1, 1)).astype(np.float32)


@dataclass(frozen=True)
class Basis:
    """A constant, the standardized features, and Gaussians around sampled centers in their principal subspace."""

    mean: FloatArray
    scale: FloatArray
    projection: FloatArray  # (F, k): into the subspace, in units of the kernel width
    centers: FloatArray  # (M, k)

    @classmethod
    def fit(cls, features: FloatArray) -> Self:
        mean = features.mean(axis=0)
        scale = features.std(axis=0, dtype=np.float64).astype(np.float32)
        scale[np.ptp(features, axis=0) == 0] = np.inf  # ignores a constant feature
        centered = (features - mean) / scale
        axes = compute_principal_axes(centered, _MAX_KERNEL_FEATURES)
        deviations = (centered @ axes).std(axis=0) + 1e-3
        # Partial whitening: weak components tell materials apart, but the weakest are noise.
        projection = (axes / np.sqrt(deviations * deviations.max())).astype(np.float32)
        center_count = min(_MAX_CENTERS, len(features) // _SAMPLES_PER_CENTER)
        return cls(mean, scale, projection, centered[:center_count] @ projection)

    def evaluate(self, features: FloatArray) -> FloatArray:
        centered = (features - self.mean) / self.scale
        points = centered @ self.projection
        exponents = points @ (2 * self.centers.T)
        exponents -= (points**2).sum(axis=1, keepdims=True)
        exponents -= (self.centers**2).sum(axis=1)
        kernels = np.exp(np.maximum(exponents, -20, out=exponents), out=exponents)
        return np.hstack([np.ones((len(features), 1), np.float32), centered, kernels])


@dataclass(frozen=True)
class Regression:
    """One linear operator serves all targets, so the predictions satisfy every linear relation among them."""

    basis: Basis
    weights: FloatArray
    whitening: FloatArray  # maps the basis to coordinates in which the regularized samples have unit variance

    @classmethod
    def fit(cls, features: FloatArray, targets: FloatArray) -> Self:
        """`features` is (N, F) and `targets` is (N, C), with the samples in random order."""
        basis = Basis.fit(features)
        design = basis.evaluate(features).astype(np.float64)
        ridge = np.full(design.shape[1], _KERNEL_RIDGE * len(design))
        ridge[0], ridge[1 : 1 + features.shape[1]] = 0, _LINEAR_RIDGE * len(design)
        whitening = np.linalg.inv(np.linalg.cholesky(design.T @ design + np.diag(ridge))).T
        weights = whitening @ (whitening.T @ (design.T @ targets))
        return cls(basis, weights.astype(np.float32), whitening.astype(np.float32))

    def predict(self, features: FloatArray) -> FloatArray:
        return np.concatenate([design @ self.weights for design in self._iterate_designs(features)])

    def compute_leverage(self, features: FloatArray) -> FloatArray:
        """Return (N,) values that are near 0 among the samples, and grow as the prediction extrapolates."""
        return np.concatenate(
            [((design @ self.whitening) ** 2).sum(axis=1) for design in self._iterate_designs(features)]
        )

    def _iterate_designs(self, features: FloatArray) -> Iterator[FloatArray]:
        return map(self.basis.evaluate, np.array_split(features, 1 + len(features) // _BATCH_SIZE))
