"""Covers masked pixels with overlapping tiles of the sizes that a model accepts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np

from rigatino.geometry import Box, Mask, downsample_mask, find_clusters


class Tile(NamedTuple):
    shape: tuple[int, int]  # of the model's input; larger than `cells` if the image is smaller
    cells: Box  # in the image downsampled by `downsample_factor`
    downsample_factor: int


def plan_tiles(
    mask: Mask, mask_box: Box, image_shape: tuple[int, ...], downsample_factor: int, tile_sizes: tuple[int, ...]
) -> list[Tile]:
    """Covers the true pixels of `mask`, the crop `mask_box` of an image. The result is sorted by shape."""
    if downsample_factor > 1:
        alignment = ((mask_box.top % downsample_factor, 0), (mask_box.left % downsample_factor, 0))
        mask = downsample_mask(np.pad(mask, alignment), downsample_factor)
    origin = mask_box.downsample(downsample_factor)
    bounds = Box(0, 0, *image_shape[:2]).downsample(downsample_factor)
    # Thick masks need more context.
    margin, min_context = (20, 24) if downsample_factor == 1 else (40, 44)
    vertical, horizontal = (_Axis(length, tile_sizes, margin, min_context) for length in bounds[2:])

    def cover_box(box: Box) -> Iterator[Tile]:
        box = box.translate(origin.top, origin.left)
        for rows, columns in product(vertical.split(box.top, box.bottom), horizontal.split(box.left, box.right)):
            assigned = Box(rows.start, columns.start, rows.end, columns.end)
            assigned_mask = mask[assigned.translate(-origin.top, -origin.left).slices]
            if assigned_mask.any():
                masked = Box.from_mask(assigned_mask).translate(assigned.top, assigned.left)
                top, bottom = vertical.trim(rows.tile_start, masked.top, masked.bottom)
                left, right = horizontal.trim(columns.tile_start, masked.left, masked.right)
                shape = vertical.select_size(bottom - top), horizontal.select_size(right - left)
                yield Tile(shape, Box(top, left, bottom, right), downsample_factor)

    per_cluster = {tile for box in find_clusters(mask, 2 * margin) for tile in cover_box(box)}
    single_grid = set(cover_box(Box.from_mask(mask)))
    return sorted(min(per_cluster, single_grid, key=lambda tiles: sum(prod(tile.shape) for tile in tiles)))


class _Span(NamedTuple):
    """A full-size tile along one axis, and the range of cells that is assigned to it."""

    tile_start: int
    start: int
    end: int


@dataclass(frozen=True)
class _Axis:
    length: int
    tile_sizes: tuple[int, ...]
    margin: int  # half of the minimum overlap
    min_context: int  # cells that trimming keeps around the mask

    def select_size(self, length: int) -> int:
        return next((size for size in self.tile_sizes if size >= length), self.tile_sizes[-1])

    def split(self, start: int, end: int) -> list[_Span]:
        size, overlap = self.tile_sizes[-1], 2 * self.margin
        low, high = max(0, start - self.margin), min(self.length, end + self.margin)
        count = max(1, -(-(high - low - overlap) // (size - overlap)))
        if count == 1:
            return [_Span(max(0, min((start + end - size) // 2, self.length - size)), start, end)]
        # Surplus overlap becomes context at both ends.
        surplus = (count * (size - overlap) + overlap - (high - low)) // 3
        low, high = max(0, low - surplus), min(self.length, high + surplus)
        tile_starts = [low + (high - low - size) * index // (count - 1) for index in range(count)]
        cuts = [start, *(min(end, max(start, (a + b + size) // 2)) for a, b in pairwise(tile_starts)), end]
        return list(map(_Span, tile_starts, cuts[:-1], cuts[1:], strict=True))

    def trim(self, tile_start: int, start: int, end: int) -> tuple[int, int]:
        """Returns the range of the full-size tile at `tile_start` that the mask from `start` to `end` needs."""
        tile_end = min(tile_start + self.tile_sizes[-1], self.length)
        required = min(tile_end, end + self.min_context) - max(tile_start, start - self.min_context)
        size = min(tile_end - tile_start, self.select_size(required))
        trimmed_start = max(tile_start, min((start + end - size) // 2, tile_end - size))
        return trimmed_start, trimmed_start + size
