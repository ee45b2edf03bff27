"""AVIF, for decoding only. The pixels are returned upright."""

from rigatino.context import RequestContext
from rigatino.imaging.codecs import libvips
from rigatino.imaging.codecs.base import Header, ImageFile, check_single_frame
from rigatino.imaging.image import DecodedImage, SourceEncoding
from rigatino.imaging.metadata import heif_boxes


def read_header(file: ImageFile) -> Header:
    return libvips.read_header(file, "heif")


def decode(file: ImageFile, context: RequestContext) -> DecodedImage:
    header = libvips.open_image(file, "heif")
    is_sequence = file.read_bytes(12).endswith(b"ftypavis")
    check_single_frame(2 if is_sequence else libvips.get_field(header, "n-pages"), file.role, "avif")
    image = libvips.decode_image(header, SourceEncoding("avif", lossless=False), file.role)
    heif_boxes.read_properties(file.read_bytes(heif_boxes.SEARCH_LENGTH), image.metadata)
    return image
