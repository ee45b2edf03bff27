"""IPTC IIM records, and the Photoshop resource block that carries them in JPEG and PNG."""

import struct
from collections.abc import Collection

_RESOURCE_ID = 0x0404  # the other Photoshop resources include thumbnails
_KEYWORD_HEADER = b"\x1c\x02\x19"


def pack_resource(records: bytes) -> bytes:
    return b"8BIM" + struct.pack(">HHI", _RESOURCE_ID, 0, len(records)) + records + bytes(len(records) % 2)


def unpack_resource(block: bytes) -> bytes | None:
    """Return the IPTC records of a Photoshop resource block, which may also be bare records."""
    block = block.removeprefix(b"Photoshop 3.0\0")
    if block.startswith(b"\x1c"):
        return block
    offset = 0
    while block.startswith(b"8BIM", offset) and offset + 12 <= len(block):
        resource_id, name_length = struct.unpack_from(">HB", block, offset + 4)
        start = offset + 12 + name_length // 2 * 2
        length = int.from_bytes(block[start - 4 : start])
        if resource_id == _RESOURCE_ID:
            return block[start : start + length]
        offset = start + length + length % 2
    return None


def remove_keywords(records: bytes, keywords: Collection[str]) -> bytes:
    for keyword in keywords:
        for encoding in ("utf-8", "latin-1"):
            value = keyword.encode(encoding, "replace")[: 2**15]
            records = records.replace(_KEYWORD_HEADER + struct.pack(">H", len(value)) + value, b"")
    return records
