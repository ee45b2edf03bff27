"""TIFF decoding. tifffile decodes ordinary samples, and libvips converts all others to 8 or 16 bits."""

import io
from dataclasses import replace

import numpy as np
import tifffile

from rigatino.context import RequestContext
from rigatino.errors import UnsupportedPictureError
from rigatino.imaging.codecs import libvips, tiff_stack
from rigatino.imaging.codecs.base import Header, ImageFile
from rigatino.imaging.codecs.tiff_writer import encode, encode_bands
from rigatino.imaging.image import CMYK, GRAY, RGB, DecodedImage, Metadata, SourceEncoding
from rigatino.imaging.metadata import exif, limits
from rigatino.imaging.metadata.cleaning import discard_if_corrupt
from rigatino.imaging.metadata.ifd import IfdReader

__all__ = ["decode", "encode", "encode_bands", "read_header"]

_LAYOUTS = {1: GRAY, 2: RGB, 5: CMYK}  # by PhotometricInterpretation
_LAB_PHOTOMETRICS, _RAW_PHOTOMETRICS = (8, 9, 10), (32803, 34892)
_UNSPECIFIED, _PREMULTIPLIED = 0, 1
_UNCOMPRESSED, _LZMA, _ZSTANDARD = 1, 34925, 50000
_GENERIC_COMPRESSIONS = (_UNCOMPRESSED, 5, 8, 32946, 32773, _LZMA, _ZSTANDARD)  # and LZW, Deflate, PackBits
_BLOCK_TAGS = {34675: "icc_profile", 700: "xmp", 33723: "iptc"}


def read_header(file: ImageFile) -> Header:
    with file.open() as stream, tifffile.TiffFile(stream) as tiff:
        page = tiff.pages.first
        _check_page(page, file)
        if stack := tiff_stack.find_stack(tiff, file.role):
            return Header(stack.width, stack.height, stack.band_count, stack.dtype.itemsize)
        return Header(page.imagewidth, page.imagelength)


def decode(file: ImageFile, context: RequestContext) -> DecodedImage:
    with file.open() as stream, tifffile.TiffFile(stream) as tiff:
        page, metadata = tiff.pages.first, Metadata()
        reader = IfdReader(stream)
        for entry in reader.read_entries(page.offset):
            if field_name := _BLOCK_TAGS.get(entry.code):
                limits.check_limit(f"tag {entry.code}", entry.byte_count)
                setattr(metadata, field_name, reader.read_value(entry))
        with discard_if_corrupt(metadata, "exif", context):
            metadata.exif = exif.serialize_tags(exif.select_portable_tags(exif.read_tags(stream)))
        if stack := tiff_stack.find_stack(tiff, file.role):
            image = tiff_stack.decode_stack(tiff, stack, reader, file.role)
        else:
            image = _decode_page(page, file, context)
    image.encoding.compressed = page.compression != _UNCOMPRESSED
    image.metadata = replace(metadata, page_tags=image.metadata.page_tags)
    return image


def _check_page(page: tifffile.TiffPage, file: ImageFile) -> None:
    """Raises UnsupportedPictureError if the page cannot be written back without loss."""
    problem = None
    if page.is_dng or page.photometric in _RAW_PHOTOMETRICS or file.read_bytes(10).endswith(b"CR"):
        problem = "a camera raw file. Develop it to a 16-bit TIFF first"
    elif page.photometric in _LAB_PHOTOMETRICS:
        problem = "in Lab color. Convert it to RGB, CMYK or gray"
    elif page.is_reduced and (page.parent.pages.is_multipage or page.subifds):
        problem = "a TIFF whose first page is a preview. Save only the full-size image"
    elif page.bitspersample in range(9, 16):
        problem = f"a TIFF with {page.bitspersample}-bit samples. Save it with 16 bits per channel"
    elif page.dtype not in (bool, np.uint8, np.uint16, np.float32):
        problem = (
            f"a TIFF with signed, 32-bit integer or 64-bit samples ({page.dtype}). "
            "Save it with unsigned 8 or 16-bit integers, or with 32-bit floats"
        )
    elif page.imagedepth > 1:
        problem = f"a volume of {page.imagedepth} slices. Send one slice at a time"
    if problem:
        raise UnsupportedPictureError(f"The {file.role} is {problem}.")
    tiff_stack.check_tile_size(page)


def _decode_page(page: tifffile.TiffPage, file: ImageFile, context: RequestContext) -> DecodedImage:
    layout, is_premultiplied = _LAYOUTS.get(page.photometric), page.extrasamples == (_PREMULTIPLIED,)
    if (
        layout
        and page.samplesperpixel - layout.color_count in (0, 1)
        and page.bitspersample in (8, 16)
        and page.compression in _GENERIC_COMPRESSIONS
        and not is_premultiplied
    ):
        if page.samplesperpixel > layout.color_count:
            layout = replace(layout, extra_channel="alpha")
        image = DecodedImage(tiff_stack.read_samples(page), layout, SourceEncoding("tiff"))
    else:
        if page.compression in (_LZMA, _ZSTANDARD) or (page.is_tiled and page.planarconfig == 2):
            file = ImageFile(_decompress_page(page), file.role)  # the libvips wheel cannot read these
        image = libvips.decode_image(
            libvips.open_image(file, "tiff", unlimited=True), SourceEncoding("tiff"), file.role
        )
    if page.extrasamples == (_UNSPECIFIED,):
        image.layout = replace(image.layout, extra_channel="unspecified")
    if is_premultiplied:
        context.add_warning("The TIFF's premultiplied alpha is returned as straight alpha, which looks the same.")
    return image


def _decompress_page(page: tifffile.TiffPage) -> bytes:
    """Return an uncompressed, interleaved TIFF with the same samples."""
    samples, stream = tiff_stack.read_samples(page), io.BytesIO()
    tifffile.imwrite(
        stream,
        samples if page.samplesperpixel > 1 else samples[..., 0],
        photometric=page.photometric,
        planarconfig="contig" if page.samplesperpixel > 1 else None,
        extrasamples=page.extrasamples or None,
        bitspersample=page.bitspersample,
        colormap=page.colormap,
    )
    return stream.getvalue()
