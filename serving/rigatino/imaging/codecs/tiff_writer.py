"""TIFF encoding, one strip at a time."""

import io
import re
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import IFD

from rigatino.context import RequestContext
from rigatino.imaging.codecs.base import EncodeParameters
from rigatino.imaging.image import ChannelLayout, DecodedImage, Metadata, SourceEncoding, TiffTag
from rigatino.imaging.memory import release_rows
from rigatino.imaging.metadata import exif
from rigatino.imaging.metadata.ifd import IfdReader

_PHOTOMETRICS = {"gray": 1, "rgb": 2, "cmyk": 5}
_EXTRA_SAMPLES = {None: (), "unspecified": (0,), "alpha": (2,)}
_STRIP_BYTES = 2**20
_MAX_CLASSIC_BYTES = 3.7e9  # incompressible samples grow slightly
_DESCRIPTION_TAG, _ASCII, _UNDEFINED = 270, 2, 7
# tifffile accepts these pointers only by name.
_POINTER_NAMES: dict[int, str] = {IFD.Exif: "ExifTag", IFD.GPSInfo: "GPSTag"}


def encode(image: DecodedImage, parameters: EncodeParameters, context: RequestContext) -> bytes:
    """Write an uncompressed source uncompressed, and any other with Deflate. A stack keeps its arrangement."""
    storage, metadata, stream = image.encoding.tiff_storage, image.metadata, io.BytesIO()
    page_tags = [[_update_description(tag, image) for tag in tags] for tags in metadata.page_tags] or [[]]
    is_bigtiff = image.pixels.nbytes > _MAX_CLASSIC_BYTES
    with tifffile.TiffWriter(
        stream, bigtiff=is_bigtiff, byteorder=storage.byte_order, ome=False, shaped=False
    ) as writer:
        shared_tags = _write_metadata(stream, metadata, storage.byte_order, is_bigtiff)
        stored_codes = {tag[0] for tag in page_tags[0]}
        page_tags[0] += [tag for tag in shared_tags if tag[0] not in stored_codes]
        for samples, tags in _split_series(image, page_tags):
            writer.write(
                _iterate_strips(samples, image, parameters.release_pixels, context),
                extratags=[(_POINTER_NAMES.get(tag[0], tag[0]), *tag[1:], True) for tag in tags],
                **_get_layout_options(samples, image),
            )
    return stream.getvalue()


def encode_bands(values: np.ndarray) -> bytes:
    """Encode an (H, W, C) array as an interleaved TIFF without metadata."""
    image = DecodedImage(values, ChannelLayout("multispectral", values.shape[2]), SourceEncoding("tiff"))
    return encode(image, EncodeParameters(), RequestContext())


def _write_metadata(stream: io.BytesIO, metadata: Metadata, byte_order: str, is_bigtiff: bool) -> list[TiffTag]:
    """Write the EXIF IFDs after the file header, because tifffile cannot. Return the tags for the first page."""
    blocks = {34675: metadata.icc_profile, 700: metadata.xmp, 33723: metadata.iptc}
    tags = [(code, _UNDEFINED, len(block), block) for code, block in blocks.items() if block]
    exif_tags = exif.select_portable_tags(exif.parse_tags(metadata.exif))
    exif_tags.endian, exif_tags.bigtiff = byte_order, is_bigtiff
    header_length = 16 if is_bigtiff else 8
    if block := exif.serialize_tags(exif_tags, header_length):
        stream.write(block[header_length:])
        reader = IfdReader(io.BytesIO(block))
        tags += [
            (entry.code, entry.data_type, entry.value_count, reader.read_value(entry))
            for entry in reader.read_entries(header_length)
            if entry.code not in exif.RESOLUTION_TAGS
        ]
    return tags


def _update_description(tag: TiffTag, image: DecodedImage) -> TiffTag:
    """tifffile's and OME's descriptions repeat the image size, which changes with the canvas and the orientation."""
    if tag[0] != _DESCRIPTION_TAG or (image.encoding.shape == image.shape and not image.encoding.reoriented):
        return tag
    size = b"%d, %d" % image.shape
    if image.encoding.tiff_storage.arrangement in ("interleaved", "rows"):
        text = re.sub(rb'(?<="shape": \[)\d+, \d+', size, tag[3])
    else:
        text = re.sub(rb'("shape": \[(?:\d+, )??)\d+, \d+]', rb"\g<1>%b]" % size, tag[3])
    text = re.sub(rb'(?<= SizeX=")\d+', b"%d" % image.width, text)
    text = re.sub(rb'(?<= SizeY=")\d+', b"%d" % image.height, text)
    return tag[0], _ASCII, len(text), text


def _split_series(image: DecodedImage, page_tags: list[list[TiffTag]]) -> Iterator[tuple[np.ndarray, list[TiffTag]]]:
    """Yield (planes, rows, columns, interleaved) samples for each run of pages, with its first page's tags."""
    arrangement = image.encoding.tiff_storage.arrangement
    planes = np.moveaxis(image.pixels, 2, 0)[..., None]
    if arrangement == "rows" and image.metadata.page_tags:
        yield image.pixels[..., None], page_tags[0]
    elif arrangement in ("interleaved", "rows"):
        yield image.pixels[None], page_tags[0]
    elif arrangement == "planar" or all(set(tags) <= set(page_tags[0]) for tags in page_tags):
        yield planes, page_tags[0]  # ImageJ requires the pixels of its pages to be contiguous
    else:
        yield from zip(planes[:, None], page_tags, strict=True)


def _get_layout_options(samples: np.ndarray, image: DecodedImage) -> dict[str, Any]:
    layout, storage = image.layout, image.encoding.tiff_storage
    photometric, extra_samples = storage.photometric, storage.extra_samples
    if not layout.is_multispectral:
        photometric, extra_samples = _PHOTOMETRICS[layout.color_space], _EXTRA_SAMPLES[layout.extra_channel]
    plane_count, height, width, interleaved_count = samples.shape
    shape, planar_configuration = (plane_count, height, width), None
    if interleaved_count > 1:
        shape, planar_configuration = (height, width, interleaved_count), "contig"
    elif storage.arrangement == "planar" and plane_count > 1:
        planar_configuration = "separate"
    is_compressed = image.encoding.compressed
    return {
        "shape": shape,
        "dtype": samples.dtype,
        "photometric": photometric,
        "planarconfig": planar_configuration,
        "extrasamples": extra_samples or None,
        "rowsperstrip": _get_strip_height(samples),
        "compression": "zlib" if is_compressed else None,
        "predictor": is_compressed and samples.dtype.kind == "u",
        "resolution": image.metadata.dpi,
        "software": False,
        "metadata": None,
    }


def _get_strip_height(samples: np.ndarray) -> int:
    return max(1, _STRIP_BYTES // samples[0, 0].nbytes)


def _iterate_strips(
    samples: np.ndarray, image: DecodedImage, release: bool, context: RequestContext
) -> Iterator[bytes]:
    strip_height, is_compressed = _get_strip_height(samples), image.encoding.compressed
    stored_dtype = samples.dtype.newbyteorder(image.encoding.tiff_storage.byte_order)
    for plane in samples:
        for top in range(0, len(plane), strip_height):
            context.raise_if_stopped()
            strip = plane[top : top + strip_height]
            if is_compressed and strip.dtype.kind == "u":  # TIFF's horizontal predictor
                source, strip = strip, strip.copy()
                strip[:, 1:] -= source[:, :-1]
            data = strip.astype(stored_dtype, copy=False).tobytes()
            yield bytes(imagecodecs.isal_encode(data)) if is_compressed else data
            if release and plane.shape == image.pixels.shape:
                release_rows(image.pixels, top + strip_height)
