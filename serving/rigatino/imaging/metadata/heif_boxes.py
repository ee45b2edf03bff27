"""The boxes of HEIC and AVIF files that their decoders do not report: color code points and gain maps."""

import re
import struct

from rigatino.imaging.image import Metadata, import_pyvips

SEARCH_LENGTH = 2**18
_SRGB_PRIMARIES, _P3_PRIMARIES = (1, 2), 12
_SDR_TRANSFER_FUNCTIONS = (1, 2, 6, 13)
# Apple's auxiliary image type, or the item type of ISO 21496-1.
_GAIN_MAP = re.compile(rb"aux:hdrgainmap|infe.{8,10}tmap", re.DOTALL)


def read_properties(header: bytes, metadata: Metadata) -> None:
    metadata.had_gain_map = _GAIN_MAP.search(header) is not None
    _read_color_codes(header, metadata)


def _read_color_codes(header: bytes, metadata: Metadata) -> None:
    """Store Display P3 as an ICC profile, and any other color space except sRGB as a PNG `cICP` chunk."""
    box = re.search(rb"colrnclx(.{4})", header, re.DOTALL)
    if metadata.icc_profile or box is None:
        return
    primaries, transfer_function = struct.unpack(">HH", box[1])
    if primaries == _P3_PRIMARIES and transfer_function in _SDR_TRANSFER_FUNCTIONS:
        black = import_pyvips().Image.black(1, 1, bands=3).copy(interpretation="srgb")
        metadata.icc_profile = black.icc_transform("p3", input_profile="srgb").get("icc-profile-data")
    elif primaries not in _SRGB_PRIMARIES or transfer_function not in _SDR_TRANSFER_FUNCTIONS:
        metadata.png_color_chunks.append((b"cICP", bytes([primaries % 256, transfer_function % 256, 0, 1])))
