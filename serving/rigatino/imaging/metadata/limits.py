"""Limits on metadata, which bound the time and memory that a small file can cost."""

import zlib

from rigatino.errors import TooLargeError

MAX_BLOCK_BYTES = 2**24  # of each block after decompression, and of all PNG text together
MAX_BLOCK_COUNT = 10_000  # JPEG segments, or PNG chunks other than pixel data
MAX_EXIF_NUMBERS = 20_000
MAX_XMP_NODES = 50_000
MAX_JPEG_SCANS = 256


def check_limit(description: str, value: int, limit: int = MAX_BLOCK_BYTES, unit: str = "bytes") -> None:
    if value > limit:
        raise create_limit_error(description, limit, unit)


def create_limit_error(description: str, limit: int, unit: str) -> TooLargeError:
    return TooLargeError(
        f"The file's {description} exceeds the limit of {limit:,} {unit}. Save the image again without it."
    )


def decompress_block(description: str, data: bytes) -> bytes:
    block = zlib.decompressobj().decompress(data, MAX_BLOCK_BYTES + 1)
    check_limit(description, len(block))
    return block
