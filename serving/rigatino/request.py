"""A request before and after decoding."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError, TooLargeError
from rigatino.geometry import Box, Mask, UncertaintyMap
from rigatino.imaging.encoder import select_format
from rigatino.imaging.image import DecodedImage, extend_canvas
from rigatino.imaging.sources import OpenedImage, Source, open_source
from rigatino.masks.generators import MaskGenerators
from rigatino.masks.resolution import ResolvedMask, resolve_mask
from rigatino.rendering.report import InputSnapshot, capture_inputs
from rigatino.schemas.options import Options
from rigatino.schemas.output_paths import OutputFormat
from rigatino.settings import Settings


@dataclass(frozen=True)
class InpaintRequest:
    """Files whose headers have been validated but whose pixels are not decoded. It can be run repeatedly."""

    files: Mapping[str, OpenedImage]
    options: Options

    @classmethod
    def open(cls, sources: Mapping[str, Source | None], options: Options, settings: Settings) -> InpaintRequest:
        """`sources` is keyed by the names in FILE_FIELDS. Raises TooLargeError if a limit of `settings` is exceeded."""
        files = {
            name: open_source(
                source,
                name,
                max_bytes=settings.max_bytes,
                max_pixels=settings.max_pixels,
                texture_index=options.mesh_texture,
            )
            for name, source in sources.items()
            if source is not None
        }
        request = cls(files, options)
        if request.pixel_count > settings.max_pixels:
            causes = " and ".join(name for name in ("variants", "extend") if getattr(options, name))
            raise TooLargeError(
                f"With {causes}, the output totals {request.pixel_count:,} pixels, and the limit is "
                f"{settings.max_pixels:,}. Lower {causes}, or raise RIGATINO_MAX_PIXELS."
            )
        return request

    @property
    def pixel_count(self) -> int:
        """An upper bound, because a header's size may precede the EXIF rotation. It includes the weight of bands."""
        return max(
            self.options.count_output_pixels(*size) * file.pixel_count // max(1, file.width * file.height)
            for file in self.files.values()
            for size in permutations((file.width, file.height))
        )


@dataclass(frozen=True)
class DecodedRequest:
    """The input of inference, which overwrites the masked pixels of `image`. It holds no reference to the uploads."""

    image: DecodedImage
    resolved_mask: ResolvedMask
    original_box: Box | None  # the input's position on a canvas that `extend` enlarged
    previous_uncertainty: UncertaintyMap | None
    options: Options
    output_format: OutputFormat
    unchanged_file: bytes | None  # the input file, if it is also the output
    snapshot: InputSnapshot | None  # if a report was requested


def decode_inputs(
    request: InpaintRequest, generators: MaskGenerators, context: RequestContext
) -> tuple[DecodedImage, ResolvedMask]:
    """Returns the image and its mask, both with the border of `extend`."""
    with context.measure_stage("decode"):
        image = request.files["image"].decode(context)
        masks = {name: file.decode(context) for name, file in request.files.items() if name in ("mask", "protect")}
    with context.measure_stage("mask"):
        resolved_mask = resolve_mask(
            image,
            masks.get("mask"),
            request.options,
            context,
            protect_image=masks.get("protect"),
            generators=generators,
        )
    if margins := request.options.extend:
        image = extend_canvas(image, *margins)
        protected, defects = (
            None if mask is None else _pad_array(mask, margins)
            for mask in (resolved_mask.protected, resolved_mask.defects)
        )
        mask = _pad_array(resolved_mask.mask, margins, True)
        resolved_mask = replace(resolved_mask, mask=mask, protected=protected, defects=defects)
    return image, resolved_mask


def decode_request(request: InpaintRequest, generators: MaskGenerators, context: RequestContext) -> DecodedRequest:
    options = request.options
    image, resolved_mask = decode_inputs(request, generators, context)
    left, top, right, bottom = margins = options.extend or (0, 0, 0, 0)
    original_box = Box(top, left, image.height - bottom, image.width - right)
    previous_uncertainty = None
    if file := request.files.get("previous_uncertainty"):
        previous_uncertainty = _pad_array(_check_uncertainty(file.decode(context), original_box), margins)
    mask = resolved_mask.mask
    opaque = not image.layout.has_extra_channel or (_is_opaque_outside(image, mask) and not options.revert)
    output_format = select_format(image, options.format, opaque=opaque)
    unchanged_file = snapshot = None
    if not mask.any() and _can_return_input(image, output_format, options):
        unchanged_file = request.files["image"].read_bytes()
    if options.report:
        snapshot = capture_inputs({name: file.read_bytes() for name, file in request.files.items()}, image, mask)
    return DecodedRequest(
        image,
        resolved_mask,
        original_box if any(margins) else None,
        previous_uncertainty,
        options,
        output_format,
        unchanged_file,
        snapshot,
    )


def _check_uncertainty(uncertainty: DecodedImage, image_box: Box) -> UncertaintyMap:
    hint = "Send the unmodified uncertainty file of this image."
    if uncertainty.pixels.dtype != np.uint16 or uncertainty.layout.channel_count != 1:
        raise InvalidInputError(f"previous_uncertainty must be a 16-bit grayscale image. {hint}")
    if uncertainty.shape != (image_box.height, image_box.width):
        raise InvalidInputError(
            f"previous_uncertainty is {uncertainty.width}×{uncertainty.height}, "
            f"but the image is {image_box.width}×{image_box.height}. {hint}"
        )
    return uncertainty.pixels[..., 0]


def _pad_array(array: np.ndarray, margins: tuple[int, int, int, int], value: int = 0) -> np.ndarray:
    left, top, right, bottom = margins
    return np.pad(array, ((top, bottom), (left, right)), constant_values=value) if any(margins) else array


def _is_opaque_outside(image: DecodedImage, mask: Mask) -> bool:
    return bool(image.pixels[..., -1].min(where=~mask, initial=image.max_value) == image.max_value)


def _can_return_input(image: DecodedImage, output_format: OutputFormat, options: Options) -> bool:
    """Re-encoding would change the pixels of a lossy file."""
    same_encoding = output_format == image.encoding.format and options.metadata == "keep" and options.quality is None
    return same_encoding and image.surface is None and not image.encoding.lossless and not image.encoding.reoriented
