"""File formats, their suffixes, and the names of output files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

OutputFormat = Literal["png", "jpeg", "webp", "tiff", "glb", "obj"]
MapName = Literal["aleatoric", "epistemic", "review", "heatmap", "iterations", "mask", "layer"]

# The first suffix of each format is its default.
OUTPUT_SUFFIXES: dict[OutputFormat, tuple[str, ...]] = {
    "png": (".png",),
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "webp": (".webp",),
    "tiff": (".tif", ".tiff"),
    "glb": (".glb",),
    "obj": (".obj", ".zip"),
}
FORMATS_BY_SUFFIX = {suffix: name for name, suffixes in OUTPUT_SUFFIXES.items() for suffix in suffixes}
MEDIA_TYPES: dict[OutputFormat, str] = {
    "png": "image/png",
    "jpeg": "image/jpeg",
    "webp": "image/webp",
    "tiff": "image/tiff",
    "glb": "model/gltf-binary",
    "obj": "application/zip",  # the OBJ with its materials and textures
}
FORMATS_BY_MEDIA_TYPE = {media_type: name for name, media_type in MEDIA_TYPES.items()}
# Directory runs skip OBJ meshes, whose textures are image files of the same directory.
INPUT_SUFFIXES = frozenset({*FORMATS_BY_SUFFIX, ".heic", ".heif", ".avif"}).difference(OUTPUT_SUFFIXES["obj"])
BAND_UNCERTAINTY_MAP = "band_uncertainty"
INPUT_FORMAT_NAMES = "PNG, JPEG, WebP, TIFF, HEIC or AVIF"


def get_output_format(path: Path) -> OutputFormat | None:
    return FORMATS_BY_SUFFIX.get(path.suffix.lower())


def get_map_format(map_name: str) -> OutputFormat:
    return "tiff" if map_name == BAND_UNCERTAINTY_MAP else "png"


def get_map_path(image_path: Path, map_name: str) -> Path:
    return image_path.with_suffix(f".{map_name}{OUTPUT_SUFFIXES[get_map_format(map_name)][0]}")


def get_primary_stem(path: Path) -> Path | None:
    """Returns NAME for the path of a map, NAME.MAP.png, and None for any other path."""
    name = path.with_suffix("").suffix.removeprefix(".")
    is_map = name in (*get_args(MapName), "uncertainty", BAND_UNCERTAINTY_MAP)
    return path.with_suffix("").with_suffix("") if is_map else None


def get_output_paths(
    image_path: Path, map_names: Iterable[str], variant_seeds: Iterable[int], has_report: bool
) -> dict[str, Path]:
    """Returns the path of every file of a result, keyed like `Result.get_files`. The image is first."""
    paths = {"image": image_path} | {name: get_map_path(image_path, name) for name in ("uncertainty", *map_names)}
    if has_report:
        paths["report"] = image_path.with_suffix(".report.html")
    for index, seed in enumerate(variant_seeds):
        variant_path = image_path.with_suffix(f".seed-{seed}{image_path.suffix}")
        paths |= {f"image_{index}": variant_path, f"uncertainty_{index}": get_map_path(variant_path, "uncertainty")}
    return paths
