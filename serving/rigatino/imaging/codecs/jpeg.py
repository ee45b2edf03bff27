"""JPEG."""

import io
import re
import struct
from concurrent.futures import Future, ThreadPoolExecutor

import imagecodecs
import numpy as np
from PIL import Image

from rigatino.context import RequestContext
from rigatino.errors import UnsupportedPictureError
from rigatino.imaging.codecs import jpeg_splicing
from rigatino.imaging.codecs.base import DEFAULT_QUALITY, EncodeParameters, Header, ImageFile, translate_errors
from rigatino.imaging.codecs.jpeg_stream import (
    APP0,
    APP1,
    APP2,
    APP13,
    APP14,
    COM,
    SOI,
    SOS,
    Segment,
    iterate_payloads,
    read_frame,
    read_segments,
)
from rigatino.imaging.image import CMYK, GRAY, RGB, DecodedImage, Metadata, SourceEncoding
from rigatino.imaging.metadata import exif, iptc, limits, xmp
from rigatino.imaging.metadata.orientation import is_transposed, undo_orientation

_LAYOUTS = {1: GRAY, 3: RGB, 4: CMYK}
_SUBSAMPLING = {(8, 8): "4:4:4", (8, 16): "4:2:2", (16, 16): "4:2:0"}  # by the shape of a minimum coded unit
_PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
_SEGMENT_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")


def read_header(file: ImageFile) -> Header:
    frame = read_frame(read_segments(file.read_bytes())[0])
    if frame.precision != 8 or len(frame.components) not in _LAYOUTS:
        raise UnsupportedPictureError(
            f"The {file.role} is a JPEG with {len(frame.components)} channels of {frame.precision} bits. "
            "Save it as a PNG or a TIFF."
        )
    return Header(frame.width, frame.height)


def decode(file: ImageFile, context: RequestContext) -> DecodedImage:
    content = file.read_bytes()
    segments, scan_offset = read_segments(content)
    end_offset = _find_image_end(content, scan_offset)
    layout, metadata = _LAYOUTS[len(read_frame(segments).components)], _read_metadata(segments)
    metadata.had_gain_map |= xmp.declares_gain_map(content[end_offset:])
    content = content[:end_offset]
    pixels = np.atleast_3d(imagecodecs.jpeg8_decode(content, outcolorspace=layout.color_space.upper()))
    if layout == CMYK:
        np.invert(pixels, out=pixels)
    return DecodedImage(pixels, layout, SourceEncoding("jpeg", lossless=False, content=content), metadata)


def can_keep_blocks(image: DecodedImage, parameters: EncodeParameters) -> bool:
    """If this is true, `encode` keeps the stored orientation, because JPEG blocks cannot be rotated in general."""
    encoding = image.encoding
    if encoding.format != "jpeg" or not encoding.content or parameters.quality or parameters.modified is None:
        return False
    frame = read_frame(read_segments(encoding.content)[0])
    if encoding.shape == image.shape:
        return jpeg_splicing.can_splice(frame)
    return not encoding.reoriented and jpeg_splicing.can_splice(frame._replace(width=image.width), encoding.origin)


def start_transcoding(image: DecodedImage) -> Future[bytes]:
    """Start the part of `encode` that does not depend on the pixels, once for each image, if `can_keep_blocks`."""
    encoding = image.encoding
    if encoding.jpeg_blocks is None:
        assert encoding.content is not None
        stored_shape = image.shape[::-1] if is_transposed(encoding.orientation) else image.shape
        executor = ThreadPoolExecutor(1, "jpeg")
        encoding.jpeg_blocks = executor.submit(jpeg_splicing.transcode_source, encoding.content, stored_shape)
        executor.shutdown(wait=False)
    return encoding.jpeg_blocks


def encode(image: DecodedImage, parameters: EncodeParameters, context: RequestContext) -> bytes:
    source, orientation = image.encoding.content, image.encoding.orientation
    if source and parameters.modified is not None and can_keep_blocks(image, parameters):
        pixels, modified = (undo_orientation(array, orientation) for array in (image.pixels, parameters.modified))
        with translate_errors("image", "jpeg"):  # the decoder tolerates coefficients that cannot be written
            content = start_transcoding(image).result()
            content = jpeg_splicing.splice_blocks(content, pixels, modified, image.encoding.origin, context)
            if read_frame(read_segments(source)[0]).is_progressive:
                content = bytes(imagecodecs.jpeg_transcode(content, progressive=True, copy="none"))
    else:
        content = _encode_pixels(image, parameters.quality, context)
    return _insert_metadata(content, image.metadata)


def _find_image_end(content: bytes, offset: int) -> int:
    """Return the offset after the first image. libjpeg would decode the missing part of a truncated one as gray."""
    scan_count = 1
    for _ in range(limits.MAX_BLOCK_COUNT):
        match = _SEGMENT_MARKER.search(content, offset)
        if match is None:
            raise ValueError("the end-of-image marker is missing")
        offset, marker = match.end(), match[0][1]
        if marker == 0xD9:
            return offset
        scan_count += marker == SOS
        limits.check_limit("progressive encoding", scan_count, limits.MAX_JPEG_SCANS, "scans")
        offset += int.from_bytes(content[offset : offset + 2])
    raise limits.create_limit_error("metadata", limits.MAX_BLOCK_COUNT, "segments")


def _read_metadata(segments: list[Segment]) -> Metadata:
    def find_payload(marker: int, prefix: bytes = b"") -> bytes | None:
        return next(iterate_payloads(segments, marker, prefix), None)

    profile_parts = sorted(
        iterate_payloads(segments, APP2, b"ICC_PROFILE\0")
    )  # each starts with its index and the count
    metadata = Metadata(
        icc_profile=b"".join(part[2:] for part in profile_parts) or None,
        exif=find_payload(APP1, exif.JPEG_PREFIX),
        xmp=find_payload(APP1, xmp.JPEG_PREFIX),
        iptc=iptc.unpack_resource(b"".join(iterate_payloads(segments, APP13, _PHOTOSHOP_PREFIX))),
        comment=b"\n".join(iterate_payloads(segments, COM)) or None,
        had_gain_map=find_payload(APP2, b"urn:iso:std:iso:ts:21496") is not None,
    )
    if (jfif := find_payload(APP0, b"JFIF\0")) and len(jfif) >= 7:
        unit, x_density, y_density = struct.unpack_from(">BHH", jfif, 2)
        if factor := {1: 1, 2: 2.54}.get(unit):
            metadata.dpi = (x_density * factor, y_density * factor)
    return metadata


def _encode_pixels(image: DecodedImage, quality: int | None, context: RequestContext) -> bytes:
    """Encode every block. A JPEG source supplies the subsampling and, without `quality`, the quantization tables."""
    options: dict[str, object] = {"quality": quality or DEFAULT_QUALITY, "subsampling": "4:4:4"}
    if image.encoding.format == "jpeg" and image.encoding.content:
        frame = read_frame(read_segments(image.encoding.content)[0])
        if image.layout == RGB and frame.unit_shape not in _SUBSAMPLING:
            context.add_warning("The JPEG's chroma subsampling cannot be written, so the output uses 4:4:4.")
        elif image.layout == RGB and frame.components[1][1:3] == (1, 1):
            options["subsampling"] = _SUBSAMPLING[frame.unit_shape]
        if quality is None and not frame.is_lossless:
            from PIL.JpegImagePlugin import JpegImageFile

            source_tables = JpegImageFile(io.BytesIO(image.encoding.content)).quantization
            tables = np.array([source_tables[item.table_index] for item in frame.components]).reshape(-1, 8, 8)
            if is_transposed(image.encoding.orientation):
                tables = tables.swapaxes(1, 2)
            if len(tables) == 3 and np.array_equal(tables[1], tables[2]):
                tables = tables[:2]
            options = {"subsampling": options["subsampling"], "qtables": tables.reshape(-1, 64).tolist()}
    mode = {"gray": "L", "rgb": "RGB", "cmyk": "CMYK"}[image.layout.color_space]
    pixels = np.ascontiguousarray(image.pixels[..., : image.layout.color_count])
    stream = io.BytesIO()
    Image.frombuffer(mode, (image.width, image.height), pixels, "raw", mode, 0, 1).save(stream, "JPEG", **options)
    return stream.getvalue()


def _insert_metadata(content: bytes, metadata: Metadata) -> bytes:
    """Replace the JFIF segment of `content` with the segments that Pillow writes for `metadata`."""
    stream = io.BytesIO()
    Image.new("L", (1, 1)).save(
        stream,
        "JPEG",
        dpi=metadata.dpi if metadata.dpi and max(metadata.dpi) < 2**16 - 1 else (0, 0),
        icc_profile=metadata.icc_profile,
        exif=exif.JPEG_PREFIX + metadata.exif if metadata.exif else b"",
        xmp=metadata.xmp,
        comment=metadata.comment,
        extra=Segment(APP13, _PHOTOSHOP_PREFIX + iptc.pack_resource(metadata.iptc)).pack() if metadata.iptc else b"",
    )
    added = [segment for segment in read_segments(stream.getvalue())[0] if segment.marker >= APP0]
    segments, scan_offset = read_segments(content)
    if len(read_frame(segments).components) == 3 and any(segment.marker == APP14 for segment in segments):
        added = added[1:]  # the components are RGB, and a JFIF segment would declare them YCbCr
    kept = [segment for segment in segments if segment.marker != APP0]
    return b"".join([SOI, *(segment.pack() for segment in added + kept), memoryview(content)[scan_offset:]])
