"""Output format selection and encoding."""

from dataclasses import replace

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.imaging.codecs.base import EncodeParameters, get_codec, translate_errors
from rigatino.imaging.image import DecodedImage, Metadata
from rigatino.imaging.metadata import xmp
from rigatino.imaging.metadata.cleaning import BLOCK_NAMES
from rigatino.imaging.metadata.orientation import is_transposed
from rigatino.imaging.metadata.regions import remove_overlapping_regions
from rigatino.schemas.output_paths import OUTPUT_SUFFIXES, OutputFormat

_MAX_SIDES = {"png": 2**31, "tiff": 2**31, "webp": 16_383, "jpeg": 65_500}
_UNSUPPORTED_BLOCKS = {"webp": ("iptc", "comment"), "tiff": ("comment",)}
_MAX_JPEG_BLOCK_BYTES = 64_500
_SRGB_GAMMAS = range(45_000, 46_000)


def select_format(image: DecodedImage, requested: OutputFormat | None, *, opaque: bool) -> OutputFormat:
    """Return `requested`, by default the input's format. `opaque` means that the output has no transparency.

    Raises InvalidInputError if `requested` cannot store the image.
    """
    mesh_format = image.surface.format if image.surface else None
    if mesh_format and requested in (None, mesh_format):
        return mesh_format
    if requested is None:
        return _select_default_format(image, opaque)
    if requested not in _MAX_SIDES:
        raise InvalidInputError(f"format={requested} is for meshes of that format. Meshes are not converted.")
    if feature := _find_unsupported_feature(image, requested, opaque):
        usable = " or ".join(name for name in _MAX_SIDES if not _find_unsupported_feature(image, name, opaque))
        raise InvalidInputError(f"format={requested} cannot store this image's {feature}. Use {usable}.")
    return requested


def prepare_encoding(image: DecodedImage, output_format: OutputFormat, quality: int | None, mask: np.ndarray) -> None:
    """Start background work for `encode_image`, which can overlap with inference."""
    if output_format == "jpeg":
        from rigatino.imaging.codecs import jpeg

        if jpeg.can_keep_blocks(image, EncodeParameters(quality, mask)):
            jpeg.start_transcoding(image)


def encode_image(
    image: DecodedImage,
    output_format: OutputFormat,
    context: RequestContext,
    *,
    quality: int | None = None,
    keep_metadata: bool = True,
    model_version: str | None = None,
    modified: np.ndarray | None = None,
    release_pixels: bool = False,
) -> bytes:
    """Encode `image`, recording `model_version` in XMP.

    `modified` is (H, W) and nonzero where pixels changed since decoding. Other JPEG blocks are copied, and XMP
    regions that overlap it are removed. With `release_pixels`, the content of `image.pixels` is undefined afterwards.
    """
    mesh = image.surface if image.surface and output_format == image.surface.format else None
    if mesh:
        output_format = _select_default_format(image, opaque=False)
    parameters = EncodeParameters(quality, modified, release_pixels)
    metadata = replace(image.metadata)
    if metadata.had_gain_map:
        context.add_warning("The HDR gain map was removed, because it shows the masked content. The output is SDR.")
    if not keep_metadata:
        metadata = Metadata(metadata.icc_profile, metadata.dpi, png_color_chunks=metadata.png_color_chunks)
    if modified is not None:
        remove_overlapping_regions(metadata, image, modified, context)
    _drop_unsupported_metadata(metadata, output_format, context)
    if keep_metadata and model_version:
        metadata.xmp = xmp.add_provenance(metadata.xmp, model_version)
    _update_geometry(metadata, image, output_format, parameters)
    content = get_codec(output_format).encode(replace(image, metadata=metadata), parameters, context)
    if mesh is None:
        return content
    with translate_errors("image", mesh.format):  # this reads the mesh's other files for the first time
        return mesh.replace_texture(content)


def _select_default_format(image: DecodedImage, opaque: bool) -> OutputFormat:
    if image.encoding.format in OUTPUT_SUFFIXES:
        return image.encoding.format
    return "png" if image.layout.has_extra_channel or _find_unsupported_feature(image, "jpeg", opaque) else "jpeg"


def _find_unsupported_feature(image: DecodedImage, output_format: str, opaque: bool) -> str | None:
    layout = image.layout
    if layout.is_multispectral and output_format != "tiff":
        return f"{layout.color_count} bands of {image.pixels.dtype}"
    if image.pixels.dtype != np.uint8 and output_format in ("jpeg", "webp"):
        return "16 bits per channel"
    if layout.color_space == "cmyk" and output_format in ("png", "webp"):
        return "CMYK colors"
    if layout.color_space == "gray" and image.metadata.icc_profile and output_format == "webp":
        return "gray color profile"
    if layout.extra_channel == "unspecified" and output_format != "tiff":
        return "extra channel"
    if layout.has_alpha and not opaque and output_format == "jpeg":
        return "transparency"
    if max(image.shape) > _MAX_SIDES[output_format]:
        return f"size of {image.width}×{image.height}"
    return None


def _drop_unsupported_metadata(metadata: Metadata, output_format: str, context: RequestContext) -> None:
    """Remove the blocks that `output_format` cannot store, and name them in a warning."""
    dropped_names = []
    for field_name in ("exif", "xmp", "iptc", "comment"):
        block = getattr(metadata, field_name) or b""
        is_too_large = output_format == "jpeg" and len(block) > _MAX_JPEG_BLOCK_BYTES
        if is_too_large or (block and field_name in _UNSUPPORTED_BLOCKS.get(output_format, ())):
            setattr(metadata, field_name, None)
            dropped_names.append(BLOCK_NAMES[field_name])
    if output_format != "png" and metadata.png_text_chunks:
        dropped_names.append("PNG text")
    if output_format != "png" and not metadata.icc_profile and _has_non_srgb_chunks(metadata):
        dropped_names.append("gamma and color codes")
    if dropped_names:
        context.add_warning(
            f"{output_format.upper()} cannot store the input's {', '.join(dropped_names)}. "
            "Use the input's format to keep that metadata."
        )


def _update_geometry(metadata: Metadata, image: DecodedImage, output_format: str, parameters: EncodeParameters) -> None:
    """Make the resolution and EXIF describe the pixels as they will be stored."""
    shape, orientation = image.shape, 1
    if output_format == "jpeg" and image.encoding.reoriented:
        from rigatino.imaging.codecs.jpeg import can_keep_blocks

        orientation = image.encoding.orientation if can_keep_blocks(image, parameters) else 1
    if is_transposed(orientation):
        shape, metadata.dpi = shape[::-1], metadata.dpi and metadata.dpi[::-1]
    # WebP stores the resolution only in EXIF.
    if metadata.exif or orientation != 1 or (metadata.dpi and output_format == "webp"):
        from rigatino.imaging.metadata import exif  # imports Pillow

        metadata.exif = exif.update_geometry(metadata.exif, shape, metadata.dpi, orientation)


def _has_non_srgb_chunks(metadata: Metadata) -> bool:
    chunks = dict(metadata.png_color_chunks)
    return b"cICP" in chunks or (b"gAMA" in chunks and int.from_bytes(chunks[b"gAMA"]) not in _SRGB_GAMMAS)
