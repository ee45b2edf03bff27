"""Pixel decoding through libvips, shared by the codecs."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rigatino.errors import UnsupportedPictureError
from rigatino.imaging.codecs.base import Header, ImageFile
from rigatino.imaging.image import CMYK, GRAY, RGB, DecodedImage, Metadata, SourceEncoding, import_pyvips, to_array

if TYPE_CHECKING:
    import pyvips

_LAYOUTS = {"b-w": GRAY, "grey16": GRAY, "srgb": RGB, "rgb16": RGB, "rgb": RGB, "cmyk": CMYK}


def open_image(file: ImageFile, loader_name: str, **options: object) -> pyvips.Image:
    """Read the header. An explicit `loader_name` keeps uploads away from the other loaders in libvips."""
    library = import_pyvips()
    if isinstance(file.source, bytes):
        source = library.Source.new_from_memory(file.source)
    else:
        with file.open() as stream:
            source = library.Source.new_from_descriptor(stream.fileno())
    return getattr(library.Image, f"{loader_name}load_source")(source, access="sequential", fail_on="error", **options)


def read_header(file: ImageFile, loader_name: str) -> Header:
    image = open_image(file, loader_name)
    return Header(image.width, image.height)


def get_field(image: pyvips.Image, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None


def decode_image(image: pyvips.Image, encoding: SourceEncoding, role: str) -> DecodedImage:
    if image.format not in ("uchar", "ushort"):
        sample_type = "floating-point" if image.format in ("float", "double") else "signed or 32-bit"
        raise UnsupportedPictureError(f"The {role} has {sample_type} samples. Save it with 8 or 16 bits per channel.")
    layout = _LAYOUTS.get(image.interpretation)
    if layout is None or image.bands - layout.color_count not in (0, 1):
        raise UnsupportedPictureError(
            f"The {role} has {image.bands} channels. Save it as gray, RGB or CMYK, with at most one alpha channel."
        )
    if image.bands > layout.color_count:
        layout = replace(layout, extra_channel="alpha")
    metadata = Metadata(
        icc_profile=get_field(image, "icc-profile-data"),
        exif=get_field(image, "exif-data"),
        xmp=get_field(image, "xmp-data"),
    )
    return DecodedImage(to_array(image), layout, encoding, metadata)
