"""Decides which model inpaints which tiles, in which order."""

from math import prod
from typing import NamedTuple

from rigatino.geometry import Box
from rigatino.models.base import InpaintingModel
from rigatino.pipeline.atlas import Atlas, plan_atlases
from rigatino.pipeline.canvas import Canvas
from rigatino.pipeline.compositing import LevelRange
from rigatino.pipeline.scale_levels import THIN, WIDE, get_downsample_factor, unite_boxes
from rigatino.pipeline.tiling import Tile, plan_tiles

# Atlases have less context than tiles, so they are used only if they save this fraction of at least this area.
MIN_ATLAS_SAVING = 0.3
MIN_ATLAS_AREA = 16 * 256**2


class ModelPair(NamedTuple):
    """The two are the same model, except for `model=auto`."""

    thin: InpaintingModel
    thick: InpaintingModel  # for tiles with a pixel of level WIDE or above; its spec determines the levels


class InferencePass(NamedTuple):
    """No tile reads a pixel that its pass writes, so the tiles can run concurrently."""

    levels: LevelRange
    tiles: list[tuple[int, Tile | Atlas]]  # each with its index into `ModelPair`

    @property
    def area(self) -> int:
        return sum(prod(tile.shape) for _, tile in self.tiles)


def plan_passes(canvas: Canvas, models: ModelPair) -> list[InferencePass]:
    """Returns the passes from the highest scale level to native size.

    A prediction at a reduced scale has a wide context, but blurs the edges that enter the mask. A finer tile that
    overlaps such a region predicts it again at no extra cost, and dominates near the mask boundary.
    """
    boxes = _find_level_boxes(canvas)
    max_level, spec = max(boxes, default=0), models.thick.spec

    def plan_pass(min_level: int, level: int) -> InferencePass:
        # The mean of two stochastic samples is blurred, so such a model takes higher levels as known.
        levels = LevelRange(min_level, level, revises_higher_levels=level < max_level and not spec.is_stochastic)
        level_boxes = [boxes[key] for key in range(min_level, level + 1) if key in boxes]
        if not level_boxes:
            return InferencePass(levels, [])
        box, factor = unite_boxes(level_boxes), get_downsample_factor(level)
        # Subtraction wraps lower levels around, so that one temporary array suffices.
        mask = canvas.levels[box.slices] - min_level <= level - min_level
        tiles = plan_tiles(mask, box, canvas.mask.shape, factor, spec.tile_sizes)
        is_thick = [min_level >= WIDE or canvas.levels[tile.cells.slices].max() >= WIDE for tile in tiles]
        return InferencePass(levels, sorted(zip(map(int, is_thick), tiles, strict=True)))

    passes = [plan_pass(level, level) for level in range(max_level, WIDE, -1)]
    native_passes = [plan_pass(THIN, WIDE)]
    if native_passes[0].area >= MIN_ATLAS_AREA and not (spec.is_stochastic or spec.is_third_party):
        atlases = plan_atlases(canvas, models.thin.spec.tile_sizes)
        packed = [plan_pass(WIDE, WIDE), InferencePass(LevelRange(THIN, THIN, False), [(0, item) for item in atlases])]
        if sum(item.area for item in packed) <= (1 - MIN_ATLAS_SAVING) * native_passes[0].area:
            native_passes = packed
    return [item for item in passes + native_passes if item.tiles]


def _find_level_boxes(canvas: Canvas) -> dict[int, Box]:
    boxes: dict[int, list[Box]] = {}
    for slots in canvas.split_slots():
        levels, (rows, columns) = canvas.get_levels(slots), canvas.get_coordinates(slots)
        for level in range(THIN, int(levels.max()) + 1):
            if (selected := levels == level).any():
                y, x = rows[selected], columns[selected]
                boxes.setdefault(level, []).append(Box(int(y[0]), int(x.min()), int(y[-1]) + 1, int(x.max()) + 1))
    return {level: unite_boxes(items) for level, items in boxes.items()}
