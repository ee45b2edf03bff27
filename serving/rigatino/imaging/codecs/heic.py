"""HEIC, for decoding only; the libvips wheel has no HEVC decoder. The pixels are returned upright."""

import numpy as np
import pillow_heif

from rigatino.context import RequestContext
from rigatino.imaging.codecs.base import Header, ImageFile, check_single_frame
from rigatino.imaging.image import DecodedImage, Metadata, SourceEncoding
from rigatino.imaging.metadata import heif_boxes


def read_header(file: ImageFile) -> Header:
    return Header(*pillow_heif.open_heif(file.read_bytes()).size)


def decode(file: ImageFile, context: RequestContext) -> DecodedImage:
    heif = pillow_heif.open_heif(file.read_bytes(), convert_hdr_to_8bit=False)
    check_single_frame(len(heif), file.role, "heic")
    image = DecodedImage.from_array(np.array(heif))
    image.encoding = SourceEncoding("heic", lossless=False)
    image.metadata = Metadata(heif.info.get("icc_profile"), exif=heif.info.get("exif"), xmp=heif.info.get("xmp"))
    heif_boxes.read_properties(file.read_bytes(heif_boxes.SEARCH_LENGTH), image.metadata)
    return image
