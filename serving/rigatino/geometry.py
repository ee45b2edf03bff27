"""Array type aliases, bounding boxes and operations on boolean masks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]  # (H, W); True marks the pixels to fill
Pixels = NDArray[np.uint8] | NDArray[np.uint16]  # (H, W, C)
FloatArray = NDArray[np.float32]
UncertaintyMap = NDArray[np.uint16]  # (H, W); value / UINT16_MAX is the half-width of the 90% interval

UINT16_MAX = 65535


class Box(NamedTuple):
    """A rectangle in array index order. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def from_mask(cls, mask: Mask) -> Box:
        """Returns the bounding box of the true pixels."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(top, left, top + height, left + width)

    @classmethod
    def from_ltrb(cls, coordinates: Sequence[int]) -> Box:
        """Converts from the public API's order: left, top, right, bottom."""
        left, top, right, bottom = coordinates
        return cls(top, left, bottom, right)

    def to_ltrb(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.right, self.bottom

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def pad(self, margin: int, shape: tuple[int, ...]) -> Box:
        """Returns the box enlarged by `margin` on every side and clipped to an array of `shape`."""
        return Box(
            max(0, self.top - margin),
            max(0, self.left - margin),
            min(shape[0], self.bottom + margin),
            min(shape[1], self.right + margin),
        )

    def translate(self, rows: int, columns: int) -> Box:
        return Box(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def scale(self, factor: int) -> Box:
        return Box(*(factor * edge for edge in self))

    def downsample(self, factor: int) -> Box:
        """Returns the smallest box that covers this one on a grid of `factor`×`factor` cells."""
        return Box(self.top // factor, self.left // factor, -(-self.bottom // factor), -(-self.right // factor))

    def split_rows(self, max_pixels: int = 2**18) -> Iterator[Box]:
        """Yields horizontal strips, which bound the size of temporary arrays."""
        row_count = max(1, max_pixels // max(1, self.width))
        for top in range(self.top, self.bottom, row_count):
            yield Box(top, self.left, min(self.bottom, top + row_count), self.right)


def downsample_mask(mask: Mask, factor: int) -> Mask:
    """Max pooling: a cell of `factor`×`factor` pixels is true if any of its pixels is."""
    for _ in range(2):
        cells = mask[::factor].copy()
        for offset in range(1, min(factor, len(mask))):
            rows = mask[offset::factor]
            cells[: len(rows)] |= rows
        mask = cells.T
    return np.ascontiguousarray(mask)


def compute_distance_transform(mask: Mask) -> FloatArray:
    """Returns each true pixel's distance to the nearest false one. The array's border does not count as false."""
    return np.asarray(cv2.distanceTransform(np.ascontiguousarray(mask).view(np.uint8), cv2.DIST_L2, 3), np.float32)


def find_clusters(mask: Mask, max_distance: int) -> list[Box]:
    """Returns the bounding boxes of groups of true pixels that lie within about `max_distance` of each other."""
    _, _, statistics, _ = cv2.connectedComponentsWithStats(downsample_mask(mask, max_distance).view(np.uint8))
    coarse_boxes = [
        Box(top, left, top + height, left + width).scale(max_distance)
        for left, top, width, height, _ in statistics[1:].tolist()
    ]
    return [Box.from_mask(mask[box.slices]).translate(box.top, box.left) for box in coarse_boxes]
