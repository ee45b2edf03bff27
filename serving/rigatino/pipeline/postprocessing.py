"""Turns a model's prediction for one tile into pixel values and uncertainty components, without network artifacts."""

import cv2
import numpy as np

from rigatino.geometry import FloatArray, Mask
from rigatino.models.base import ModelSpec, Prediction
from rigatino.pipeline.canvas import Window
from rigatino.pipeline.channels import ChannelGroup, merge_channel_groups
from rigatino.pipeline.compositing import TileOutput
from rigatino.pipeline.graphics.flat_colors import snap_to_flat_colors
from rigatino.pipeline.interpolation import interpolate_unknown

# A notch filter for a period of two pixels: the checkerboard artifact of the detail layer's pixel shuffle.
NOTCH_KERNEL = np.array([1, -6, 15, 44, 15, -6, 1], np.float32) / 64
_COLOR_SAMPLE_COUNT = 1000


def postprocess_prediction(
    window: Window, groups: list[ChannelGroup], prediction: Prediction, texture: float, spec: ModelSpec
) -> TileOutput:
    """`prediction` has one entry for each of the `groups`, cropped to the window. It is modified."""
    color_count = sum(group.is_color for group in groups)
    texture_residual = np.zeros(window.mask.shape, np.float32)
    if texture:
        gain = texture * _compute_detail_gain(window.mask)
        for image, raw_detail in zip(prediction.inpainted_image, prediction.detail[:color_count], strict=False):
            detail = remove_checkerboard(raw_detail)
            detail *= gain
            image += detail
            texture_residual += np.abs(detail, out=detail).sum(0)
        texture_residual = np.asarray(cv2.blur(texture_residual, (3, 3)), np.float32) / np.float32(3 * color_count)
    outputs = [
        output
        if group.is_single_channel or spec.is_third_party
        else _clamp_colors(output, group.image, group.mask[0] == 0)
        for group, output in zip(groups, prediction.inpainted_image, strict=True)
    ]
    predicted_error = prediction.predicted_error[:color_count, 0].mean(0)
    epistemic_std = prediction.epistemic_std[:color_count, 0].mean(0)
    high_frequency_detail = window.cell_std
    if window.cell_size > 1:
        # Cells on the mask boundary have few known pixels, and would underestimate the detail.
        fully_known = cv2.dilate(window.mask.view(np.uint8), np.ones((3, 3), np.uint8)) == 0
        high_frequency_detail = interpolate_unknown(cv2.blur(window.cell_std, (3, 3)), fully_known)
        predicted_error = _extend_to_boundary_cells(predicted_error, window.mask)
        epistemic_std = _extend_to_boundary_cells(epistemic_std, window.mask)
    components = [predicted_error, epistemic_std, high_frequency_detail, texture_residual]
    values = merge_channel_groups(window, groups, outputs)
    if not spec.is_third_party:
        values = snap_to_flat_colors(values, window)
    return TileOutput(values, components)


def remove_checkerboard(detail: FloatArray) -> FloatArray:
    """Applies NOTCH_KERNEL to (3, h, w) values."""
    filtered = np.empty(detail.shape, np.float32)
    for channel, output in zip(detail, filtered, strict=True):
        cv2.sepFilter2D(channel, -1, NOTCH_KERNEL, NOTCH_KERNEL, dst=output)
    return filtered


def _compute_detail_gain(mask: Mask) -> FloatArray:
    """Returns (h, w) gains, which are low in hairline masks, where detail adds error and no visible benefit."""
    thickness = cv2.dilate(cv2.blur(mask.astype(np.float32), (7, 7)), np.ones((5, 5), np.uint8))
    return np.clip((thickness - 0.65) / 0.3, 0.2, 1).astype(np.float32)


def _clamp_colors(prediction: FloatArray, image: FloatArray, known: Mask) -> FloatArray:
    """Clamps (3, h, w) colors to the range of the known ones on their two minor principal axes.

    A gray or sepia image therefore gains no color.
    """
    indices = np.flatnonzero(known)
    if not len(indices):
        return prediction
    if np.array_equal(image[0], image[1]) and np.array_equal(image[0], image[2]):
        return np.broadcast_to(prediction.mean(0), prediction.shape)
    samples = image.reshape(3, -1)[:, indices[:: 1 + len(indices) // _COLOR_SAMPLE_COUNT]]
    # The constant makes brightness the major axis of a single flat color.
    _, axes = np.linalg.eigh(np.cov(samples, bias=True) + 1e-7)
    for axis in axes.T[:2].astype(np.float32):
        low, high, _, _ = cv2.minMaxLoc(np.einsum("c,chw->hw", axis, image), known.view(np.uint8))
        projection = np.einsum("c,chw->hw", axis, prediction)
        if projection.min() < low or projection.max() > high:
            prediction += axis[:, None, None] * (projection.clip(low, high) - projection)
    return prediction


def _extend_to_boundary_cells(values: FloatArray, mask: Mask) -> FloatArray:
    """The networks predict no error for partly known cells, so these take the maximum of their masked neighbors."""
    return np.where(mask, values, cv2.dilate(values * mask, np.ones((5, 5), np.uint8)))
