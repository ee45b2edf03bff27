"""The mask stage of a request: from its files and options to the pixels to fill."""

from dataclasses import dataclass

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Mask
from rigatino.imaging.image import DecodedImage
from rigatino.masks.decoding import decode_mask, find_erased_pixels
from rigatino.masks.generators import MaskGenerators
from rigatino.masks.margin import widen_mask
from rigatino.masks.shapes import draw_boxes, draw_polygons
from rigatino.masks.transforms import dilate_mask
from rigatino.schemas.options import Options

# SAM's outline runs along the middle of an object's edge, on a grid of 1/256 of the image.
_SELECTION_MARGIN_FRACTION = 1.5 / 256


@dataclass(frozen=True)
class ResolvedMask:
    mask: Mask  # may be empty; excludes `protected`
    from_transparency: bool  # the image's alpha channel was the mask, so the filled pixels become opaque
    protected: Mask | None = None
    defects: Mask | None = None  # the result of `detect=defects`


def resolve_mask(
    image: DecodedImage,
    mask_image: DecodedImage | None,
    options: Options,
    context: RequestContext,
    *,
    protect_image: DecodedImage | None = None,
    generators: MaskGenerators | None = None,
) -> ResolvedMask:
    """Return the union of the request's mask sources, without modifying the images.

    `generators` is required for selection and detection. Raises InvalidInputError if a source is unusable.
    """
    has_selection = bool(options.select_points or options.select_box)
    has_generated_mask = bool(has_selection or options.boxes or options.polygons or options.detect)
    from_transparency = mask_image is None and not has_generated_mask and not options.extend
    if from_transparency and not image.layout.has_alpha:
        raise InvalidInputError(
            "There is no mask, and the image has no transparency to use as one. "
            "Send mask, boxes, polygons, select_points, select_box, detect or extend."
        )
    protected = None
    if protect_image is not None:
        protected = decode_mask(protect_image, image, context, invert=False, field="protect")

    if mask_image is not None:
        mask = decode_mask(mask_image, image, context, invert=options.invert_mask)
    else:
        mask = find_erased_pixels(image) if from_transparency else np.zeros(image.shape, bool)
    draw_boxes(mask, options.boxes, context)
    draw_polygons(mask, options.polygons, context)
    is_inverted_here = mask_image is None and bool(options.invert_mask)
    if has_selection:
        assert generators is not None
        selection = generators.select_object(image, options, context)
        if options.grow_mask == "auto" and not is_inverted_here:
            selection = dilate_mask(selection, _SELECTION_MARGIN_FRACTION * max(image.shape))
        mask |= selection
    if is_inverted_here and (from_transparency or mask.any()):
        mask = ~mask

    if options.grow_mask == "auto":
        mask = _add_automatic_margin(mask, image, protected, context)
    detections = {}
    for kind in dict.fromkeys(options.detect):
        assert generators is not None
        detected = generators.detect(kind, image, options.detect_sensitivity, context)
        detections[kind] = _filter_detection(detected, kind, image, protected, context)
        mask |= detections[kind]
    if isinstance(options.grow_mask, int) and options.grow_mask:
        mask = dilate_mask(mask, options.grow_mask)
    if protected is not None:
        mask &= ~protected
    _check_context_remains(mask, options)
    return ResolvedMask(mask, from_transparency, protected, detections.get("defects"))


def _add_automatic_margin(mask: Mask, image: DecodedImage, protected: Mask | None, context: RequestContext) -> Mask:
    # Bands have no display range to measure contrast in, and a texture atlas has unrelated charts side by side.
    if image.layout.color_space == "multispectral" or image.surface is not None:
        return mask
    widened, margin = widen_mask(mask, image)
    if margin and (protected is None or (widened & ~mask & ~protected).any()):
        context.add_warning(
            f"The mask was widened by up to {margin} pixels where its boundary still held the removed object. "
            "Set grow_mask=0 to use it exactly."
        )
    return widened


def _filter_detection(
    detected: Mask, kind: str, image: DecodedImage, protected: Mask | None, context: RequestContext
) -> Mask:
    """Remove protected and invisible pixels, and warn if nothing remains."""
    if protected is not None:
        detected &= ~protected
    if image.layout.has_alpha:
        detected &= image.pixels[..., -1] > 0
    if not detected.any():
        context.add_warning(f"detect={kind} found nothing. A higher detect_sensitivity finds fainter marks.")
    return detected


def _check_context_remains(mask: Mask, options: Options) -> None:
    if not mask.all():
        return
    hint = "Mark a smaller region"
    if options.invert_mask:
        hint += ", or turn invert_mask off"
    elif not (options.boxes or options.polygons):
        hint += "; if black marks the region to fill, set invert_mask"
    if options.grow_mask not in ("auto", 0):
        hint += ", or lower grow_mask"
    raise InvalidInputError(f"The mask covers the whole image, so there is nothing to fill it from. {hint}.")
