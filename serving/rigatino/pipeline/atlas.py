"""Packs crops around sparse thin masks into shared tiles, so that the network's work follows the masked area."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import Box, Mask
from rigatino.pipeline.canvas import Canvas, PixelUpdate, Window
from rigatino.pipeline.compositing import TileOutput
from rigatino.pipeline.scale_levels import THIN

CELL_SIZE = 4
# A longer mask is cut at multiples of these lengths in cells, because the box of a diagonal line is mostly empty.
MAX_CORE_HEIGHT, MAX_CORE_WIDTH = 12, 26
# Pixels of context around a core. A mask is thick if it covers 2×2 whole cells.
HAIRLINE_CONTEXT, THICK_CONTEXT = 8, 20


class Crop(NamedTuple):
    core: Box  # the pixels that the crop inpaints
    source: Box  # the core with its context
    target: Box  # the position of `source` in the atlas


class Atlas(NamedTuple):
    shape: tuple[int, int]
    crops: list[Crop]

    def read_window(self, canvas: Canvas) -> Window:
        """Pixels above level THIN are known, so they must be inpainted first."""
        pixels = np.zeros((*self.shape, canvas.pixels.shape[2]), canvas.pixels.dtype)
        mask = np.ones(self.shape, bool)
        for _, source, target in self.crops:
            pixels[target.slices] = canvas.pixels[source.slices]
            mask[target.slices] = canvas.levels[source.slices] == THIN
        pixels[mask] = 0
        values = np.multiply(pixels, 1 / canvas.max_value, dtype=np.float32)
        return Window(values, mask, np.zeros(self.shape, np.float32))

    def create_update(self, canvas: Canvas, output: TileOutput) -> PixelUpdate:
        flat_indices, positions = [], []
        for core, source, target in self.crops:
            rows, columns = np.nonzero(canvas.levels[core.slices] == THIN)
            flat_indices.append((rows + core.top) * canvas.bounds.width + columns + core.left)
            top, left = target.top + core.top - source.top, target.left + core.left - source.left
            positions.append((rows + top) * self.shape[1] + columns + left)
        unique_indices, first = np.unique(np.concatenate(flat_indices), return_index=True)
        unique_positions = np.concatenate(positions)[first]
        values, components = (np.stack([item.take(unique_positions) for item in channels]) for channels in output)
        return PixelUpdate(canvas.get_slots(unique_indices), values, components, np.ones(len(first), np.float32))


def plan_atlases(canvas: Canvas, tile_sizes: tuple[int, ...]) -> list[Atlas]:
    """Covers the pixels of level THIN, by shelf packing in order of decreasing height."""
    size = tile_sizes[-1]
    pending = sorted(_find_cores(canvas), key=lambda pair: (-pair[1].height, -pair[1].width))
    shelves: list[tuple[int, list[tuple[Box, Box]]]] = []
    open_shelves: dict[int, int] = {}  # the remaining width, by index in `shelves`
    for core, source in pending:
        index = next((index for index, width in open_shelves.items() if width >= source.width), len(shelves))
        if index == len(shelves):
            shelves.append((source.height, []))
        shelves[index][1].append((core, source))
        open_shelves[index] = open_shelves.get(index, size) - source.width
        if len(open_shelves) > 16:
            del open_shelves[min(open_shelves, key=open_shelves.__getitem__)]

    pages: list[list[Crop]] = []
    used_heights = np.zeros(len(shelves), int)
    for height, items in shelves:
        index = int(np.argmax(used_heights + height <= size))
        if index == len(pages):
            pages.append([])
        top, left = int(used_heights[index]), 0
        used_heights[index] += height
        for core, source in items:
            pages[index].append(Crop(core, source, Box(top, left, top + source.height, left + source.width)))
            left += source.width
    heights = (next(side for side in tile_sizes if side >= height) for height in used_heights)
    return [Atlas((height, size), crops) for crops, height in zip(pages, heights, strict=False)]


def _find_cores(canvas: Canvas) -> Iterator[tuple[Box, Box]]:
    """Yields each core and its source box."""
    counts = np.zeros(canvas.bounds.downsample(CELL_SIZE)[2:], np.uint8)
    for slots in canvas.split_slots():
        is_thin = canvas.get_levels(slots) == THIN
        rows, columns = (values[is_thin] // CELL_SIZE for values in canvas.get_coordinates(slots))
        np.add.at(counts.reshape(-1), rows * counts.shape[1] + columns, np.uint8(1))
    thick_cells = cv2.erode(counts, np.ones((2, 2), np.uint8)) == CELL_SIZE**2
    for top in range(0, len(counts), MAX_CORE_HEIGHT):
        band = counts[top : top + MAX_CORE_HEIGHT]
        for cells in _find_band_boxes(band > 0):
            core = cells.translate(top, 0).scale(CELL_SIZE).pad(0, canvas.mask.shape)
            is_thick = thick_cells[cells.translate(top, 0).slices].any()
            yield core, core.pad(THICK_CONTEXT if is_thick else HAIRLINE_CONTEXT, canvas.mask.shape)


def _find_band_boxes(occupied: Mask) -> Iterator[Box]:
    # Cells with a smaller gap than the context share a crop.
    joined = cv2.dilate(occupied.view(np.uint8), np.ones((3, 3), np.uint8))
    _, _, statistics, _ = cv2.connectedComponentsWithStats(joined)
    for left, top, width, height, _ in statistics[1:].tolist():
        edges = np.linspace(left, left + width, -(-width // MAX_CORE_WIDTH) + 1).astype(int).tolist()
        for start, end in pairwise(edges):
            box = Box.from_mask(occupied[top : top + height, start:end])
            if box.height:
                yield box.translate(top, start)
