"""The codec interface."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, cast

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError, MalformedError, RigatinoError, UnsupportedPictureError
from rigatino.imaging.image import DecodedImage, TexturedMesh

DEFAULT_QUALITY = 95


@dataclass(frozen=True)
class ImageFile:
    """A file in memory or on disk. `role` names it in error messages."""

    source: bytes | Path
    role: str

    def open(self) -> BinaryIO:
        return self.source.open("rb") if isinstance(self.source, Path) else io.BytesIO(self.source)

    def read_bytes(self, max_length: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(max_length)


class Header(NamedTuple):
    width: int
    height: int
    band_count: int = 0  # 0 unless the image is multispectral
    sample_bytes: int = 1


class EncodeParameters(NamedTuple):
    quality: int | None = None
    modified: np.ndarray | None = None  # (H, W); nonzero where pixels differ from the source file
    release_pixels: bool = False  # the pixels are not needed afterwards


class Codec(Protocol):
    def read_header(self, file: ImageFile) -> Header:
        """Return the stored size without decoding the pixels."""

    def decode(self, file: ImageFile, context: RequestContext) -> DecodedImage:
        """Return the pixels and the metadata as stored: not yet upright or cleaned."""

    def encode(self, image: DecodedImage, parameters: EncodeParameters, context: RequestContext) -> bytes:
        """Encode the pixels and all of `image.metadata`. HEIC and AVIF do not implement this."""


def get_codec(format_name: str) -> Codec:
    return cast(Codec, import_module(f"rigatino.imaging.codecs.{format_name}"))


def open_mesh(format_name: str, content: bytes, texture_index: int | None) -> TexturedMesh:
    return import_module(f"rigatino.imaging.codecs.{format_name}").MeshFile(content, texture_index)


def select_texture(names: list[str], texture_index: int | None) -> int:
    """Return the index of the requested or the only color texture."""
    if not names:
        raise UnsupportedPictureError("The mesh has no color texture. Vertex colors cannot be inpainted.")
    if (texture_index is None and len(names) > 1) or (texture_index or 0) >= len(names):
        choices = ", ".join(f"{index} ({name[:80]})" for index, name in enumerate(names[:32]))
        raise InvalidInputError(f"Set mesh_texture to the color texture that the mask belongs to: {choices}.")
    return texture_index or 0


def check_single_frame(frame_count: int | None, role: str, format_name: str) -> None:
    if frame_count and frame_count > 1:
        raise UnsupportedPictureError(
            f"The {role} is an animated or multi-image {format_name.upper()}. Send one frame at a time."
        )


@contextmanager
def translate_errors(role: str, format_name: str) -> Iterator[None]:
    """Turn the exceptions of a parser, which have many types, into MalformedError."""
    try:
        yield
    except RigatinoError, MemoryError:
        raise
    except Exception as error:
        cause = (getattr(error, "detail", None) or str(error)).strip().partition("\n")[0][:200]
        raise MalformedError(
            f"The {role} is a corrupt, truncated or unsupported {format_name.upper()} file ({cause}). Save it again."
        ) from error
