"""Metadata normalization after decoding."""

from collections.abc import Iterator
from contextlib import contextmanager

from rigatino.context import RequestContext
from rigatino.errors import TooLargeError
from rigatino.imaging.image import DecodedImage, Metadata
from rigatino.imaging.metadata import limits, xmp
from rigatino.imaging.metadata.data_urls import remove_image_urls
from rigatino.imaging.metadata.orientation import apply_orientation

BLOCK_NAMES = {"icc_profile": "ICC profile", "exif": "EXIF", "xmp": "XMP", "iptc": "IPTC", "comment": "comment"}
_MAX_DPI = 1e7


def normalize_image(image: DecodedImage, context: RequestContext) -> None:
    """Make `image` upright and remove embedded images from its metadata, in place."""
    metadata = image.metadata
    for field_name, description in BLOCK_NAMES.items():
        limits.check_limit(description, len(getattr(metadata, field_name) or b""))
    if metadata.exif:
        with discard_if_corrupt(metadata, "exif", context):
            _apply_exif(image)
    if metadata.dpi and not all(0 < value < _MAX_DPI for value in metadata.dpi):
        metadata.dpi = None
    if metadata.xmp:
        metadata.had_gain_map |= xmp.declares_gain_map(metadata.xmp)
        with discard_if_corrupt(metadata, "xmp", context):
            metadata.xmp = xmp.clean_packet(metadata.xmp)
    if metadata.comment:
        metadata.comment = remove_image_urls(metadata.comment)
    image.encoding.shape = image.shape


@contextmanager
def discard_if_corrupt(metadata: Metadata, field_name: str, context: RequestContext) -> Iterator[None]:
    """On a parsing error, set the field `field_name` to None and add a warning."""
    try:
        yield
    except MemoryError, TooLargeError:
        raise
    except Exception:  # the parsers raise many exception types
        setattr(metadata, field_name, None)
        context.add_warning(f"The file's {BLOCK_NAMES[field_name]} metadata is corrupt, so it was omitted.")


def _apply_exif(image: DecodedImage) -> None:
    from rigatino.imaging.metadata import exif  # imports Pillow

    metadata, format_name = image.metadata, image.encoding.format
    tags = exif.parse_tags(metadata.exif)
    # Precedence: a PNG's pHYs chunk, then EXIF, then a JPEG's JFIF header.
    if format_name != "png" or not metadata.dpi:
        metadata.dpi = exif.get_dpi(tags) or metadata.dpi
    # The decoders of HEIC and AVIF apply the orientation, and texture coordinates refer to the stored pixels.
    if format_name not in ("heic", "avif") and image.surface is None:
        apply_orientation(image, tags.get(exif.Tag.Orientation))
    metadata.exif = exif.serialize_tags(exif.select_portable_tags(tags))
