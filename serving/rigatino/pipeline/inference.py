"""Runs the planned passes through the models, and blends their predictions into the canvas."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, groupby
from math import prod

import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import FloatArray
from rigatino.models.base import Prediction
from rigatino.models.registry import ModelRegistry
from rigatino.pipeline.atlas import Atlas
from rigatino.pipeline.canvas import Canvas, Window
from rigatino.pipeline.channels import split_channel_groups
from rigatino.pipeline.compositing import LevelRange, TileOutput, create_tile_updates
from rigatino.pipeline.graphics.glyphs import hide_glyphs
from rigatino.pipeline.planning import InferencePass, ModelPair
from rigatino.pipeline.postprocessing import postprocess_prediction
from rigatino.pipeline.scale_levels import get_strata
from rigatino.pipeline.tiling import Tile
from rigatino.schemas.options import Options
from rigatino.uncertainty.calibration import Interval, UncertaintyComponent

type Batch = tuple[tuple[int, Tile | Atlas], ...]

_ANY_LEVEL = 255


@dataclass(frozen=True)
class TiledInference:
    canvas: Canvas
    registry: ModelRegistry
    models: ModelPair
    intervals: list[Interval]  # of each of the `models`
    options: Options
    context: RequestContext

    def run_passes(self, passes: list[InferencePass]) -> None:
        runtime, context = self.registry.runtime, self.context
        total_area, completed_area = sum(item.area for item in passes), 0
        context.add_expected_work(sum(self._estimate_work(*tile) for item in passes for tile in item.tiles))
        context.raise_if_stopped()
        with ThreadPoolExecutor(runtime.max_concurrency) as executor:
            for levels, tiles in passes:
                groups = groupby(tiles, lambda item: (item[0], item[1].shape))
                batches = [batch for _, group in groups for batch in batched(group, runtime.batch_size, strict=False)]
                map_batches = partial(executor.map, buffersize=runtime.max_concurrency) if len(batches) > 1 else map
                outputs = chain.from_iterable(map_batches(partial(self._predict_batch, levels), batches))
                for (model_index, tile), output in zip(tiles, outputs, strict=True):
                    with context.measure_stage("composite"):
                        self._blend_tile(tile, output, levels, model_index)
                    completed_area += prod(tile.shape)
                    context.report_progress(completed_area / total_area)

    def _estimate_work(self, model_index: int, tile: Tile | Atlas) -> float:
        """The unit is one 256×256 tile through the small generator."""
        return self.models[model_index].spec.relative_cost * prod(tile.shape) / 256**2

    def _predict_batch(self, levels: LevelRange, batch: Batch) -> list[TileOutput]:
        options, context = self.options, self.context
        model_index, first_tile = batch[0]
        with context.measure_stage("plan"):
            windows = [self._read_window(tile, levels) for _, tile in batch]
            tile_groups = [split_channel_groups(window, self.canvas.layout) for window in windows]
            image = _stack_padded([group.image for group in chain(*tile_groups)], first_tile.shape)
            mask = _stack_padded([group.mask for group in chain(*tile_groups)], first_tile.shape)
        origins = [tile.crops[0].core if isinstance(tile, Atlas) else tile.cells for _, tile in batch]
        seed_keys = [(levels.max_level, *box) for box, groups in zip(origins, tile_groups, strict=True) for _ in groups]
        model = self.models[model_index]
        arguments = image, mask, options, context, seed_keys
        if options.mode == "refined" and not model.spec.is_third_party:
            stratum = int(get_strata(levels.max_level))
            compute_half_width = partial(_compute_half_width, self.intervals[model_index], stratum)
            prediction = self.registry.refiner.predict_refined(model, *arguments, compute_half_width)
        else:
            prediction = model.predict(*arguments)
        with context.measure_stage("composite"):
            outputs, start = [], 0
            for window, groups in zip(windows, tile_groups, strict=True):
                crop = np.s_[start : start + len(groups), :, : window.mask.shape[0], : window.mask.shape[1]]
                cropped = Prediction(*(values[crop] for values in prediction))
                outputs.append(postprocess_prediction(window, groups, cropped, options.texture, model.spec))
                start += len(groups)
            return outputs

    def _read_window(self, tile: Tile | Atlas, levels: LevelRange) -> Window:
        if isinstance(tile, Atlas):
            return tile.read_window(self.canvas)
        max_masked_level = _ANY_LEVEL if levels.revises_higher_levels else levels.max_level
        window = self.canvas.read_window(tile.cells, tile.downsample_factor, max_masked_level)
        return window if self.models.thick.spec.is_third_party else hide_glyphs(window)

    def _blend_tile(self, tile: Tile | Atlas, output: TileOutput, levels: LevelRange, model_index: int) -> None:
        if isinstance(tile, Atlas):
            self.canvas.blend_pixels(tile.create_update(self.canvas, output), model_index)
        else:
            for update in create_tile_updates(self.canvas, tile, output, levels):
                self.canvas.blend_pixels(update, model_index)


def _compute_half_width(
    interval: Interval, stratum: int, predicted_error: FloatArray, epistemic_std: FloatArray
) -> np.ndarray:
    components = {
        UncertaintyComponent.PREDICTED_ERROR: predicted_error,
        UncertaintyComponent.EPISTEMIC_STD: epistemic_std,
    }
    return interval.compute_half_widths(components, stratum, texture=0)


def _stack_padded(arrays: list[FloatArray], shape: tuple[int, int]) -> FloatArray:
    """Stacks (C, h, w) arrays, mirrored at the bottom and right to `shape`."""
    stacked = np.empty((len(arrays), len(arrays[0]), *shape), np.float32)
    for output, array in zip(stacked, arrays, strict=True):
        padding = ((0, 0), (0, shape[0] - array.shape[1]), (0, shape[1] - array.shape[2]))
        output[...] = array if array.shape[1:] == shape else np.pad(array, padding, "symmetric")
    return stacked
