"""The marker segments of a JPEG file."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from rigatino.imaging.metadata import limits

SOI, EOI = b"\xff\xd8", b"\xff\xd9"
DHT, SOS, DQT, DRI, COM = 0xC4, 0xDA, 0xDB, 0xDD, 0xFE
APP0, APP1, APP2, APP13, APP14 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE
FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {DHT, 0xC8, 0xCC}
MAX_SIDE = 65_500


class Segment(NamedTuple):
    marker: int
    data: bytes

    def pack(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.data) + 2) + self.data


class Component(NamedTuple):
    identifier: int
    x_factor: int
    y_factor: int
    table_index: int


class Frame(NamedTuple):
    marker: int
    precision: int
    height: int
    width: int
    components: list[Component]

    @property
    def is_progressive(self) -> bool:
        return self.marker & 3 == 2

    @property
    def is_lossless(self) -> bool:
        return self.marker & 3 == 3

    @property
    def unit_shape(self) -> tuple[int, int]:
        """The height and width of a minimum coded unit (MCU)."""
        return 8 * max(item.y_factor for item in self.components), 8 * max(item.x_factor for item in self.components)

    def pack(self) -> bytes:
        data = struct.pack(">BHHB", self.precision, self.height, self.width, len(self.components))
        for identifier, x_factor, y_factor, table_index in self.components:
            data += bytes([identifier, x_factor << 4 | y_factor, table_index])
        return Segment(self.marker, data).pack()


def read_segments(content: bytes) -> tuple[list[Segment], int]:
    """Return the segments up to and including the first scan header, and the offset of that scan's data."""
    segments, offset = list[Segment](), len(SOI)
    for _ in range(limits.MAX_BLOCK_COUNT):
        offset = content.index(b"\xff", offset) + 1  # decoders skip stray bytes between segments
        marker = content[offset]
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD8:  # padding, or a marker without data
            continue
        end = offset + 1 + max(2, int.from_bytes(content[offset + 1 : offset + 3]))
        segments.append(Segment(marker, content[offset + 3 : end]))
        offset = end
        if marker == SOS:
            return segments, offset
    raise limits.create_limit_error("metadata", limits.MAX_BLOCK_COUNT, "segments")


def read_frame(segments: list[Segment]) -> Frame:
    marker, data = next((segment for segment in segments if segment.marker in FRAME_MARKERS), (0, b""))
    if not data:
        raise ValueError("the frame header is missing")
    precision, height, width, component_count = struct.unpack_from(">BHHB", data)
    components = [
        Component(identifier, factors >> 4, factors & 15, table_index)
        for identifier, factors, table_index in struct.iter_unpack("BBB", data[6 : 6 + 3 * component_count])
    ]
    if component_count == 1:  # the sampling factors of a single component have no effect
        components = [components[0]._replace(x_factor=1, y_factor=1)]
    return Frame(marker, precision, height, width, components)


def iterate_payloads(segments: list[Segment], marker: int, prefix: bytes = b"") -> Iterator[bytes]:
    """Yield the data after `prefix` of the segments that have this `marker` and `prefix`."""
    return (data[len(prefix) :] for found, data in segments if found == marker and data.startswith(prefix))
