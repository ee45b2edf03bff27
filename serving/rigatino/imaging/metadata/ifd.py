"""Raw access to the image file directories (IFDs) of TIFF and EXIF, without decoding their values."""

import struct
from typing import BinaryIO, NamedTuple

_VALUE_SIZES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}  # other types: 1 byte


class Entry(NamedTuple):
    code: int
    data_type: int
    value_count: int
    value_offset: int

    @property
    def is_numeric(self) -> bool:
        return self.data_type in _VALUE_SIZES

    @property
    def byte_count(self) -> int:
        return self.value_count * _VALUE_SIZES.get(self.data_type, 1)


class IfdReader:
    def __init__(self, stream: BinaryIO) -> None:
        stream.seek(0)
        header = stream.read(16)
        self._stream = stream
        self.byte_order = "<" if header.startswith(b"II") else ">"
        self.is_bigtiff = b"+" in header[2:4]
        self._offset_format = "Q" if self.is_bigtiff else "I"
        self._offset_size = struct.calcsize(self._offset_format)
        (self.first_offset,) = struct.unpack_from(self.byte_order + self._offset_format, header, self._offset_size)

    def read_entries(self, offset: int) -> list[Entry]:
        """Return the entries of the IFD at `offset`, up to the end of the stream."""
        count_size = 8 if self.is_bigtiff else 2
        entry_format = struct.Struct(f"{self.byte_order}HH2{self._offset_format}")
        entry_count = min(self._read_integer(offset, count_size), 2**16)
        table = self._stream.read(entry_count * entry_format.size)
        entries = []
        for start in range(0, len(table) - entry_format.size + 1, entry_format.size):
            entry = Entry(*entry_format.unpack_from(table, start))
            if entry.byte_count <= self._offset_size:  # the value is stored in place of its offset
                entry = entry._replace(value_offset=offset + count_size + start + 4 + self._offset_size)
            entries.append(entry)
        return entries

    def read_value(self, entry: Entry) -> bytes:
        self._stream.seek(entry.value_offset)
        return self._stream.read(entry.byte_count)

    def read_pointer(self, entry: Entry) -> int:
        return self._read_integer(entry.value_offset, _VALUE_SIZES.get(entry.data_type, 1))

    def _read_integer(self, offset: int, size: int) -> int:
        self._stream.seek(offset)
        return int.from_bytes(self._stream.read(size), "little" if self.byte_order == "<" else "big")
