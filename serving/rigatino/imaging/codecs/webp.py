"""WebP."""

import io
import struct

from PIL import Image

from rigatino.context import RequestContext
from rigatino.imaging.codecs import libvips
from rigatino.imaging.codecs.base import DEFAULT_QUALITY, EncodeParameters, Header, ImageFile, check_single_frame
from rigatino.imaging.image import DecodedImage, SourceEncoding

_LOSSLESS_EFFORT = 20


def read_header(file: ImageFile) -> Header:
    return libvips.read_header(file, "webp")


def decode(file: ImageFile, context: RequestContext) -> DecodedImage:
    header = libvips.open_image(file, "webp")
    check_single_frame(libvips.get_field(header, "n-pages"), file.role, "webp")
    return libvips.decode_image(header, SourceEncoding("webp", lossless=_is_lossless(file.read_bytes())), file.role)


def encode(image: DecodedImage, parameters: EncodeParameters, context: RequestContext) -> bytes:
    quality = parameters.quality
    lossless = image.encoding.lossless and quality is None
    # A lossy WebP does not record its quality, so only 100 is certain not to be lower.
    lossy_quality = quality or (100 if image.encoding.format == "webp" else DEFAULT_QUALITY)
    stream = io.BytesIO()
    Image.fromarray(image.pixels[..., 0] if image.layout.channel_count == 1 else image.pixels).save(
        stream,
        "WEBP",
        lossless=lossless,
        quality=_LOSSLESS_EFFORT if lossless else lossy_quality,
        method=1,
        exact=True,
        icc_profile=image.metadata.icc_profile or b"",
        exif=image.metadata.exif or b"",
        xmp=image.metadata.xmp or b"",
    )
    return stream.getvalue()


def _is_lossless(content: bytes) -> bool:
    offset = 12
    while offset + 8 <= len(content):
        chunk_type, length = struct.unpack_from("<4sI", content, offset)
        if chunk_type in (b"VP8L", b"VP8 "):
            return chunk_type == b"VP8L"
        offset += 8 + length + length % 2
    return False
