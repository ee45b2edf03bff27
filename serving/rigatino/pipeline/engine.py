"""The order of the inference stages: plan, propose, refine, composite, texture, calibrate, regions."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import Box, Mask, UncertaintyMap
from rigatino.imaging.image import RGB, ChannelLayout, DecodedImage
from rigatino.masks.components import ConnectedComponents
from rigatino.models.base import ModelSpec
from rigatino.models.registry import ModelRegistry
from rigatino.pipeline.canvas import Canvas
from rigatino.pipeline.extension import add_distance_error
from rigatino.pipeline.graphics.exact_fill import fill_exact_regions
from rigatino.pipeline.inference import TiledInference
from rigatino.pipeline.planning import ModelPair, plan_passes
from rigatino.pipeline.region_statistics import compute_region_statistics
from rigatino.pipeline.results import FillResult, InferenceResult, IterationPreview
from rigatino.pipeline.revisions import fill_with_revisions
from rigatino.pipeline.scale_levels import WIDE, assign_scale_levels, get_strata
from rigatino.pipeline.texture.transfer import MIN_RADIUS, TextureTransfer
from rigatino.schemas.options import Options
from rigatino.uncertainty.calibration import Calibration, UncertaintyComponent

PREVIEW_MAX_SIDE = 768
# The fraction of a request's progress that the networks account for.
_NETWORK_PROGRESS = 0.85
_MAP_COMPONENTS = {
    "aleatoric": tuple(name for name in UncertaintyComponent if name != UncertaintyComponent.EPISTEMIC_STD),
    "epistemic": (UncertaintyComponent.EPISTEMIC_STD,),
}


@dataclass(frozen=True)
class Engine:
    """Stateless, so threads can share one.

    Its methods take an (H, W) `mask` with both true and false pixels. Pixels that are `protected` are never copied.
    `original_box` is the position of the input on a canvas that was extended.
    """

    models: ModelRegistry
    calibration: Calibration

    def inpaint(
        self,
        image: DecodedImage,
        mask: Mask,
        options: Options,
        context: RequestContext,
        *,
        protected: Mask | None = None,
        original_box: Box | None = None,
    ) -> InferenceResult:
        """Overwrites the masked pixels of `image`, applies `redo` and `revert`, and computes what `maps` needs."""
        inpaint = partial(self._inpaint_colors, context=context, protected=protected, original_box=original_box)
        if image.surface is not None:
            from rigatino.pipeline.surface import inpaint_surface

            return inpaint_surface(
                partial(self._inpaint_colors, context=context), image, mask, options, context, protected
            )
        if image.layout.color_space == "multispectral" or options.bands is not None:
            from rigatino.pipeline.multispectral import inpaint_stack

            band_factors = self.calibration.band_factors
            return inpaint_stack(partial(inpaint, options=options), image, mask, options, context, band_factors)
        return inpaint(image, mask, options)

    def fill(
        self,
        pixels: np.ndarray,
        mask: Mask,
        layout: ChannelLayout,
        options: Options,
        context: RequestContext,
        *,
        protected: Mask | None = None,
        original_box: Box | None = None,
    ) -> FillResult:
        """Overwrites the masked values of (H, W, C) uint8 or uint16 `pixels`, whose previous content has no effect."""
        models = ModelPair(self.models.select_model(options), self.models.select_model(options, thick=True))
        intervals = [self.calibration.get_entry(model.spec).intervals[options.mode] for model in models]
        with context.measure_stage("plan"):
            canvas, regions = Canvas(pixels, mask, layout), ConnectedComponents(mask)
            exact_indices = []
            if not models.thick.spec.is_third_party:
                exact_indices = fill_exact_regions(canvas, regions, protected, options, context)
            assign_scale_levels(canvas.levels, models.thick.spec.max_native_radius)
            passes = plan_passes(canvas, models)
        for model_index in sorted({index for item in passes for index, _ in item.tiles} or {0}):
            self._warn_about_calibration(models[model_index].spec, context)
        with context.enter_progress_span(0, _NETWORK_PROGRESS):
            TiledInference(canvas, self.models, models, intervals, options, context).run_passes(passes)
        if options.texture and any(index for item in passes for index, _ in item.tiles):
            with context.measure_stage("texture"):
                TextureTransfer(canvas, models.thick.spec, protected, original_box, options).texture_canvas(context)
        if original_box:
            add_distance_error(canvas, original_box)
        return FillResult(
            canvas, get_strata(canvas.release_levels()), regions, exact_indices, intervals, options.texture
        )

    def _inpaint_colors(
        self,
        image: DecodedImage,
        mask: Mask,
        options: Options,
        context: RequestContext,
        *,
        protected: Mask | None = None,
        original_box: Box | None = None,
    ) -> InferenceResult:
        fill = partial(self.fill, context=context, protected=protected, original_box=original_box)
        result, mask = fill_with_revisions(
            lambda mask, options: fill(image.pixels, mask, image.layout, options), image.pixels, mask, options, context
        )

        def compute_map(names: tuple[UncertaintyComponent, ...]) -> UncertaintyMap:
            half_widths = result.compute_uncertainty(names)
            return np.multiply(half_widths, mask, out=half_widths) if options.revert else half_widths

        with context.measure_stage("calibrate"):
            uncertainty = compute_map(tuple(UncertaintyComponent))
            maps: dict[str, UncertaintyMap] = {
                name: compute_map(names) for name, names in _MAP_COMPONENTS.items() if name in options.maps
            }
        with context.measure_stage("regions"):
            regions = compute_region_statistics(result, uncertainty, options.threshold)
        iterations = self._preview_iterations(image, mask, options, context) if "iterations" in options.maps else []
        return InferenceResult(mask, uncertainty, regions, maps, iterations)

    def _warn_about_calibration(self, spec: ModelSpec, context: RequestContext) -> None:
        entry = self.calibration.get_entry(spec)
        if not entry.image_count:
            context.add_warning(
                f"Model '{spec.name}' is not calibrated, so its uncertainty is a guess. Run `rigatino calibrate`."
            )
        elif entry.migrated:
            context.add_warning(
                f"The calibration of model '{spec.name}' was migrated from another model, so the interval's coverage "
                "is not guaranteed. Run `rigatino calibrate`."
            )

    def _preview_iterations(
        self, image: DecodedImage, mask: Mask, options: Options, context: RequestContext
    ) -> list[IterationPreview]:
        previews, image = [], replace(image, pixels=image.pixels.copy())
        for overrides in self.models.select_model(options).list_iteration_overrides(options):
            uncertainty = np.zeros(mask.shape, np.uint16)
            if mask.any():
                iteration_options = options.model_copy(update={"mode": "fast", "texture": 0, **overrides})
                uncertainty = self.fill(
                    image.pixels, mask, image.layout, iteration_options, context
                ).compute_uncertainty()
            srgb = image.to_srgb(PREVIEW_MAX_SIDE).copy()
            resized = cv2.resize(uncertainty, srgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            previews.append(IterationPreview(srgb, np.asarray(resized, np.uint16)))
        return previews


def compile_kernels() -> None:
    """Compiles the texture kernels or loads them from the cache, so that no request waits for that."""
    side = 2 * max(MIN_RADIUS.values())  # a thinner mask gets no texture transfer
    mask, rng = np.pad(np.ones((side, side), bool), 32), np.random.default_rng(0)
    for dtype in (np.uint8, np.uint16):
        canvas = Canvas(rng.integers(256, size=(*mask.shape, 3), dtype=dtype), mask, RGB)
        canvas.levels[mask] = WIDE
        transfer = TextureTransfer(canvas, ModelSpec("", "", ()), None, None, Options.parse({}))
        transfer.texture_canvas(RequestContext())
