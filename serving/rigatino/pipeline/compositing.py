"""Converts the output of a tile to weighted updates of the masked pixels that it covers."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import Box, FloatArray, compute_distance_transform
from rigatino.pipeline.canvas import Canvas, PixelUpdate
from rigatino.pipeline.tiling import Tile

FADE_LENGTH = 32  # in cells; overlapping tiles are cross-faded over this distance
# At this distance in cells from the mask boundary, a finer tile has the same weight as the coarser one.
EQUAL_WEIGHT_DEPTH = 16
_MIN_WEIGHT = 1 / 63
_CUBIC_SUPPORT = 3


class TileOutput(NamedTuple):
    values: list[FloatArray]  # (h, w) for each channel of the image
    components: list[FloatArray]  # (h, w) for each `UncertaintyComponent`


class LevelRange(NamedTuple):
    """The scale levels that a pass inpaints, inclusive."""

    min_level: int
    max_level: int
    revises_higher_levels: bool  # whether it also predicts the higher levels, and is blended into their boundary


def create_tile_updates(canvas: Canvas, tile: Tile, output: TileOutput, levels: LevelRange) -> Iterator[PixelUpdate]:
    factor = tile.downsample_factor
    area = tile.cells.scale(factor).pad(0, canvas.mask.shape)
    row_fade = _compute_fade(area.top, area.bottom, canvas.bounds.height, FADE_LENGTH * factor)
    column_fade = _compute_fade(area.left, area.right, canvas.bounds.width, FADE_LENGTH * factor)
    if levels.revises_higher_levels:
        depth = compute_distance_transform(canvas.levels[area.slices][::factor, ::factor] > levels.max_level)
        revision_weights = np.square(EQUAL_WEIGHT_DEPTH / depth.clip(min=EQUAL_WEIGHT_DEPTH / 4))
    for strip in area.split_rows(2**20):
        slots = canvas.find_slots(strip)
        pixel_levels = canvas.get_levels(slots)
        rows, columns = canvas.get_coordinates(slots)
        rows, columns = rows - area.top, columns - area.left
        weights = row_fade[rows] * column_fade[columns]
        selected = (pixel_levels >= levels.min_level) & (pixel_levels <= levels.max_level)
        if levels.revises_higher_levels:
            higher = np.flatnonzero(pixel_levels > levels.max_level)
            weights[higher] *= revision_weights[rows[higher] // factor, columns[higher] // factor]
            selected[higher] = weights[higher] >= _MIN_WEIGHT
        if selected.any():
            values, components = _sample_output(output, rows[selected], columns[selected], factor)
            yield PixelUpdate(slots[selected], values, components, weights[selected])


def _compute_fade(start: int, end: int, image_length: int, fade_length: int) -> FloatArray:
    """Returns weights that fall to zero at each end that is not the image border."""
    position = np.arange(end - start, dtype=np.float32) + 0.5
    rise = position if start > 0 else np.inf
    fall = position[::-1] if end < image_length else np.inf
    return np.minimum(np.minimum(rise, fall) / fade_length, np.ones_like(position)).astype(np.float32) ** 2


def _sample_output(output: TileOutput, rows: np.ndarray, columns: np.ndarray, factor: int) -> Iterator[FloatArray]:
    """Yields the values, then the components, at `rows` and `columns` of the tile upsampled by `factor`."""
    crop = Box(0, 0, *output.values[0].shape)
    if factor > 1:
        box = Box(rows[0], columns.min(), rows[-1] + 1, columns.max() + 1)
        crop = box.downsample(factor).pad(_CUBIC_SUPPORT, crop[2:])
    indices = (rows - crop.top * factor) * (crop.width * factor) + (columns - crop.left * factor)
    for channels in output:
        yield np.stack([_upsample(channel[crop.slices], factor).take(indices) for channel in channels])


def _upsample(values: np.ndarray, factor: int) -> np.ndarray:
    """One cubic step keeps edges sharp; the remainder is linear."""
    if factor > 1:
        values = cv2.resize(values, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return cv2.resize(values, None, fx=factor // 2, fy=factor // 2) if factor > 2 else values
