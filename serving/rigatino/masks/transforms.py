"""Dilation and resizing of boolean masks."""

import cv2
import numpy as np

from rigatino.geometry import Box, Mask

_STRIP_PIXELS = 2**22


def dilate_mask(mask: Mask, radius: float) -> Mask:
    """Return a new mask of the pixels within Euclidean distance `radius` of `mask`."""
    dilated, reach = np.zeros(mask.shape, bool), int(radius)
    # Strips bound the memory of the distance transform, and skip empty areas.
    for strip in Box(0, 0, *mask.shape).split_rows(max(_STRIP_PIXELS, 4 * reach * mask.shape[1])):
        occupied = Box.from_mask(mask[strip.slices]).translate(strip.top, 0)
        if occupied.height:
            window = occupied.pad(reach, mask.shape).slices
            distance = cv2.distanceTransform((~mask[window]).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            dilated[window] |= distance <= radius
    return dilated


def resize_mask(mask: Mask, shape: tuple[int, int]) -> Mask:
    """Resize to `shape` (H, W). In downsampling any coverage counts, so that one-pixel lines are preserved."""
    values = mask.view(np.uint8) * np.uint8(255)
    if mask.size < shape[0] * shape[1]:
        return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_LINEAR) > 127
    return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_AREA) > 0
