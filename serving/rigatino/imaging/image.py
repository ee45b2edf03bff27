"""The decoded image, its channel layout and its metadata."""

from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyvips

type ColorSpace = Literal["gray", "rgb", "cmyk", "multispectral"]
type TiffTag = tuple[int, int, int, bytes]  # code, data type, count, packed value

MAX_BANDS = 64
_VIPS_INTERPRETATIONS = {"gray": ("b-w", "grey16"), "rgb": ("srgb", "rgb16"), "cmyk": ("cmyk", "cmyk")}


@dataclass(frozen=True)
class ChannelLayout:
    """`color_count` color channels, then at most one extra channel ("unspecified": a selection or a spot color)."""

    color_space: ColorSpace
    color_count: int
    extra_channel: Literal["alpha", "unspecified"] | None = None

    @classmethod
    def for_channel_count(cls, channel_count: int) -> Self:
        """The array convention: gray, gray with alpha, RGB or RGBA for 1 to 4 channels, and bands above that."""
        if channel_count > 4:
            return cls("multispectral", channel_count)
        extra_channel: Literal["alpha"] | None = None if channel_count % 2 else "alpha"
        return cls("gray", 1, extra_channel) if channel_count < 3 else cls("rgb", 3, extra_channel)

    @property
    def has_extra_channel(self) -> bool:
        return self.extra_channel is not None

    @property
    def has_alpha(self) -> bool:
        return self.extra_channel == "alpha"

    @property
    def is_multispectral(self) -> bool:
        return self.color_space == "multispectral"

    @property
    def channel_count(self) -> int:
        return self.color_count + self.has_extra_channel


GRAY, RGB, CMYK = ChannelLayout("gray", 1), ChannelLayout("rgb", 3), ChannelLayout("cmyk", 4)


class Band(NamedTuple):
    name: str | None = None
    wavelength: float | None = None  # in nanometers


class TexturedMesh(Protocol):
    """A mesh file, with one of its color textures selected."""

    format: Literal["glb", "obj"]

    def read_texture(self) -> bytes:
        """Return the texture's image file."""

    def replace_texture(self, texture: bytes) -> bytes:
        """Return the mesh file with the image file `texture` in place of the selected one."""


@dataclass
class Metadata:
    """After decoding, it holds no embedded images and describes the upright image."""

    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: bytes | None = None  # a TIFF structure, without JPEG's "Exif" prefix
    xmp: bytes | None = None
    iptc: bytes | None = None
    comment: bytes | None = None
    png_color_chunks: list[tuple[bytes, bytes]] = field(default_factory=list)  # (type, data): gAMA, cHRM, sRGB, cICP
    png_text_chunks: list[tuple[bytes, bytes]] = field(default_factory=list)
    page_tags: list[list[TiffTag]] = field(default_factory=list)  # of each page of a multispectral TIFF
    had_gain_map: bool = False


@dataclass(frozen=True)
class TiffStorage:
    """The arrangement of the bands in a TIFF. With "rows", each page is one (W, C) row of the image."""

    arrangement: Literal["interleaved", "planar", "pages", "rows"] = "interleaved"
    photometric: int = 1
    extra_samples: tuple[int, ...] = ()
    byte_order: Literal["<", ">"] = "<"


@dataclass
class SourceEncoding:
    """The input file's encoding parameters, which are the defaults for the output."""

    format: str = "png"
    lossless: bool = True
    compressed: bool = True
    orientation: int = 1  # the EXIF orientation that decoding applied
    shape: tuple[int, int] | None = None  # the upright height and width after decoding
    origin: tuple[int, int] = (0, 0)  # the row and column of the decoded pixels on an extended canvas
    content: bytes | None = None  # the file, for formats whose output reuses parts of it
    tiff_storage: TiffStorage = TiffStorage()
    jpeg_blocks: Future[bytes] | None = None  # `content`, transcoded for the replacement of blocks

    @property
    def reoriented(self) -> bool:
        return self.orientation != 1


@dataclass
class DecodedImage:
    pixels: np.ndarray  # (H, W, C), upright and C-contiguous; uint8, uint16, or float32 if multispectral
    layout: ChannelLayout
    encoding: SourceEncoding = field(default_factory=SourceEncoding)
    metadata: Metadata = field(default_factory=Metadata)
    bands: tuple[Band, ...] = ()  # one per channel if multispectral
    surface: TexturedMesh | None = None  # the mesh of which this image is a texture

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        """Wrap an (H, W) or (H, W, C) array. A contiguous array is not copied. Float channels are bands."""
        pixels = np.ascontiguousarray(np.atleast_3d(array))
        channel_count = pixels.shape[2]
        layout = ChannelLayout.for_channel_count(channel_count)
        if not layout.is_multispectral and pixels.dtype.kind != "f":
            return cls(pixels, layout)
        layout = ChannelLayout("multispectral", channel_count)
        return cls(pixels, layout, SourceEncoding("tiff"), bands=(Band(),) * channel_count)

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def max_value(self) -> int:
        """The nominal full range. Float samples can exceed it."""
        return 1 if self.pixels.dtype.kind == "f" else int(np.iinfo(self.pixels.dtype).max)

    def to_srgb(self, max_side: int | None = None) -> NDArray[np.uint8]:
        """Return (h, w, 3) uint8 sRGB without the extra channel, downsampled to at most `max_side`."""
        if self.layout.is_multispectral:
            from rigatino.imaging.composite import create_composite

            return create_composite(self).to_srgb(max_side)
        image = to_vips(self.pixels, self.layout.color_space)[: self.layout.color_count]
        if max_side and max_side < max(self.shape):
            image = image.thumbnail_image(max_side, height=max_side)
        return to_array(image.colourspace("srgb"))


def extend_canvas(image: DecodedImage, left: int, top: int, right: int, bottom: int) -> DecodedImage:
    """Return a copy with margins of zeros."""
    pixels = np.pad(image.pixels, ((top, bottom), (left, right), (0, 0)))
    return replace(image, pixels=pixels, encoding=replace(image.encoding, shape=image.shape, origin=(top, left)))


@cache
def import_pyvips() -> Any:
    """Import on first use, because PNG and JPEG requests do not need libvips."""
    import pyvips

    pyvips.cache_set_max(0)  # the operation cache would retain images after their requests end
    return pyvips


def to_vips(pixels: np.ndarray, color_space: ColorSpace | None = None) -> pyvips.Image:
    """Wrap (H, W) or (H, W, C) integer pixels without copying. `color_space` defaults to the array convention."""
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    height, width, channel_count = pixels.shape
    color_space = color_space or ChannelLayout.for_channel_count(channel_count).color_space
    is_16_bit = pixels.dtype == np.uint16
    sample_type = "ushort" if is_16_bit else "uchar"
    image = import_pyvips().Image.new_from_memory(pixels.data, width, height, channel_count, sample_type)
    return image.copy(interpretation=_VIPS_INTERPRETATIONS.get(color_space, ("multiband",) * 2)[is_16_bit])


def to_array(image: pyvips.Image) -> np.ndarray:
    """Return (H, W, C) pixels. Unlike `pyvips.Image.numpy`, this keeps axes of length 1."""
    dtype = np.uint16 if image.format == "ushort" else np.uint8
    return np.frombuffer(image.write_to_memory(), dtype).reshape(image.height, image.width, image.bands)
