"""Replaces blocks of a JPEG and keeps the DCT coefficients of all others.

libjpeg-turbo does all entropy coding. With the standard Huffman tables, the intervals between restart markers are
independent byte strings, which can be exchanged between files. The transcoder puts a marker after each row of minimum
coded units (MCUs). To get one after each MCU, rows are relabeled as an image that is one MCU wide.
"""

import io
import re
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import batched, chain, cycle
from typing import Any, Self

import imagecodecs
import numpy as np
from PIL import Image

from rigatino.context import RequestContext
from rigatino.imaging.codecs import jpeg_stream
from rigatino.imaging.codecs.jpeg_stream import APP0, APP14, DHT, DQT, DRI, EOI, SOI, SOS, Frame, Segment

_RESTART_PATTERN = re.compile(rb"\xff[\xd0-\xd7]")
_RESTART_MARKERS = [bytes([0xFF, 0xD0 + index]) for index in range(8)]
_BLOCK_SIDE = 8
# Each MCU has at most 10 blocks, so a column of the blocks of this many fits a JPEG's height.
_MAX_BATCH_UNITS = 800
# Only the transcoder releases the GIL, so more threads would gain little.
_THREAD_COUNT = 2
_RGB_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32
).T


@dataclass(frozen=True)
class _Stream:
    """A sequential JPEG with one scan, split at its restart markers."""

    segments: list[Segment]
    frame: Frame
    intervals: list[bytes]

    @classmethod
    def parse(cls, content: bytes) -> Self:
        segments, scan_offset = jpeg_stream.read_segments(content)
        return cls(segments, jpeg_stream.read_frame(segments), _RESTART_PATTERN.split(content[scan_offset : -len(EOI)]))

    @classmethod
    def transcode(cls, content: bytes, **options: Any) -> Self:
        """Return the same coefficients with one interval per row of MCUs."""
        return cls.parse(_transcode(content, **options))

    def pack_header(self, frame: Frame) -> bytes:
        tables = (segment.pack() for segment in self.segments if segment.marker in (APP0, APP14, DQT, DHT))
        return SOI + b"".join(tables) + frame.pack()

    def pack(self, intervals: list[bytes], height: int, width: int, units_per_interval: int) -> bytes:
        parts = [self.pack_header(self.frame._replace(height=height, width=width))]
        parts += [Segment(DRI, struct.pack(">H", units_per_interval)).pack(), self.segments[-1].pack()]
        return b"".join([*parts, _join_intervals(intervals), EOI])

    def pack_column(self, intervals: list[bytes], unit_count: int) -> bytes:
        unit_height, unit_width = self.frame.unit_shape
        return self.pack(intervals, unit_count * unit_height, unit_width, unit_count // len(intervals))


def can_splice(frame: Frame, origin: tuple[int, int] = (0, 0)) -> bool:
    """`origin` is the row and column of the source on the output canvas, and must lie on the grid of MCUs."""
    unit_height, unit_width = frame.unit_shape
    if frame.is_lossless or origin[0] % unit_height or origin[1] % unit_width:
        return False
    if any(unit_height % (8 * item.y_factor) or unit_width % (8 * item.x_factor) for item in frame.components):
        return False
    return -(-frame.width // unit_width) * unit_height <= jpeg_stream.MAX_SIDE


def transcode_source(content: bytes, shape: tuple[int, ...]) -> bytes:
    """Return the input of `splice_blocks` for an output of `shape`, in the stored orientation."""
    # The margins are added at the bottom and the right, and then rotated into position.
    return _transcode(content, crop=(0, 0, *shape))


def splice_blocks(
    content: bytes, pixels: np.ndarray, modified: np.ndarray, origin: tuple[int, int], context: RequestContext
) -> bytes:
    """Return `content`, from `transcode_source`, with each block that has a `modified` pixel encoded from `pixels`.

    `pixels` is (H, W, C) uint8 and `modified` is (H, W), both in the stored orientation. On an extended canvas,
    the source starts at `origin` and the margins must be marked as modified.
    """
    source = _Stream.parse(content)
    frame = source.frame
    unit_height, unit_width = frame.unit_shape
    column_count = -(-frame.width // unit_width)
    encoder, intervals = _UnitEncoder(source), _rotate(source.intervals, origin[0] // unit_height)
    modified_units = _find_modified_units(modified, frame)

    def splice_rows(rows: tuple[int, ...]) -> None:
        context.raise_if_stopped()
        column = source.pack_column([intervals[row] for row in rows], len(rows) * column_count)
        # Rotating across rows is harmless, because only margins wrap around.
        units = _rotate(_Stream.transcode(column).intervals, origin[1] // unit_width)
        indices = np.flatnonzero([modified_units[row] for row in rows])
        for batch in np.array_split(indices, -(-len(indices) // _MAX_BATCH_UNITS)):
            row_indices, column_indices = np.array(rows)[batch // column_count], batch % column_count
            unit_pixels, masks = (
                _gather_units(array, row_indices, column_indices, frame) for array in (pixels, modified)
            )
            encoded = encoder.encode([units[index] for index in batch], unit_pixels, masks)
            for index, unit in zip(batch.tolist(), encoded, strict=True):
                units[index] = unit
        strip = _Stream.transcode(source.pack(units, len(rows) * unit_height, column_count * unit_width, 1))
        for row, interval in zip(rows, strip.intervals, strict=True):
            intervals[row] = interval

    rows_per_batch = jpeg_stream.MAX_SIDE // (column_count * unit_height)
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        list(executor.map(splice_rows, batched(modified_units, rows_per_batch, strict=False)))
    return source.pack(intervals, frame.height, frame.width, column_count)


class _UnitEncoder:
    """Encodes MCUs with the color space, sampling factors and quantization tables of `source`.

    Each component is encoded as a gray image. Those scans form one JPEG, which the transcoder interleaves.
    """

    def __init__(self, source: _Stream) -> None:
        self._source = source
        header = source.pack_column([b""], 1)
        self._color_space = imagecodecs.jpeg_info(header)["colorspace"].upper()
        self._tables = Image.open(io.BytesIO(header), formats=["JPEG"]).quantization  # type: ignore[attr-defined]

    def encode(self, original_units: list[bytes], pixels: np.ndarray, masks: np.ndarray) -> list[bytes]:
        """Return N intervals from (N, unit height, unit width, C) `pixels`, modified where `masks` is true."""
        frame, unit_count = self._source.frame, len(pixels)
        unit_height, unit_width = frame.unit_shape
        samples = self._convert_colors(pixels).reshape(unit_count * unit_height, unit_width, -1)
        scans = []
        for index, component in enumerate(frame.components):
            x_step, y_step = unit_width // 8 // component.x_factor, unit_height // 8 // component.y_factor
            plane = samples[..., index].reshape(-1, y_step, unit_width // x_step, x_step).mean(axis=(1, 3))
            gray = self._encode_plane(plane, component.table_index)
            if index == 0 and self._color_space == "YCBCR" and x_step == y_step == 1 and unit_height * unit_width > 64:
                gray = self._restore_luma_blocks(gray, original_units, masks)
            scans += [segment.pack() for segment in gray.segments if segment.marker in (DHT, DRI)]
            scans.append(Segment(SOS, bytes([1, component.identifier, 0, 0, 63, 0])).pack())
            scans.append(_join_intervals(gray.intervals))
        header = self._source.pack_header(frame._replace(height=len(samples), width=unit_width))
        return _Stream.transcode(b"".join([header, *scans, EOI])).intervals

    def _convert_colors(self, pixels: np.ndarray) -> np.ndarray:
        samples = pixels.astype(np.float32)
        if self._color_space in ("YCBCR", "YCCK"):
            samples[..., :3] = samples[..., :3] @ _RGB_TO_YCBCR + np.array([0, 128, 128], np.float32)
        # CMYK is stored inverted. YCCK inverts C, M and Y once more before the conversion.
        if self._color_space == "CMYK":
            samples = 255 - samples
        elif self._color_space == "YCCK":
            samples[..., 3] = 255 - samples[..., 3]
        return samples

    def _encode_plane(self, plane: np.ndarray, table_index: int) -> _Stream:
        """Return a gray JPEG with one interval per block."""
        stream = io.BytesIO()
        image = Image.fromarray(plane.clip(0, 255).round().astype(np.uint8))
        image.save(stream, "JPEG", qtables=[self._tables[table_index]], restart_marker_blocks=1)
        return _Stream.parse(stream.getvalue())

    def _restore_luma_blocks(self, luma: _Stream, original_units: list[bytes], masks: np.ndarray) -> _Stream:
        """With chroma subsampling an MCU has several luma blocks, of which some can be unmodified."""
        original = _Stream.transcode(self._source.pack_column(original_units, len(original_units)), grayscale=True)
        blocks = _Stream.transcode(original.pack_column(original.intervals, len(luma.intervals))).intervals
        is_modified = masks.reshape(-1, _BLOCK_SIDE, masks.shape[2] // _BLOCK_SIDE, _BLOCK_SIDE).any(axis=(1, 3))
        for index in np.flatnonzero(is_modified):
            blocks[index] = luma.intervals[index]
        return replace(luma, intervals=blocks)


def _transcode(content: bytes, **options: Any) -> bytes:
    return bytes(imagecodecs.jpeg_transcode(content, restart=1, optimize=False, copy="none", **options))


def _find_modified_units(modified: np.ndarray, frame: Frame) -> dict[int, np.ndarray]:
    """Map each row of MCUs that has a modified pixel to one boolean per MCU."""
    unit_height, unit_width = frame.unit_shape
    rows = (modified[top : top + unit_height].any(axis=0) for top in range(0, frame.height, unit_height))
    starts = np.arange(0, frame.width, unit_width)
    return {index: np.logical_or.reduceat(row, starts) for index, row in enumerate(rows) if row.any()}


def _gather_units(array: np.ndarray, row_indices: np.ndarray, column_indices: np.ndarray, frame: Frame) -> np.ndarray:
    """Return (N, unit height, unit width, ...) values, repeating the image's edges as an encoder does."""
    unit_height, unit_width = frame.unit_shape
    rows = np.minimum(row_indices[:, None] * unit_height + np.arange(unit_height), frame.height - 1)
    columns = np.minimum(column_indices[:, None] * unit_width + np.arange(unit_width), frame.width - 1)
    return array[rows[:, :, None], columns[:, None, :]]


def _rotate(intervals: list[bytes], count: int) -> list[bytes]:
    return intervals[-count:] + intervals[:-count]


def _join_intervals(intervals: list[bytes]) -> bytes:
    return b"".join(list(chain.from_iterable(zip(intervals, cycle(_RESTART_MARKERS))))[:-1])
