"""Runs a request through its stages: decode, resolve mask, inference, render, encode."""

import logging
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from rigatino.context import ProgressCallback, RequestContext
from rigatino.errors import UnavailableError
from rigatino.geometry import Box, Mask
from rigatino.imaging.codecs.png import encode_pixels
from rigatino.imaging.encoder import encode_image, prepare_encoding
from rigatino.imaging.image import DecodedImage
from rigatino.imaging.sources import Source
from rigatino.masks.generators import MaskGenerators
from rigatino.models.registry import ModelRegistry
from rigatino.pipeline.accumulation import accumulate_uncertainty, add_defect_uncertainty
from rigatino.pipeline.engine import PREVIEW_MAX_SIDE, Engine, compile_kernels
from rigatino.pipeline.results import InferenceResult, IterationPreview
from rigatino.rendering.maps import encode_map, encode_mask
from rigatino.rendering.preview import Preview, render_image_preview, render_mask_preview
from rigatino.rendering.report import render_report
from rigatino.request import DecodedRequest, InpaintRequest, decode_inputs, decode_request
from rigatino.runtimes import create_runtime
from rigatino.runtimes.base import Runtime
from rigatino.runtimes.repository import Repository
from rigatino.schemas.options import Options, PreviewOptions
from rigatino.schemas.output_paths import BAND_UNCERTAINTY_MAP, MEDIA_TYPES
from rigatino.schemas.result import MaskResult, ModelInfo, ModelList, Region, Result, Variant
from rigatino.settings import Settings
from rigatino.uncertainty.calibration import load_calibration
from rigatino.uncertainty.variance import RunningVariance

_INFERENCE_PROGRESS = 0.9  # the rest is rendering and encoding

logger = logging.getLogger("rigatino")


class Inpainter:
    """Holds the models. It is thread-safe."""

    def __init__(self, settings: Settings | None = None, *, runtime: Runtime | None = None) -> None:
        """`runtime` replaces the one that `settings` selects."""
        self.settings = settings or Settings.load()
        repository = Repository.open(self.settings.model_repository)
        self.model_version = repository.version
        self.registry = ModelRegistry(repository, runtime or create_runtime(repository, self.settings))
        self.engine = Engine(self.registry, load_calibration(repository, self.settings.calibration))
        self._mask_generators = MaskGenerators(self.registry.runtime, repository)
        logger.info("Model %s runs on %s.", self.model_version, self.registry.runtime.description)

    def inpaint(
        self,
        image: Source,
        mask: Source | None = None,
        *,
        protect: Source | None = None,
        previous_uncertainty: Source | None = None,
        on_progress: ProgressCallback | None = None,
        **options: object,
    ) -> Result:
        """See `rigatino.inpaint`."""
        sources = {"image": image, "mask": mask, "protect": protect, "previous_uncertainty": previous_uncertainty}
        context = RequestContext(on_progress=on_progress)
        return self.run(InpaintRequest.open(sources, Options.parse(options), self.settings), context)

    def create_mask(
        self, image: Source, mask: Source | None = None, *, protect: Source | None = None, **options: object
    ) -> MaskResult:
        """See `rigatino.create_mask`."""
        sources = {"image": image, "mask": mask, "protect": protect}
        return self.generate_mask(InpaintRequest.open(sources, Options.parse(options), self.settings), RequestContext())

    def list_models(self) -> ModelList:
        calibration = self.engine.calibration
        return ModelList(
            models=[
                ModelInfo(name=spec.name, version=spec.version, calibrated=calibration.is_calibrated(spec))
                for spec in self.registry.list_specs()
            ]
        )

    def inpaint_array(
        self, pixels: np.ndarray, mask: Mask, options: Options, context: RequestContext | None = None
    ) -> tuple[np.ndarray, InferenceResult]:
        """Runs inference alone, on a copy of (H, W, C) `pixels`. True in `mask` marks exactly the pixels to fill."""
        image = DecodedImage.from_array(pixels.copy())
        return image.pixels, self._infer(image, mask, options, context or RequestContext())

    def run(self, request: InpaintRequest, context: RequestContext) -> Result:
        decoded = self.decode(request, context)
        del request  # frees the uploaded files, unless the caller keeps the request
        return self.complete(decoded, context)

    def decode(self, request: InpaintRequest, context: RequestContext) -> DecodedRequest:
        """The first half of `run`: decodes the files and resolves the mask."""
        if request.options.model != "auto":
            self.registry.get_model(request.options.model)  # rejects an unknown name before any work
        return decode_request(request, self._mask_generators, context)

    def complete(self, request: DecodedRequest, context: RequestContext) -> Result:
        """The second half of `run`: inference, rendering and encoding."""
        image, options = request.image, request.options
        if not request.unchanged_file:
            prepare_encoding(image, request.output_format, options.quality, request.resolved_mask.mask)
        variance = RunningVariance() if options.variants and "epistemic" in options.maps else None
        # All seeds share one pixel buffer. The primary seed is last, because its maps need every variant's variance.
        seeds, alternatives = options.variant_seeds[1:], []
        span = _INFERENCE_PROGRESS / (len(seeds) + 1)
        for index, seed in enumerate(seeds):
            with context.enter_progress_span(index * span, (index + 1) * span):
                alternatives.append(
                    self._encode(request, seed, self._infer_variant(request, seed, variance, context), context)
                )
        with context.enter_progress_span(len(seeds) * span, _INFERENCE_PROGRESS):
            inference = self._infer_variant(request, options.seed, variance, context)
        if variance and inference.regions:
            variance.widen_half_widths(inference.component_maps["epistemic"], inference.mask)
        maps: dict[str, bytes] = {name: encode_map(name, image, inference, options.threshold) for name in options.maps}
        if inference.band_uncertainty is not None:
            from rigatino.imaging.codecs.tiff import encode_bands

            maps[BAND_UNCERTAINTY_MAP] = encode_bands(inference.band_uncertainty)
        primary = self._encode(request, options.seed, inference, context, release_pixels=not request.snapshot)
        result = Result(
            **dict(primary),
            media_type=MEDIA_TYPES[request.output_format],
            width=image.width,
            height=image.height,
            maps=maps,
            variants=[primary, *alternatives] if options.variants else [],
            warnings=context.warnings,
            model_version=self.registry.get_version(options),
            timings_ms={stage: round(duration, 2) for stage, duration in context.timings_ms.items()},
        )
        if request.snapshot:
            result.report = render_report(request.snapshot, image, inference.uncertainty, options, result)
        context.report_progress(1)
        return result

    def generate_mask(self, request: InpaintRequest, context: RequestContext) -> MaskResult:
        """Runs the stages before inference, and encodes their mask."""
        image, resolved_mask = decode_inputs(request, self._mask_generators, context)
        content = encode_mask(resolved_mask.mask)
        return MaskResult(content=content, width=image.width, height=image.height, warnings=context.warnings)

    def preview(self, request: InpaintRequest, context: RequestContext) -> Preview:
        """Renders the resolved mask if the request has a mask file, and the image otherwise."""
        options = PreviewOptions.parse(request.options.model_dump(exclude_unset=True))
        if "mask" in request.files:
            _, resolved_mask = decode_inputs(request, self._mask_generators, context)
            return render_mask_preview(resolved_mask.mask, options.max_side)
        return render_image_preview(request.files["image"].decode(context), options)

    def check_ready(self) -> None:
        """Raises UnavailableError if Triton is unreachable, and SetupError if a graph cannot be loaded."""
        self.registry.check_ready()

    def warm_up(self) -> None:
        """Compiles the kernels and loads the graphs, so that no request waits for that."""
        compile_kernels()
        with suppress(UnavailableError):  # Triton may start later; `check_ready` reports it
            self.registry.warm_up()

    def _infer(
        self,
        image: DecodedImage,
        mask: Mask,
        options: Options,
        context: RequestContext,
        protected: Mask | None = None,
        original_box: Box | None = None,
    ) -> InferenceResult:
        if mask.any():
            return self.engine.inpaint(image, mask, options, context, protected=protected, original_box=original_box)
        if not options.detect:  # detection has its own warning
            hint = "White marks the pixels to fill" if protected is None else "Protected pixels are never filled"
            context.add_warning(f"The mask is empty, so the image is unchanged. {hint}.")
        zeros, aleatoric, epistemic = np.zeros((3, *mask.shape), np.uint16)
        iterations = []
        if "iterations" in options.maps:
            iterations = [IterationPreview(image.to_srgb(PREVIEW_MAX_SIDE), zeros)] * options.iterations
        return InferenceResult(mask, zeros, [], {"aleatoric": aleatoric, "epistemic": epistemic}, iterations)

    def _infer_variant(
        self, request: DecodedRequest, seed: int, variance: RunningVariance | None, context: RequestContext
    ) -> InferenceResult:
        image, options = request.image, request.options
        if seed != options.seed:
            options = options.model_copy(update={"seed": seed, "maps": ()})
        mask, protected = request.resolved_mask.mask, request.resolved_mask.protected
        inference = self._infer(image, mask, options, context, protected, request.original_box)
        if request.resolved_mask.defects is not None and inference.regions:
            inference = add_defect_uncertainty(inference, request.resolved_mask.defects, options.threshold)
        if request.previous_uncertainty is not None:
            accumulate_uncertainty(inference, request.previous_uncertainty)
        if request.resolved_mask.from_transparency:
            np.copyto(image.pixels[..., -1], image.max_value, where=inference.mask)
        if variance and inference.regions:
            variance.update(image, inference.mask)
        return inference

    def _encode(
        self,
        request: DecodedRequest,
        seed: int,
        inference: InferenceResult,
        context: RequestContext,
        release_pixels: bool = False,
    ) -> Variant:
        regions = [
            Region(
                box=region.box.to_ltrb(),
                pixels=region.pixel_count,
                uncertainty=region.uncertainty,
                style_consistency=region.style_consistency,
                needs_review=region.needs_review,
                review_score=region.review_score,
            )
            for region in inference.regions
        ]
        with context.measure_stage("encode"):
            uncertainty_file = encode_pixels(inference.uncertainty)
            image_file = request.unchanged_file or encode_image(
                request.image,
                request.output_format,
                context,
                quality=request.options.quality,
                keep_metadata=request.options.metadata == "keep",
                model_version=self.registry.get_version(request.options) if regions else None,
                modified=inference.mask,
                release_pixels=release_pixels,
            )
        return Variant(seed=seed, regions=regions, image=image_file, uncertainty=uncertainty_file)


@cache
def _get_default_inpainter() -> Inpainter:
    return Inpainter()


def inpaint(image: Source, mask: Source | None = None, **options: Any) -> Result:
    """Inpaints in this process. The first call loads the models.

    `image`, `mask`, `protect` and `previous_uncertainty` are paths, encoded bytes, NumPy arrays (RGB order) or PIL
    images. White marks the pixels to fill. `on_progress` is called, possibly from other threads, with a fraction from
    0 to 1. The other keywords are the fields of `Options`. Raises a `RigatinoError` for invalid input.
    """
    return _get_default_inpainter().inpaint(image, mask, **options)


def create_mask(image: Source, mask: Source | None = None, **options: Any) -> MaskResult:
    """Returns the mask that `inpaint` would fill with the same arguments."""
    return _get_default_inpainter().create_mask(image, mask, **options)
