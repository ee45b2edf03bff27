"""The working buffer. The image keeps its integer type, and only one window at a time is converted to float."""

from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import UINT16_MAX, Box, FloatArray, Mask
from rigatino.imaging.image import ChannelLayout
from rigatino.pipeline.scale_levels import THIN
from rigatino.uncertainty.calibration import UncertaintyComponent

# A pixel's weights are summed in 8 bits, which holds four tiles at full weight.
_FULL_WEIGHT = 63


class Window(NamedTuple):
    values: FloatArray  # (h, w, C) in [0, 1]: the mean of each cell's known pixels
    mask: Mask  # (h, w): cells without a known pixel
    cell_std: FloatArray  # (h, w): the standard deviation of the pixels within each cell
    cell_size: int = 1


class PixelUpdate(NamedTuple):
    slots: np.ndarray  # (n,), without duplicates
    values: FloatArray  # (C, n) in [0, 1]
    components: FloatArray  # (len(UncertaintyComponent), n) in [0, 1]
    weights: FloatArray  # (n,); 1 in the interior of a tile


class Canvas:
    """Inpaints (H, W, C) uint8 or uint16 `pixels` in place.

    Each masked pixel has a slot: its index in `flat_indices`, `components` and `model_indices`, in row-major order.
    Their size therefore follows the masked area. `levels` is (H, W), and 0 where no model has to inpaint.
    """

    def __init__(self, pixels: np.ndarray, mask: Mask, layout: ChannelLayout) -> None:
        self.pixels, self.mask, self.layout = pixels, mask, layout
        self.max_value = int(np.iinfo(pixels.dtype).max)
        self.bounds = Box(0, 0, *mask.shape)
        self.flat_indices = np.concatenate(
            [
                (np.flatnonzero(mask[strip.slices]) + strip.top * self.bounds.width).astype(np.uint32)
                for strip in self.bounds.split_rows(2**20)
            ]
        )
        self.levels = np.zeros(mask.shape, np.uint8)
        self.levels.reshape(-1)[self.flat_indices] = THIN
        self.components = np.zeros((len(UncertaintyComponent), len(self.flat_indices)), np.uint16)
        self.model_indices = np.zeros(len(self.flat_indices), np.uint8)  # of the model with the largest weight
        self._weight_sums = np.zeros(len(self.flat_indices), np.uint8)

    def find_slots(self, box: Box) -> np.ndarray:
        """Returns the slots of the masked pixels in `box`, in row-major order."""
        box = box.pad(0, self.mask.shape)
        row_starts = np.arange(box.top, box.bottom, dtype=np.uint32) * np.uint32(self.bounds.width)
        starts, ends = (np.searchsorted(self.flat_indices, row_starts + np.uint32(x)) for x in (box.left, box.right))
        counts = ends - starts
        return np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())

    def get_slots(self, flat_indices: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.flat_indices, flat_indices.astype(np.uint32))

    def get_coordinates(self, slots: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows and columns of `slots`."""
        indices = self.flat_indices[slots].astype(np.intp)
        rows = indices // self.bounds.width
        return rows, indices - rows * self.bounds.width

    def get_levels(self, slots: np.ndarray | slice) -> np.ndarray:
        return self.levels.take(self.flat_indices[slots])

    def split_slots(self) -> list[slice]:
        """Returns chunks of slots, which bound the size of temporary arrays."""
        return [slice(start, start + 2**18) for start in range(0, len(self.flat_indices), 2**18)]

    def read_window(self, cells: Box, cell_size: int, max_masked_level: int) -> Window:
        """Averages cells of `cell_size` pixels. Pixels of levels THIN to `max_masked_level` count as masked."""
        if cell_size == 1:
            values, mask = self._read_pixels(cells, max_masked_level)
            return Window(values, mask, np.zeros(mask.shape, np.float32))
        strips = cells.split_rows(max(1, 2**18 // cell_size**2))
        windows = [self._average_cells(strip, cell_size, max_masked_level) for strip in strips]
        means, masks, stds, _ = zip(*windows, strict=True)
        return Window(np.concatenate(means), np.concatenate(masks), np.concatenate(stds), cell_size)

    def blend_pixels(self, update: PixelUpdate, model_index: int = 0) -> None:
        """Updates a running weighted mean. A pixel's first update replaces its previous content."""
        slots, indices = update.slots, self.flat_indices[update.slots].astype(np.intp)
        flat_pixels = self.pixels.reshape(-1, self.pixels.shape[2], copy=False)
        values = update.values.clip(0, 1) * self.max_value
        components = update.components.clip(0, 1) * UINT16_MAX
        weights, weight_sums = np.maximum(1, np.floor(_FULL_WEIGHT * update.weights)), self._weight_sums[slots]
        if weight_sums.any():
            previous_fraction = weight_sums / (weight_sums + weights)
            values += previous_fraction * (flat_pixels.take(indices, 0).T * (weight_sums > 0) - values)
            components += previous_fraction * (self.components.take(slots, 1) - components)
        for channel, channel_values in enumerate((values + 0.5).astype(self.pixels.dtype)):
            flat_pixels[:, channel][indices] = channel_values
        for stored, component in zip(self.components, (components + 0.5).astype(np.uint16), strict=True):
            stored[slots] = component
        self.model_indices[slots[weights > weight_sums]] = model_index
        self._weight_sums[slots] = np.minimum(255, weight_sums + weights)

    def release_levels(self) -> np.ndarray:
        """Frees `levels`, which has the size of the image, and returns the level of each slot."""
        slot_levels = np.concatenate([self.get_levels(slots) for slots in self.split_slots()])
        del self.levels
        return slot_levels

    def _read_pixels(self, box: Box, max_masked_level: int) -> tuple[FloatArray, Mask]:
        levels = self.levels[box.slices]
        mask = (levels >= THIN) & (levels <= max_masked_level)
        pixels = self.pixels[box.slices]
        known = np.asarray(cv2.copyTo(pixels, (~mask).view(np.uint8), np.zeros_like(pixels))).reshape(pixels.shape)
        return np.multiply(known, 1 / self.max_value, dtype=np.float32), mask

    def _average_cells(self, cells: Box, cell_size: int, max_masked_level: int) -> Window:
        values, mask = self._read_pixels(cells.scale(cell_size), max_masked_level)
        channel_mean = np.full((1, values.shape[2]), 1 / values.shape[2])

        def average(array: np.ndarray) -> FloatArray:
            bottom, right = cells.height * cell_size - array.shape[0], cells.width * cell_size - array.shape[1]
            if bottom or right:
                array = cv2.copyMakeBorder(array, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
            return np.atleast_3d(cv2.resize(array, (cells.width, cells.height), interpolation=cv2.INTER_AREA))

        known_fraction = average((~mask).astype(np.float32))
        reciprocal = np.reciprocal(np.maximum(known_fraction, 1e-9), dtype=np.float32)
        means = average(values) * reciprocal
        mean_square = average(cv2.transform(np.square(values, out=values), channel_mean)) * reciprocal
        variance = mean_square[..., 0] - cv2.transform(np.square(means), channel_mean)
        return Window(means, known_fraction[..., 0] == 0, np.sqrt(np.maximum(variance, 0)), cell_size)
