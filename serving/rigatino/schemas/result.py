"""The result of a request, in process and over HTTP."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, Field

from rigatino.errors import InvalidInputError
from rigatino.schemas.output_paths import (
    BAND_UNCERTAINTY_MAP,
    FORMATS_BY_MEDIA_TYPE,
    MEDIA_TYPES,
    get_map_format,
    get_output_format,
    get_output_paths,
)
from rigatino.storage import write_files

if TYPE_CHECKING:
    import numpy as np


class EncodedFile(NamedTuple):
    media_type: str
    content: bytes


class Region(BaseModel):
    """One connected component of the mask."""

    box: tuple[int, int, int, int] = Field(description="left, top, right, bottom; right and bottom are exclusive")
    pixels: int
    uncertainty: float = Field(description="mean half-width of the 90% interval, as a fraction of the full range")
    style_consistency: float = Field(description="1 when the fill resembles the unmasked pixels around it")
    needs_review: bool
    review_score: float = Field(default=0, description="`needs_review` is true if this exceeds `threshold`")


class Variant(BaseModel):
    """One of several alternative fills. The same request with this `seed` reproduces it."""

    seed: int
    regions: list[Region]
    image: bytes = Field(repr=False, description="the inpainted image file")
    uncertainty: bytes = Field(repr=False, description="this variant's 16-bit grayscale PNG")


class Summary(BaseModel):
    """A result without its files."""

    media_type: str
    width: int
    height: int
    regions: list[Region] = Field(description="in order of decreasing uncertainty")
    warnings: list[str]
    model_version: str
    seed: int
    timings_ms: dict[str, float]

    @property
    def masked_pixel_count(self) -> int:
        return sum(region.pixels for region in self.regions)

    @property
    def mean_uncertainty(self) -> float:
        return sum(region.uncertainty * region.pixels for region in self.regions) / max(1, self.masked_pixel_count)


class Result(Summary):
    image: bytes = Field(repr=False, description="the inpainted image file")
    uncertainty: bytes = Field(repr=False, description="16-bit grayscale PNG; value / 65535 is the 90% half-width")
    maps: dict[str, bytes] = Field(repr=False, description="a PNG for each requested map")
    report: bytes | None = Field(default=None, repr=False, description="the restoration record's HTML, if requested")
    variants: list[Variant] = Field(default=[], description="if requested; the first is this result's own fill")

    def image_array(self) -> np.ndarray:
        """Returns the upright pixels, in the input's dtype: (H, W) for grayscale and (H, W, C) otherwise."""
        return _decode_pixels(self.image)

    def uncertainty_array(self) -> np.ndarray:
        """Returns float32 half-widths, 0 where nothing was filled: (H, W), or (H, W, C) for a multispectral image."""
        from rigatino.geometry import UINT16_MAX

        levels = _decode_pixels(self.maps.get(BAND_UNCERTAINTY_MAP, self.uncertainty))
        return levels if levels.dtype.kind == "f" else levels.astype("float32") / UINT16_MAX

    def get_files(self) -> dict[str, EncodedFile]:
        """Returns every file, keyed by its multipart name."""
        files = {"image": EncodedFile(self.media_type, self.image)}
        for name, content in {"uncertainty": self.uncertainty, **self.maps}.items():
            files[name] = EncodedFile(MEDIA_TYPES[get_map_format(name)], content)
        if self.report:
            files["report"] = EncodedFile("text/html; charset=utf-8", self.report)
        for index, variant in enumerate(self.variants):
            files[f"image_{index}"] = EncodedFile(self.media_type, variant.image)
            files[f"uncertainty_{index}"] = EncodedFile("image/png", variant.uncertainty)
        return files

    def get_output_files(self, path: Path) -> dict[Path, bytes]:
        """Returns what `save(path)` writes, the image first."""
        actual_format, path_format = FORMATS_BY_MEDIA_TYPE[self.media_type], get_output_format(path)
        if path_format != actual_format:
            hint = f", or request format='{path_format}'" if path_format else ""
            raise InvalidInputError(f"The result is {actual_format.upper()}. Give {path.name} that extension{hint}.")
        paths = get_output_paths(path, self.maps, [variant.seed for variant in self.variants], bool(self.report))
        files: dict[Path, bytes] = {}
        for name, file in self.get_files().items():
            files[paths[name]] = file.content
            if paths[name].suffix.lower() == ".obj":
                from rigatino.imaging.codecs.obj import unpack_archive

                files |= unpack_archive(file.content, paths[name])
        return files

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Writes the image to `path` and the other files beside it. Returns their paths, the image's first."""
        return write_files(self.get_output_files(Path(path)))


class MaskResult(BaseModel):
    """The mask that a request would fill."""

    content: bytes = Field(repr=False, description="grayscale PNG; white is masked")
    width: int
    height: int
    warnings: list[str]

    def mask_array(self) -> np.ndarray:
        """Returns (H, W) bool."""
        return _decode_pixels(self.content) > 0

    def save(self, path: str | os.PathLike[str]) -> None:
        if get_output_format(Path(path)) != "png":
            raise InvalidInputError(f"The mask is PNG. Give {Path(path).name} that extension.")
        write_files({Path(path): self.content})


class ModelInfo(BaseModel):
    name: str = Field(description="a value of the `model` field")
    version: str
    calibrated: bool = Field(description="whether its uncertainty was fitted on held-out images")


class ModelList(BaseModel):
    models: list[ModelInfo]


def _decode_pixels(content: bytes) -> np.ndarray:
    from rigatino.imaging.decoder import decode_image

    pixels = decode_image(content).pixels
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels
