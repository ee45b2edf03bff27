"""PNG. libpng sees only the pixel chunks, so that every metadata chunk is subject to the limits."""

import struct
import zlib
from collections.abc import Iterator

import imagecodecs
import numpy as np

from rigatino.context import RequestContext
from rigatino.imaging.codecs.base import EncodeParameters, Header, ImageFile, check_single_frame
from rigatino.imaging.image import DecodedImage, Metadata
from rigatino.imaging.metadata import limits, png_text
from rigatino.imaging.metadata.cleaning import discard_if_corrupt

_SIGNATURE_LENGTH = 8
_HEADER_END = _SIGNATURE_LENGTH + 12 + 13
_PIXEL_CHUNK_TYPES = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_MIN_MEAN_CHUNK_BYTES = 256
_METERS_PER_INCH = 0.0254


def read_header(file: ImageFile) -> Header:
    chunk_type, width, height = struct.unpack_from(">4sII", file.read_bytes(_HEADER_END), _SIGNATURE_LENGTH + 4)
    if chunk_type != b"IHDR":
        raise ValueError("the first chunk is not IHDR")
    return Header(width, height)


def decode(file: ImageFile, context: RequestContext) -> DecodedImage:
    content = file.read_bytes()
    pixel_chunks, metadata_chunks = [memoryview(content)[:_SIGNATURE_LENGTH]], []
    for chunk_type, chunk in _iterate_chunks(content):
        if chunk_type in _PIXEL_CHUNK_TYPES:
            pixel_chunks.append(chunk)
        else:
            metadata_chunks.append((chunk_type, chunk[8:-4]))
            limits.check_limit("metadata", len(metadata_chunks), limits.MAX_BLOCK_COUNT, "chunks")
    metadata = _read_metadata(metadata_chunks, file.role, context)
    if metadata_chunks:
        content = b"".join(pixel_chunks)
    image = DecodedImage.from_array(imagecodecs.png_decode(content))
    image.metadata = metadata
    return image


def encode(image: DecodedImage, parameters: EncodeParameters, context: RequestContext) -> bytes:
    metadata = image.metadata
    chunks = list(metadata.png_color_chunks)
    if metadata.icc_profile:
        chunks = [chunk for chunk in chunks if chunk[0] != b"sRGB"]
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc_profile)))
    if metadata.dpi:
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(dpi / _METERS_PER_INCH) for dpi in metadata.dpi), 1)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    packed_chunks = [
        struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", zlib.crc32(chunk_type + data))
        for chunk_type, data in chunks + png_text.create_text_chunks(metadata)
    ]
    content = encode_pixels(image.pixels)
    return b"".join([content[:_HEADER_END], *packed_chunks, memoryview(content)[_HEADER_END:]])


def encode_pixels(pixels: np.ndarray, compression: int = 1) -> bytes:
    """Encode (H, W) or (H, W, 1 to 4) uint8 or uint16 pixels without metadata, at zlib level `compression`."""
    options = imagecodecs.PNG
    content = imagecodecs.png_encode(
        np.ascontiguousarray(pixels), level=compression, strategy=options.STRATEGY.RLE, filter=options.FILTER.UP
    )
    return bytes(content)


def _iterate_chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type and its bytes, from the length to the checksum."""
    offset, view, chunk_type, chunk_count = _SIGNATURE_LENGTH, memoryview(content), b"", 0
    while offset + 12 <= len(content) and chunk_type != b"IEND":
        length, chunk_type = struct.unpack_from(">I4s", content, offset)
        yield chunk_type, view[offset : offset + length + 12]
        offset += length + 12
        chunk_count += 1
        if chunk_count > 4 * limits.MAX_BLOCK_COUNT + offset // _MIN_MEAN_CHUNK_BYTES:
            raise ValueError(f"{chunk_count:,} nearly empty chunks")


def _read_metadata(chunks: list[tuple[bytes, memoryview]], role: str, context: RequestContext) -> Metadata:
    metadata, text_chunks = Metadata(), []
    for chunk_type, data in chunks:
        if chunk_type == b"acTL":
            check_single_frame(int.from_bytes(data[:4]), role, "png")
        elif chunk_type in (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI"):
            metadata.png_color_chunks.append((chunk_type, bytes(data[:32])))
        elif chunk_type == b"pHYs" and len(data) == 9 and data[8] == 1:
            x_density, y_density = struct.unpack_from(">II", data)
            metadata.dpi = (x_density * _METERS_PER_INCH, y_density * _METERS_PER_INCH)
        elif chunk_type == b"eXIf":
            metadata.exif = bytes(data)
        elif chunk_type in (b"gmAP", b"gdAT"):
            metadata.had_gain_map = True
        elif chunk_type in (b"tEXt", b"zTXt", b"iTXt"):
            text_chunks.append((chunk_type, data))
    if profile_chunk := dict(chunks).get(b"iCCP"):
        with discard_if_corrupt(metadata, "icc_profile", context):
            metadata.icc_profile = limits.decompress_block("ICC profile", bytes(profile_chunk).split(b"\0", 1)[1][1:])
    png_text.read_text_chunks(text_chunks, metadata, context)
    return metadata
