"""PNG text chunks, including those that carry XMP and ImageMagick's hexadecimal "raw profiles"."""

import zlib

from rigatino.context import RequestContext
from rigatino.imaging.image import Metadata
from rigatino.imaging.metadata import iptc, limits, xmp
from rigatino.imaging.metadata.data_urls import remove_image_urls

_XMP_KEYWORD = b"XML:com.adobe.xmp"
_RAW_PROFILE_PREFIX = b"Raw profile type "


def read_text_chunks(chunks: list[tuple[bytes, memoryview]], metadata: Metadata, context: RequestContext) -> None:
    """Store (type, data) `chunks` in `metadata`, without embedded images. A standard chunk outranks a raw profile."""
    total_bytes = 0
    for chunk_type, view in chunks:
        data = bytes(view)
        keyword = data.partition(b"\0")[0]
        try:
            text_offset, is_compressed = _locate_text(chunk_type, data)
            text = limits.decompress_block("text", data[text_offset:]) if is_compressed else data[text_offset:]
            total_bytes += max(len(text), len(data))
            limits.check_limit("text", total_bytes)
            if keyword == _XMP_KEYWORD:
                metadata.xmp = text
            elif keyword.startswith(_RAW_PROFILE_PREFIX):
                _read_raw_profile(text, keyword.removeprefix(_RAW_PROFILE_PREFIX), metadata, context)
            else:
                if (cleaned := remove_image_urls(text)) != text:
                    data = data[:text_offset] + (zlib.compress(cleaned) if is_compressed else cleaned)
                metadata.png_text_chunks.append((chunk_type, data))
        except ValueError, zlib.error:
            context.add_warning("A text chunk of the PNG is corrupt, so it was omitted.")


def create_text_chunks(metadata: Metadata) -> list[tuple[bytes, bytes]]:
    chunks = []
    if metadata.xmp:
        chunks.append((b"iTXt", _XMP_KEYWORD + bytes(5) + metadata.xmp))
    if metadata.iptc:
        block = iptc.pack_resource(metadata.iptc)
        text = f"\niptc\n{len(block):8}\n{block.hex('\n', -36)}\n".encode()
        chunks.append((b"zTXt", _RAW_PROFILE_PREFIX + b"iptc\0\0" + zlib.compress(text)))
    if metadata.comment:
        chunks.append((b"tEXt", b"Comment\0" + metadata.comment.replace(b"\0", b"")))
    return chunks + metadata.png_text_chunks


def _locate_text(chunk_type: bytes, data: bytes) -> tuple[int, bool]:
    """Return the offset of the text in `data`, and whether it is compressed."""
    offset = data.index(b"\0") + 1
    if chunk_type == b"tEXt":
        return offset, False
    if chunk_type == b"zTXt":
        return offset + 1, True
    # The compression flag and method precede the language and the translated keyword.
    language_end = data.index(b"\0", offset + 2)
    return data.index(b"\0", language_end + 1) + 1, data[offset] == 1


def _read_raw_profile(text: bytes, profile_type: bytes, metadata: Metadata, context: RequestContext) -> None:
    """`text` is a line with the name, a line with the length, and hexadecimal digits."""
    _, _, length_and_digits = text.removeprefix(b"\n").partition(b"\n")
    _, digits = length_and_digits.split(maxsplit=1)
    block = bytes.fromhex(digits.rstrip(b"\0"))
    match profile_type.lower():
        case b"xmp" | b"app1" as name if name == b"xmp" or block.startswith(xmp.JPEG_PREFIX):
            metadata.xmp = metadata.xmp or block.removeprefix(xmp.JPEG_PREFIX)
        case b"exif" | b"app1":
            metadata.exif = metadata.exif or block
        case b"iptc" | b"8bim" | b"app13":
            metadata.iptc = metadata.iptc or iptc.unpack_resource(block)
        case b"icc" | b"icm":
            metadata.icc_profile = metadata.icc_profile or block
        case _:
            context.add_warning("The PNG has a raw profile of an unknown type, which was omitted.")
