"""The options of one request, shared by HTTP, the command line and Python."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from rigatino.schemas.fields import FieldLimit, Numbers, Rows, format_field, split_names
from rigatino.schemas.output_paths import FORMATS_BY_SUFFIX, MapName, OutputFormat
from rigatino.validation import validate_fields

FILE_FIELDS = ("image", "mask", "protect", "previous_uncertainty")
MASK_SOURCE_FIELDS = ("boxes", "polygons", "select_points", "exclude_points", "select_box", "detect")
MASK_FIELDS = (*MASK_SOURCE_FIELDS, "detect_sensitivity", "invert_mask", "grow_mask", "extend", "mesh_texture")
MAX_ITERATIONS = 4
FAST_ITERATIONS = 2
MAX_POLYGON_VERTICES = 20_000  # in total
MAX_COORDINATE = 10_000_000
FIELD_LIMITS = {
    "polygons": FieldLimit(max_characters=500_000, max_rows=1000),
    "boxes": FieldLimit(max_characters=200_000, max_rows=5000),
    "revert": FieldLimit(max_characters=64_000, max_rows=1000),
    "redo": FieldLimit(max_characters=8000, max_rows=64),
    "select_points": FieldLimit(max_characters=4000, max_rows=64),
    "exclude_points": FieldLimit(max_characters=4000, max_rows=64),
}


def _check_polygon(coordinates: tuple[float, ...]) -> tuple[float, ...]:
    if len(coordinates) < 6 or len(coordinates) % 2:
        raise ValueError(f"a polygon is at least 3 x,y pairs, and this one has {len(coordinates)} numbers")
    return coordinates


Mode = Literal["fast", "refined"]
Proposal = Literal["feedback", "diffusion"]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Edge = Annotated[int, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Margin = Annotated[int, Field(ge=0, le=100_000)]
BandIndex = Annotated[int, Field(ge=0, le=63)]
Polygon = Annotated[tuple[Coordinate, ...], Field(fail_fast=True), AfterValidator(_check_polygon)]
Points = Rows[tuple[Coordinate, Coordinate]]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    invert_mask: bool | None = Field(
        None, description="black marks the pixels to fill; if unset, a mask that looks inverted is rejected"
    )
    grow_mask: Annotated[int, Field(ge=0, le=1000)] | Literal["auto"] = Field(
        "auto", description="dilate the mask by this many pixels; auto does so only where it cuts through the object"
    )
    boxes: Rows[tuple[Edge, Edge, Edge, Edge]] = Field(
        (), description="mask left,top,right,bottom;...; negative values count from the far edge"
    )
    polygons: Rows[Polygon] = Field((), description="mask x,y,x,y,...;...")
    select_points: Points = Field((), description="mask the object at x,y;...")
    exclude_points: Points = Field((), description="points x,y;... that are not on the selected object")
    select_box: Numbers[tuple[Coordinate, Coordinate, Coordinate, Coordinate]] | None = Field(
        None, description="mask the object in left,top,right,bottom"
    )
    detect: tuple[Literal["defects", "text"], ...] = Field(
        (), description="detect and mask these, comma-separated: defects, text"
    )
    detect_sensitivity: float = Field(0.5, ge=0, le=1, description="higher values detect fainter marks")
    extend: Numbers[tuple[Margin, Margin, Margin, Margin]] | None = Field(
        None, description="pixels to add to the canvas and fill, as left,top,right,bottom"
    )
    bands: Numbers[tuple[BandIndex, ...]] | None = Field(
        None, max_length=64, description="zero-based damaged bands of a multispectral image (default: all)"
    )
    mesh_texture: int | None = Field(None, ge=0, description="for a mesh with several color textures, the one to fill")
    model: str = Field("auto", description="a generator from GET /models; auto selects by mask thickness")
    mode: Mode = Field("refined", description="fast skips the MC-dropout refiner")
    proposal: Proposal = Field("feedback", description="diffusion samples different content for each seed")
    iterations: int = Field(
        MAX_ITERATIONS, ge=1, le=MAX_ITERATIONS, description="steps of the feedback generator; fast defaults to 2"
    )
    steps: int = Field(4, ge=2, le=16, description="noise levels of the diffusion proposal")
    samples: int = Field(20, ge=4, le=64, description="MC-dropout passes")
    rounds: int = Field(1, ge=1, le=5, description="maximum rounds of uncertainty-guided refinement")
    threshold: float = Field(0.1, ge=0, le=1, description="uncertainty above this is flagged, and gets later rounds")
    texture: float = Field(1.0, ge=0, le=1, description="0 is the smooth, least-error fill; 1 adds the image's texture")
    seed: Seed = Field(0, description="the same seed gives the same result")
    variants: int | None = Field(None, ge=1, le=8, description="alternative fills, from seed, seed + 1 and so on")
    format: OutputFormat | None = Field(None, description="output format (default: the input's)")
    quality: int | None = Field(None, ge=1, le=100, description="for lossy output (default: no lower than the input's)")
    metadata: Literal["keep", "strip"] = Field("keep", description="strip keeps only the color profile and resolution")
    maps: tuple[MapName, ...] = Field(
        (), description="extra maps, comma-separated: aleatoric, epistemic, review, heatmap, iterations, mask, layer"
    )
    redo: Rows[tuple[Edge, Edge, Edge, Edge, Seed]] = Field(
        (), description="regions to fill again, as left,top,right,bottom,seed and separated by ;"
    )
    revert: Rows[tuple[Edge, Edge, Edge, Edge]] = Field(
        (), description="regions to leave unchanged, as left,top,right,bottom and separated by ;"
    )
    report: bool = Field(False, description="also create a restoration record, as one HTML file")

    @model_validator(mode="before")
    @classmethod
    def _prepare_fields(cls, fields: Any) -> Any:
        for name in fields.keys() & cls.model_fields.keys():
            FIELD_LIMITS.get(name, FieldLimit()).check_value(name, fields[name])
        return {"iterations": FAST_ITERATIONS, **fields} if fields.get("mode") == "fast" else fields

    @field_validator("format", mode="before")
    @classmethod
    def _normalize_format(cls, name: Any) -> Any:
        return FORMATS_BY_SUFFIX.get(f".{name.lower()}", name) if isinstance(name, str) else name

    @field_validator("maps", "detect", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        return split_names(names) if isinstance(names, str) else names

    @model_validator(mode="after")
    def _check_combinations(self) -> Options:
        if "epistemic" in self.maps and self.mode == "fast":
            raise ValueError("The epistemic map is computed by the refiner, so it requires mode=refined")
        if self.exclude_points and not (self.select_points or self.select_box):
            raise ValueError("exclude_points refines a selection, so it requires select_points or select_box")
        if (vertex_count := sum(map(len, self.polygons)) // 2) > MAX_POLYGON_VERTICES:
            raise ValueError(f"polygons has {vertex_count:,} vertices, and the limit is {MAX_POLYGON_VERTICES:,}")
        return self

    @property
    def variant_seeds(self) -> list[int]:
        return [(self.seed + offset) % 2**63 for offset in range(self.variants or 0)]

    def count_output_pixels(self, width: int, height: int) -> int:
        """Returns the total over all variants, after `extend`, for an input of this size."""
        left, top, right, bottom = self.extend or (0, 0, 0, 0)
        return (width + left + right) * (height + top + bottom) * (self.variants or 1)

    def to_form(self) -> dict[str, str]:
        """Returns the options that were set, as form fields."""
        fields = self.model_dump(exclude_unset=True, exclude_none=True)
        return {name: format_field(value) for name, value in fields.items()}

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        """Raises InvalidInputError, which names each invalid field."""
        return validate_fields(cls, fields)


class PreviewOptions(Options):
    """The fields of POST /preview."""

    max_side: int = Field(8192, ge=1, le=65_500, description="larger images are downsampled to this many pixels")
    lossless: bool = Field(False, description="always return a PNG")
    display_bands: Numbers[tuple[BandIndex, ...]] | None = Field(
        None, max_length=3, description="the band, or the red, green and blue bands, to show of a multispectral image"
    )
