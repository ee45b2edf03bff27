"""The variance of each inpainted pixel across the variants of one request."""

import numpy as np

from rigatino.geometry import UINT16_MAX, Mask, UncertaintyMap
from rigatino.imaging.image import DecodedImage

_NORMAL_90_PERCENT_HALF_WIDTH = 1.645


class RunningVariance:
    """Welford's algorithm, averaged over the color channels. Every call takes the same mask."""

    def __init__(self) -> None:
        self._count = 0
        self._mean = self._squared_deviations = np.zeros((1, 1), np.float32)

    def update(self, image: DecodedImage, mask: Mask) -> None:
        colors = image.pixels[mask][:, : image.layout.color_count] * np.float32(UINT16_MAX / image.max_value)
        self._count += 1
        deviation = colors - self._mean
        self._mean = self._mean + deviation / self._count
        self._squared_deviations = self._squared_deviations + (deviation * (colors - self._mean)).mean(1, keepdims=True)

    def widen_half_widths(self, half_widths: UncertaintyMap, mask: Mask) -> UncertaintyMap:
        """Adds the variance to `half_widths` in place, and returns them."""
        if self._count > 1:
            std = np.sqrt(np.maximum(self._squared_deviations[:, 0], 0) / (self._count - 1))
            half_widths[mask] = np.minimum(np.hypot(half_widths[mask], _NORMAL_90_PERCENT_HALF_WIDTH * std), UINT16_MAX)
        return half_widths
