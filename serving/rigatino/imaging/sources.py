"""The image and mask inputs of the Python API: paths, bytes, arrays and PIL images."""

import copy
import io
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.imaging.codecs.base import Header
from rigatino.imaging.decoder import EncodedImage, count_pixels
from rigatino.imaging.encoder import encode_image
from rigatino.imaging.image import MAX_BANDS, ChannelLayout, DecodedImage

if TYPE_CHECKING:
    from PIL import Image

type Source = str | os.PathLike[str] | bytes | np.ndarray | Image.Image | DecodedImage
type OpenedImage = EncodedImage | ArrayImage


class ArrayImage:
    """Decoded pixels with the interface of `EncodedImage`."""

    def __init__(self, image: DecodedImage, role: str, max_pixels: float = math.inf) -> None:
        self.role, self._image = role, image
        self.width, self.height = image.width, image.height
        header = Header(image.width, image.height, len(image.bands), image.pixels.itemsize)
        self.pixel_count = count_pixels(header, role, max_pixels)

    def read_bytes(self) -> bytes:
        layout = self._image.layout
        fits_png = not layout.is_multispectral and layout == ChannelLayout.for_channel_count(layout.channel_count)
        return encode_image(self._image, "png" if fits_png else "tiff", RequestContext())

    def decode(self, context: RequestContext | None = None) -> DecodedImage:
        """Return a copy, because inpainting writes in place."""
        return copy.deepcopy(self._image)


def open_source(
    source: Source,
    role: str = "image",
    *,
    max_bytes: float = math.inf,
    max_pixels: float = math.inf,
    texture_index: int | None = None,
) -> OpenedImage:
    """Check `source` against the limits without decoding it. Any `role` other than "image" is read as a mask."""
    converted = _convert_source(source, role)
    if not isinstance(converted, DecodedImage):
        return EncodedImage(converted, role, max_bytes=max_bytes, max_pixels=max_pixels, texture_index=texture_index)
    return ArrayImage(converted, role, max_pixels)


def serialize_source(source: Source, role: str = "image") -> bytes | Path:
    """Return a file to upload."""
    converted = _convert_source(source, role)
    return ArrayImage(converted, role).read_bytes() if isinstance(converted, DecodedImage) else converted


def _convert_source(source: Source, role: str) -> bytes | Path | DecodedImage:
    match source:
        case DecodedImage():
            return source
        case str() | os.PathLike():
            if not Path(source).is_file():
                raise InvalidInputError(f"The {role} {source} is not a file. Check the path.")
            if Path(source).suffix.lower() == ".obj":
                from rigatino.imaging.codecs.obj import pack_archive

                return pack_archive(Path(source))
            return Path(source)
        case bytes() | bytearray() | memoryview():
            return bytes(source)
        case np.ndarray():
            return _convert_array(source, role)
    from PIL import Image

    if isinstance(source, Image.Image):
        return _convert_array(np.asarray(source), role) if source.mode in ("I", "F") else _encode_pil(source, role)
    raise InvalidInputError(
        f"The {role} must be a path, bytes, a NumPy array or a PIL image, not {type(source).__name__}."
    )


def _encode_pil(image: Image.Image, role: str) -> bytes:
    """Encode without compression, so that palettes, transparency and EXIF are read as in a file."""
    stream = io.BytesIO()
    metadata = {name: image.info[name] for name in ("icc_profile", "dpi", "exif") if name in image.info}
    try:
        image.save(stream, "TIFF" if image.mode == "CMYK" else "PNG", compress_level=0, **metadata)
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"The {role} cannot be used ({error}). Convert it to RGB, L or CMYK.") from error
    return stream.getvalue()


def _convert_array(array: np.ndarray, role: str) -> DecodedImage:
    if role == "previous_uncertainty" and array.ndim == 3 and array.size:  # one half-width per band
        array = array.max(axis=2)
    max_channels = MAX_BANDS if role == "image" else 4
    # An RGB image with its channels first would otherwise be read as a stack that is 3 pixels high.
    is_channels_first = array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]
    if array.size == 0 or array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] > max_channels or is_channels_first:
        raise InvalidInputError(
            f"The {role} array has shape {array.shape}; it must be (H, W) or (H, W, 1 to {max_channels})."
        )
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype in (np.uint8, np.uint16) or (role == "image" and array.dtype == np.float32):
        return DecodedImage.from_array(array)
    if role == "image" or array.dtype.kind not in "biuf":
        raise InvalidInputError(f"The {role} array has dtype {array.dtype}. Convert it to uint8, uint16 or float32.")
    if array.dtype == bool:
        return DecodedImage.from_array(array * np.uint8(255))
    min_value, max_value = float(array.min()), float(array.max())
    if not 0 <= min_value <= max_value <= 255:
        raise InvalidInputError(f"The {role} array ranges from {min_value} to {max_value}. Use 0 to 1, or 0 to 255.")
    if role == "previous_uncertainty" and max_value <= 1:
        return DecodedImage.from_array(np.ceil(array * 65535.0 - 0.01).astype(np.uint16))
    return DecodedImage.from_array(np.rint(array * (255.0 if max_value <= 1 else 1.0)).astype(np.uint8))
