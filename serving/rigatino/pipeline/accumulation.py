"""Widens the interval where the pixels around a mask are not original: earlier fills, and remains of defects."""

import numpy as np

from rigatino.geometry import UINT16_MAX, Mask, UncertaintyMap, find_clusters
from rigatino.masks.transforms import dilate_mask
from rigatino.pipeline.interpolation import interpolate_unknown
from rigatino.pipeline.region_statistics import update_region_statistics
from rigatino.pipeline.results import InferenceResult

_CLUSTER_DISTANCE = 16
_BOUNDARY_WIDTH = 3
# Fitted on validation photographs with synthetic damage, together with the thresholds in `masks/defects.py`.
DEFECT_HALF_WIDTH = 0.05


def add_defect_uncertainty(inference: InferenceResult, defects: Mask, threshold: float) -> InferenceResult:
    """Adds DEFECT_HALF_WIDTH in quadrature to the half-widths of the detected `defects`, in place.

    A detected mask can miss a faint edge, which biases the fill, or cover a real highlight, which no model predicts.
    """
    total, is_defect = inference.uncertainty.copy(), defects & inference.mask
    total[is_defect] = np.minimum(np.hypot(total[is_defect], DEFECT_HALF_WIDTH * UINT16_MAX, dtype=float), UINT16_MAX)
    _raise_half_widths(inference, total)
    return inference._replace(regions=update_region_statistics(inference.regions, inference.mask, total, threshold))


def accumulate_uncertainty(inference: InferenceResult, previous: UncertaintyMap) -> None:
    """Adds the `previous` half-widths to the uncertainty maps of `inference`, in place.

    A calibrated interval assumes that the pixels around the mask are original. Where they are earlier fills, their
    error carries into the new fill, so it is interpolated across the mask and added in quadrature.
    """
    uncertainty, total = inference.uncertainty, previous.copy()
    for cluster in find_clusters(inference.mask, _CLUSTER_DISTANCE):
        window = cluster.pad(_BOUNDARY_WIDTH, previous.shape).slices
        mask, half_widths = inference.mask[window], uncertainty[window]
        boundary = dilate_mask(mask, _BOUNDARY_WIDTH) & ~mask
        if previous[window][boundary].any():
            inherited = interpolate_unknown(previous[window], boundary)
            half_widths = np.minimum(np.hypot(half_widths, inherited), UINT16_MAX).astype(np.uint16)
        np.maximum(total[window], half_widths, out=total[window], where=mask)
    _raise_half_widths(inference, total)


def _raise_half_widths(inference: InferenceResult, total: UncertaintyMap) -> None:
    """Stores `total` as the uncertainty, and attributes the increase to the aleatoric map."""
    uncertainty, aleatoric = inference.uncertainty, inference.component_maps.get("aleatoric")
    if aleatoric is not None:
        added = total > uncertainty
        variance = np.square(total[added], dtype=float) - np.square(uncertainty[added], dtype=float)
        aleatoric[added] = np.minimum(np.hypot(aleatoric[added], np.sqrt(variance)).round(), UINT16_MAX)
    if inference.band_uncertainty is not None:
        _accumulate_bands(inference.band_uncertainty, uncertainty, total)
    uncertainty[...] = total


def _accumulate_bands(band_uncertainty: np.ndarray, before: UncertaintyMap, after: UncertaintyMap) -> None:
    """The previous map holds only the maximum over bands, so every band gets it, converted to the bands' unit."""
    unit = 1.0
    if band_uncertainty.dtype.kind == "f":
        peak = np.unravel_index(before.argmax(), before.shape)
        unit = band_uncertainty[peak].max() / before[peak] if before[peak] else 1 / UINT16_MAX
    added = after > before
    band_uncertainty[added] = (after[added] * unit)[:, None]
