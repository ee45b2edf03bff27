"""Conversion of a mask image, or of an image's transparency, to a boolean mask.

Every mask is a background with marks on it. This module decides what the background is: black, white, transparency,
one opaque color, or a copy of the image. `binarization` then finds the marks.
"""

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Box, Mask
from rigatino.imaging.image import DecodedImage
from rigatino.masks.binarization import binarize, find_mode, sample_grid
from rigatino.masks.components import ConnectedComponents
from rigatino.masks.transforms import resize_mask

_MAX_BRUSH_COLORS = 6
_COLOR_SAMPLE_COUNT = 20_000
_MIN_COPY_CORRELATION = 0.8


def decode_mask(
    mask_image: DecodedImage,
    image: DecodedImage,
    context: RequestContext,
    *,
    invert: bool | None = None,
    field: str = "mask",
) -> Mask:
    """Return the pixels that `mask_image` marks, at the size of `image`. `field` names the file in messages.

    `invert` is the `invert_mask` option. If it is None, a mask that looks inverted raises InvalidInputError.
    """
    sizes = f"The {field} file is {mask_image.width}×{mask_image.height} and the image is {image.width}×{image.height}"
    # A preview's sides are rounded to whole pixels, so the smaller size may be off by one.
    aspect_error = abs(mask_image.width * image.height - mask_image.height * image.width)
    if aspect_error > max(*image.shape, *mask_image.shape):
        raise InvalidInputError(f"{sizes}, which is another aspect ratio. Draw it on the upright image.")
    mask = _find_marks(mask_image, image, invert, context)
    if mask is None:
        raise InvalidInputError(
            f"The {field} file is not binary: it has the continuous tones of a photograph. Check that `image` and "
            f"`{field}` are not swapped, and send `{field}` as white marks on black."
        )
    if mask.shape != image.shape:
        context.add_warning(f"{sizes}, so it was scaled.")
        mask = resize_mask(mask, image.shape)
    return ~mask if invert else mask


def find_erased_pixels(image: DecodedImage, original: DecodedImage | None = None) -> Mask:
    """Return the transparent pixels with their whole soft edge, except those that are transparent in `original`."""
    alpha = image.pixels[..., -1]
    if original is not None and original.layout.has_alpha:
        reference = cv2.resize(original.pixels[..., -1], image.shape[::-1], interpolation=cv2.INTER_AREA)
        if original.shape != image.shape:  # another resampling filter may have moved the outline
            reference = cv2.erode(reference, np.ones((5, 5), np.uint8))
        if original.max_value != image.max_value:
            reference = (reference * np.float32(image.max_value / original.max_value)).astype(alpha.dtype)
        is_reduced = alpha < reference
        is_erased = is_reduced & (alpha <= reference // 2) & (reference > image.max_value // 2)
    else:
        sample = sample_grid(alpha)
        opaque_values = sample[sample > image.max_value // 2]
        is_erased = alpha <= image.max_value // 2
        is_reduced = alpha < (find_mode(opaque_values) if opaque_values.size else image.max_value)
    if not is_erased.any() or np.count_nonzero(is_reduced) == np.count_nonzero(is_erased):
        return is_erased
    components = ConnectedComponents(is_reduced)
    has_erased_pixel = np.zeros(len(components.boxes), bool)
    for indices, labels in components.iterate_pixels():
        has_erased_pixel[labels[is_erased[indices]]] = True
    for indices, labels in components.iterate_pixels():
        is_erased[indices] = has_erased_pixel[labels]
    return is_erased


def _find_marks(
    mask_image: DecodedImage, image: DecodedImage, invert: bool | None, context: RequestContext
) -> Mask | None:
    """Return the marks before any inversion, or None for a continuous-tone image."""
    alpha = mask_image.pixels[..., -1]
    if not mask_image.layout.has_extra_channel or alpha.min() > alpha.max() // 2:
        mask = _find_bright_marks(mask_image)
        return mask if invert is not None else _reject_inverted(mask)
    visible = alpha > alpha.max() // 2
    if not visible.any():
        return visible
    rows, columns = _sample_pixels(visible)
    samples = mask_image.pixels[rows, columns].astype(np.float32) * (255 / mask_image.max_value)
    colors, is_opaque = samples[:, :-1], np.median(samples[:, -1]) > 250
    visible_fraction = np.count_nonzero(visible) / visible.size
    is_exact = mask_image.encoding.lossless and samples[:, -1].min() > 254.5
    if _is_copy(mask_image, image, rows, columns) or not _has_few_colors(colors, is_exact, mask_image):
        return find_erased_pixels(mask_image, image)
    if is_opaque and visible_fraction > 0.5:
        if _has_opaque_marks(mask_image):
            mask = _find_bright_marks(mask_image, visible)
            return mask if invert is not None else _reject_inverted(mask)
        if invert is None:
            if colors.max() < 64 or _looks_inverted(visible):
                return find_erased_pixels(mask_image, image)
            raise InvalidInputError(
                f"The mask is {visible_fraction:.0%} opaque and otherwise transparent, so either part could be the "
                "region to fill. Set invert_mask=true to fill the transparent part, or false to fill the opaque part."
            )
    elif is_opaque and visible_fraction > 0.2 and invert is None:
        context.add_warning(
            "The mask is paint on a transparent background, so the paint was filled. "
            "To fill the transparent part, set invert_mask=true."
        )
    return binarize(np.ascontiguousarray(alpha), is_lossless=True)


def _find_bright_marks(mask_image: DecodedImage, visible: Mask | None = None) -> Mask | None:
    """Return the pixels that are brighter than the background. Pixels outside `visible` are background."""
    colors, max_value = mask_image.pixels[..., : mask_image.layout.color_count], mask_image.max_value
    if mask_image.layout.color_space not in ("gray", "rgb"):
        colors, max_value = mask_image.to_srgb(), 255
    sample = sample_grid(colors) if visible is None else colors[_sample_pixels(visible)]
    # On white, a colored mark is as bright as the background, and only its darkest channel differs.
    is_on_white = np.mean(_reduce_channels(np.minimum, sample) > 0.9 * max_value) > 0.5
    values = max_value - _reduce_channels(np.minimum, colors) if is_on_white else _reduce_channels(np.maximum, colors)
    if visible is not None:
        values = np.where(visible, values, values.min(where=visible, initial=max_value))
    marks = binarize(values, is_lossless=mask_image.encoding.lossless)
    if marks is None:
        return None
    if is_on_white or (not marks.any() and values.flat[0] > max_value // 2):
        return ~marks
    return marks


def _reduce_channels(operation: np.ufunc, colors: np.ndarray) -> np.ndarray:
    """Many times faster than a reduction over a short last axis."""
    values = colors[..., 0]
    for channel in range(1, colors.shape[-1]):
        values = operation(values, colors[..., channel])
    return values


def _has_opaque_marks(mask_image: DecodedImage) -> bool:
    """Whether the opaque pixels have more than one color."""
    tolerance = 0 if mask_image.encoding.lossless else mask_image.max_value // 8
    # Next to transparent pixels, colors are often premultiplied or blended.
    interior = cv2.erode((mask_image.pixels[..., -1] == mask_image.max_value).view(np.uint8), np.ones((3, 3), np.uint8))
    for channel in range(mask_image.layout.color_count):
        min_value, max_value, _, _ = cv2.minMaxLoc(np.ascontiguousarray(mask_image.pixels[..., channel]), interior)
        if max_value - min_value > tolerance:
            return True
    return False


def _sample_pixels(mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    stride = max(1, int((np.count_nonzero(mask) / _COLOR_SAMPLE_COUNT) ** 0.5))
    stride = stride if mask[::stride, ::stride].any() else 1
    rows, columns = np.nonzero(mask[::stride, ::stride])
    return rows * stride, columns * stride


def _has_few_colors(colors: np.ndarray, is_exact: bool, mask_image: DecodedImage) -> bool:
    """`colors` is (N, C), from 0 to 255."""
    # Lossy coding and a browser's premultiplied alpha both add noise to a flat color.
    bin_width = 1 if is_exact else 4 if mask_image.encoding.lossless else 16
    codes = (colors[:, :4] // bin_width).astype(np.int64) @ 256 ** np.arange(min(4, colors.shape[1]))
    counts = np.sort(np.unique(codes, return_counts=True)[1])
    return bool(counts[-_MAX_BRUSH_COLORS:].sum() >= 0.95 * counts.sum())


def _is_copy(mask_image: DecodedImage, image: DecodedImage, rows: np.ndarray, columns: np.ndarray) -> bool:
    """Whether the visible pixels of `mask_image` at `rows` and `columns` show `image`, at any size or bit depth."""
    image_rows = (2 * rows + 1) * image.height // (2 * mask_image.height)
    originals = image.pixels[image_rows, (2 * columns + 1) * image.width // (2 * mask_image.width)]
    original = originals[:, : image.layout.color_count].mean(1) / image.max_value
    copy = mask_image.pixels[rows, columns, :-1].mean(1) / mask_image.max_value
    if min(original.std(), copy.std()) > 0.01:
        return np.corrcoef(original, copy)[0, 1] > _MIN_COPY_CORRELATION
    if not image.layout.has_alpha or np.abs(original - copy).max() > 0.01:
        return False
    # A logo of one color: a copy keeps most of it, and a brush stroke covers little of it.
    image_alpha, mask_alpha = sample_grid(image.pixels[..., -1]), sample_grid(mask_image.pixels[..., -1])
    return mask_alpha.mean() / mask_image.max_value > 0.5 * image_alpha.mean() / image.max_value


def _reject_inverted(mask: Mask | None) -> Mask | None:
    if mask is not None and _looks_inverted(mask):
        raise InvalidInputError(
            f"The mask looks inverted: it marks {np.count_nonzero(mask) / mask.size:.0%} of the image. Set "
            "invert_mask=true if black marks the region to fill, or invert_mask=false to fill the white region."
        )
    return mask


def _looks_inverted(mask: Mask) -> bool:
    """Whether the masked region is a background: nearly everything, or a majority that surrounds the rest."""
    masked_count = np.count_nonzero(mask)
    if masked_count <= 0.6 * mask.size or masked_count == mask.size:
        return False
    unmasked_box = Box.from_mask(~mask)
    unmasked_count = mask.size - masked_count
    if unmasked_count == unmasked_box.height * unmasked_box.width >= 0.2 * mask.size:
        return False  # a frame around a rectangle, for outpainting
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return bool(masked_count > 0.85 * mask.size or border.mean() > 0.9)
