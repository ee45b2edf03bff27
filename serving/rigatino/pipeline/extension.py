"""Adjustments for the border of an extended canvas, which has context on one side only."""

import cv2
import numpy as np

from rigatino.geometry import UINT16_MAX, Box, FloatArray, Mask
from rigatino.pipeline.canvas import Canvas
from rigatino.pipeline.interpolation import dilate_square
from rigatino.uncertainty.calibration import UncertaintyComponent

# An object has this multiple of the median local contrast of the window, or more.
OBJECT_CONTRAST_RATIO = 2.5
MIN_OBJECT_CONTRAST = 0.015
# The error that is added at a distance of one image side, as a fraction of the image's mean absolute deviation.
DISTANCE_ERROR_GAIN = 0.7
MIN_IMAGE_DEVIATION = 0.05


def find_objects(values: FloatArray, mask: Mask) -> Mask:
    """Returns the cells of (h, w, C) `values` that stand out from the background, so that they are not copied."""
    band_pass = np.abs(cv2.blur(values, (5, 5)) - cv2.blur(values, (25, 25))).reshape(values.shape)
    contrast = cv2.blur(band_pass.max(2), (5, 5))
    threshold = max(OBJECT_CONTRAST_RATIO * float(np.median(contrast[~mask])), MIN_OBJECT_CONTRAST)
    objects = (contrast > threshold) & ~mask
    # Closing adds the interior of an object to its outline.
    return ~dilate_square(~dilate_square(objects, 19), 15)


def add_distance_error(canvas: Canvas, original_box: Box) -> None:
    """Makes the predicted error grow with the distance from `original_box`: a model's own estimate saturates."""
    stride = max(1, max(original_box.height, original_box.width) // 64)
    grid = np.s_[original_box.top : original_box.bottom : stride, original_box.left : original_box.right : stride]
    colors = canvas.pixels[grid][..., : canvas.layout.color_count] / canvas.max_value
    deviation = max(float(np.abs(colors - colors.mean((0, 1))).mean()), MIN_IMAGE_DEVIATION)
    errors = canvas.components[UncertaintyComponent.PREDICTED_ERROR]
    for slots in canvas.split_slots():
        rows, columns = canvas.get_coordinates(slots)
        vertical = (rows - rows.clip(original_box.top, original_box.bottom - 1)) / original_box.height
        horizontal = (columns - columns.clip(original_box.left, original_box.right - 1)) / original_box.width
        distance = np.hypot(vertical, horizontal)
        added_error = UINT16_MAX * DISTANCE_ERROR_GAIN * deviation * np.sqrt(2 * distance / (1 + distance))
        errors[slots] = np.minimum(np.hypot(errors[slots], added_error), UINT16_MAX)
