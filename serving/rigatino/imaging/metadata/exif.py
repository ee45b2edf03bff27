"""EXIF, without embedded images and without tags that do not apply to the output file."""

import io
from collections.abc import Collection
from typing import Any, BinaryIO

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from rigatino.imaging.metadata import limits
from rigatino.imaging.metadata.data_urls import remove_image_urls
from rigatino.imaging.metadata.ifd import IfdReader

JPEG_PREFIX = b"Exif\0\0"
RESOLUTION_TAGS = (Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit)

# In a TIFF, these share an IFD with the tags for pixel layout, layers and previews.
_DESCRIPTIVE_TAGS = {
    *(Tag.DocumentName, Tag.ImageDescription, Tag.Make, Tag.Model, Tag.PageName, Tag.Software, Tag.DateTime),
    *(Tag.Artist, Tag.HostComputer, Tag.Copyright, Tag.Rating, Tag.RatingPercent, Tag.ImageID),
    *(Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject),
    *(Tag.WhitePoint, Tag.PrimaryChromaticities, Tag.Orientation, *RESOLUTION_TAGS),
    *(33550, 33922, 34264, 34735, 34736, 34737),  # GeoTIFF
}
_NO_UNIT, _INCH, _CENTIMETER = 1, 2, 3


def parse_tags(block: bytes | None) -> Image.Exif:
    if not block:
        return Image.Exif()
    return read_tags(io.BytesIO(block.removeprefix(JPEG_PREFIX).removeprefix(JPEG_PREFIX)))  # some writers repeat it


def read_tags(stream: BinaryIO) -> Image.Exif:
    """Read the first IFD of a TIFF structure. Raises TooLargeError if its values exceed the limits."""
    reader = IfdReader(stream)
    _check_limits(reader, stream.seek(0, io.SEEK_END))
    tags = Image.Exif()
    tags.endian, tags.bigtiff = reader.byte_order, reader.is_bigtiff
    tags.load_from_fp(stream, reader.first_offset)
    return tags


def serialize_tags(tags: Image.Exif, offset: int = 8) -> bytes | None:
    return tags.tobytes(offset).removeprefix(JPEG_PREFIX) if tags else None


def get_dpi(tags: Image.Exif) -> tuple[float, float] | None:
    unit = tags.get(Tag.ResolutionUnit, _INCH)
    if Tag.XResolution not in tags or unit == _NO_UNIT:
        return None
    factor = 2.54 if unit == _CENTIMETER else 1
    return float(tags[Tag.XResolution]) * factor, float(tags.get(Tag.YResolution, tags[Tag.XResolution])) * factor


def select_portable_tags(tags: Image.Exif) -> Image.Exif:
    """Omit the thumbnail, image data URLs, and the MakerNote, which holds previews and absolute offsets."""
    selected = Image.Exif()
    selected.update({tag: _clean_value(tags[tag]) for tag in _DESCRIPTIVE_TAGS if tag in tags})
    if camera_tags := {
        tag: _clean_value(value) for tag, value in tags.get_ifd(IFD.Exif).items() if tag != Tag.MakerNote
    }:
        if IFD.Interop in camera_tags:
            camera_tags[IFD.Interop] = tags.get_ifd(IFD.Interop)
        selected[IFD.Exif] = camera_tags
    if gps_tags := tags.get_ifd(IFD.GPSInfo):
        selected[IFD.GPSInfo] = gps_tags
    return selected


def update_geometry(
    block: bytes | None, shape: tuple[int, int], dpi: tuple[float, float] | None, orientation: int
) -> bytes | None:
    """Make the tags describe stored pixels of this `shape`, `dpi` and `orientation`."""
    tags = select_portable_tags(parse_tags(block))
    for tag in RESOLUTION_TAGS:
        tags.pop(tag, None)
    if dpi:
        tags.update(zip(RESOLUTION_TAGS, (*dpi, _INCH), strict=True))
    if Tag.Orientation in tags or orientation != 1:
        tags[Tag.Orientation] = orientation
    if Tag.ExifImageWidth in tags.get(IFD.Exif, {}):
        tags[IFD.Exif] |= {Tag.ExifImageWidth: shape[1], Tag.ExifImageHeight: shape[0]}
    return serialize_tags(tags)


def remove_keywords(block: bytes, keywords: Collection[str]) -> bytes | None:
    tags = select_portable_tags(parse_tags(block))
    if not isinstance(value := tags.get(Tag.XPKeywords), bytes):
        return block
    remaining = [word for word in value.decode("utf-16le", "replace").rstrip("\0").split(";") if word not in keywords]
    tags[Tag.XPKeywords] = f"{';'.join(remaining)}\0".encode("utf-16le")
    return serialize_tags(tags)


def _clean_value(value: Any) -> Any:
    # Pillow decodes text as Latin-1 but encodes it as ASCII, which would replace the bytes of UTF-8 text with "?".
    if isinstance(value, str) and (not value.isascii() or "data:image" in value):
        value = value.encode("latin-1", "replace")
    return remove_image_urls(value) if isinstance(value, bytes) else value


def _check_limits(reader: IfdReader, stream_length: int) -> None:
    """Entries can share one value, so the decoded size is not bounded by the stream's length."""
    entries = reader.read_entries(reader.first_offset)
    decoded = [entry for entry in entries if entry.code in _DESCRIPTIVE_TAGS]
    pointers = {entry.code: entry for entry in entries}
    for code in (IFD.Exif, IFD.GPSInfo, IFD.Interop):
        if code in pointers:
            children = reader.read_entries(reader.read_pointer(pointers[code]))
            pointers |= {entry.code: entry for entry in children if entry.code == IFD.Interop}
            entries += children
            decoded += children
    # Pillow stops reading at the first value that ends beyond the stream.
    decoded = [entry for entry in decoded if entry.value_offset + entry.byte_count <= stream_length]
    read_bytes = sum(entry.byte_count for entry in entries if entry.value_offset + entry.byte_count <= stream_length)
    limits.check_limit("EXIF", max(read_bytes - stream_length, sum(entry.byte_count for entry in decoded)))
    number_count = len(entries) + sum(entry.value_count for entry in decoded if entry.is_numeric)
    limits.check_limit("EXIF", number_count, limits.MAX_EXIF_NUMBERS, "tags and numbers")
