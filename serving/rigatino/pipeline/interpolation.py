"""Filters that several stages share."""

import cv2
import numpy as np

from rigatino.geometry import FloatArray, Mask


def interpolate_unknown(values: np.ndarray, known: Mask) -> FloatArray:
    """Push-pull interpolation: replaces unknown (H, W) values with averages of the nearest known ones."""
    weight = known.astype(np.float32)
    pyramid = [(values * weight, weight)]
    while max(weight.shape) > 1:
        total, weight = (np.asarray(cv2.pyrDown(array), np.float32) for array in pyramid[-1])
        pyramid.append((total, weight))
    interpolated = np.zeros((1, 1), np.float32)
    for total, weight in reversed(pyramid):
        confidence = np.minimum(1, 3 * weight) if weight.size > 1 else 1
        coarse = cv2.resize(interpolated, weight.shape[::-1])
        interpolated = confidence * total / np.maximum(weight, 1e-12) + (1 - confidence) * coarse
    return interpolated


def dilate_square(mask: Mask, size: int) -> Mask:
    """Dilates with a square of `size`×`size` pixels."""
    return cv2.dilate(mask.view(np.uint8), np.ones((size, size), np.uint8)).view(bool)
