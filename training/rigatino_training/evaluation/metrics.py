"""Metrics of reconstruction quality and of interval calibration."""

import cv2
import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rigatino.geometry import Mask, compute_distance_transform
from rigatino.uncertainty.calibration import COVERAGE

BIN_COUNT = 10
RETAINED_FRACTIONS = np.linspace(1, 0.02, 50)
DAMAGE_SIZE_LABELS = ("under 10 px", "10–50 px", "50–100 px", "over 100 px")
_MAX_PSNR = 100.0


def compute_fidelity(target: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
    """Returns L1 (0 to 1), PSNR and SSIM over all pixels of two (H, W, 3) uint8 images."""
    l1 = float(np.abs(target.astype(np.int16) - prediction).mean() / 255)
    return {
        "l1": l1,
        "psnr": float(peak_signal_noise_ratio(target, prediction)) if l1 else _MAX_PSNR,
        "ssim": float(structural_similarity(target, prediction, channel_axis=2)),
    }


def compute_sparsification_curve(errors: np.ndarray, ranking: np.ndarray) -> np.ndarray:
    """Returns the mean error of the lowest-ranked pixels at each of RETAINED_FRACTIONS, divided by the mean error."""
    cumulative_errors = np.cumsum(errors[np.argsort(ranking, kind="stable")], dtype=np.float64)
    counts = np.maximum(1, (RETAINED_FRACTIONS * len(errors)).astype(int))
    return cumulative_errors[counts - 1] / counts / max(errors.mean(), 1e-9)


def compute_reliability(half_widths: np.ndarray, coverage: np.ndarray) -> list[tuple[float, float]]:
    """Returns the mean half-width and coverage of BIN_COUNT equal-sized bins, in ascending order of half-width."""
    bins = np.array_split(np.argsort(half_widths, kind="stable"), min(BIN_COUNT, len(half_widths)))
    return [(float(half_widths[indices].mean()), float(coverage[indices].mean())) for indices in bins]


def compute_calibration_error(half_widths: np.ndarray, coverage: np.ndarray) -> float:
    """Returns the uncertainty calibration error (UCE): the mean of |coverage − COVERAGE| over the bins."""
    return float(np.mean([abs(value - COVERAGE) for _, value in compute_reliability(half_widths, coverage)]))


def classify_damage_sizes(mask: Mask) -> np.ndarray:
    """Indexes DAMAGE_SIZE_LABELS for each masked pixel, by the largest disk inscribed in its connected component."""
    component_count, labels = cv2.connectedComponents(mask.view(np.uint8))
    radii = np.zeros(component_count, np.float32)
    masked_labels = labels[mask].astype(np.intp)
    np.maximum.at(radii, masked_labels, compute_distance_transform(mask)[mask])
    return np.digitize(2 * radii[masked_labels], (10, 50, 100))
