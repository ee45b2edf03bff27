"""Format detection, size limits and decoding, for images and masks."""

import math
import re
from pathlib import Path

from rigatino.context import RequestContext
from rigatino.errors import TooLargeError, UnsupportedPictureError
from rigatino.imaging.codecs.base import Header, ImageFile, get_codec, open_mesh, translate_errors
from rigatino.imaging.image import DecodedImage
from rigatino.imaging.metadata.cleaning import normalize_image
from rigatino.schemas.output_paths import INPUT_FORMAT_NAMES

_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "webp": rb"RIFF....WEBP",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "avif": rb"....ftyp(....){0,8}avi[fs]",
    "heic": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
}
_MESH_SIGNATURES = {"glb": rb"glTF", "obj": rb"PK\x03\x04"}
_HEADER_LENGTH = 1024
_MAX_COLOR_PIXEL_BYTES = 8  # 16-bit RGBA


class EncodedImage:
    """An image file whose header is within the limits. `role` names it in error messages.

    A mesh file stands for its color texture, or for the one at `texture_index` if it has several.
    """

    def __init__(
        self,
        source: bytes | Path,
        role: str = "image",
        *,
        max_bytes: float = math.inf,
        max_pixels: float = math.inf,
        texture_index: int | None = None,
    ) -> None:
        self.role, self._file = role, ImageFile(source, role)
        byte_count = source.stat().st_size if isinstance(source, Path) else len(source)
        if byte_count > max_bytes:
            raise TooLargeError(
                f"The {role} has {byte_count:,} bytes and the limit is {max_bytes:,}. "
                "Compress or crop it, or raise RIGATINO_MAX_BYTES."
            )
        self.format = _detect_format(self._file, _SIGNATURES | _MESH_SIGNATURES if role == "image" else _SIGNATURES)
        self._mesh, self._pixel_file, self._pixel_format = None, self._file, self.format
        if self.format in _MESH_SIGNATURES:
            with translate_errors(role, self.format):
                self._mesh = open_mesh(self.format, self.read_bytes(), texture_index)
                self._pixel_file = ImageFile(self._mesh.read_texture(), "texture")
            self._pixel_format = _detect_format(self._pixel_file, _SIGNATURES)
        with translate_errors(self._pixel_file.role, self._pixel_format):
            header = get_codec(self._pixel_format).read_header(self._pixel_file)
            if not header.width or not header.height:
                raise ValueError(f"its size is {header.width}×{header.height}")
        self.width, self.height, self.band_count = header.width, header.height, header.band_count
        self.pixel_count = count_pixels(header, role, max_pixels)

    def read_bytes(self) -> bytes:
        return self._file.read_bytes()

    def decode(self, context: RequestContext | None = None) -> DecodedImage:
        """Return a new upright image with cleaned metadata. Warnings are added to `context`."""
        if context is None or self.role != "image":  # the metadata of a mask is not used
            context = RequestContext()
        with translate_errors(self._pixel_file.role, self._pixel_format):
            image = get_codec(self._pixel_format).decode(self._pixel_file, context)
            image.surface = self._mesh
            normalize_image(image, context)
        return image


def decode_image(source: bytes | Path) -> DecodedImage:
    """Decode a trusted file, without size limits or warnings."""
    return EncodedImage(source).decode()


def count_pixels(header: Header, role: str, max_pixels: float) -> int:
    """A stack's pixel counts once per 8 bytes. Raises TooLargeError above `max_pixels`."""
    weight = max(1, -(-header.band_count * header.sample_bytes // _MAX_COLOR_PIXEL_BYTES))
    pixel_count = header.width * header.height * weight
    if pixel_count > max_pixels:
        bands = f" and its bands count {weight} times" if weight > 1 else ""
        raise TooLargeError(
            f"The {role} is {header.width}×{header.height}{bands}, or {pixel_count:,} pixels, and the limit is "
            f"{max_pixels:,}. Crop it around the masked region, or raise RIGATINO_MAX_PIXELS."
        )
    return pixel_count


def _detect_format(file: ImageFile, signatures: dict[str, bytes]) -> str:
    header = file.read_bytes(_HEADER_LENGTH)
    for format_name, signature in signatures.items():
        if re.match(signature, header, re.DOTALL):
            return format_name
    if re.search(rb"(?m)^(mtllib |v -?\d)|\"asset\"", header):
        raise UnsupportedPictureError(
            f"The {file.role} is a mesh whose textures are separate files, which are never opened by name. "
            "Send a GLB, or a ZIP of the OBJ, its MTL and its textures."
        )
    problem = "is not an image in a supported format" if header else "is empty"
    raise UnsupportedPictureError(f"The {file.role} {problem}. Send a {INPUT_FORMAT_NAMES} file.")
