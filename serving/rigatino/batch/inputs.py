"""Finds the input files of each image: its mask, protect mask and previous uncertainty."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from rigatino.batch.overwrite_checks import get_file_id
from rigatino.errors import InvalidInputError
from rigatino.imaging.discovery import FilePairIndex, is_mask_name, list_images, normalize_name
from rigatino.schemas.output_paths import INPUT_FORMAT_NAMES, INPUT_SUFFIXES, get_map_path, get_primary_stem

# These are attempted too, so that the report lists them as failed.
_UNSUPPORTED_SUFFIXES = {".gif", ".bmp", ".psd", ".jp2", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw"}
_PROVENANCE_MARKER = b"rigatino:Inpainted"


class InputDirectory:
    """`mask_paths` maps "mask" and "protect" to a directory of masks, or to one mask for every image."""

    def __init__(self, directory: Path, mask_paths: Mapping[str, Path], output_directory: Path) -> None:
        self.directory, self._mask_paths = directory, mask_paths
        input_paths = [path.resolve() for path in (directory, *mask_paths.values())]
        if output_directory.is_file() or output_directory.resolve() in input_paths:
            raise InvalidInputError(
                f"{output_directory} is a file or an input directory, and inputs are never overwritten. "
                "Choose another -o."
            )
        self._roots = [*input_paths, output_directory.resolve()]
        candidates = self._list_files(directory)
        mask_files = {role: self._list_masks(path, candidates) for role, path in mask_paths.items()}
        self._indexes = {
            role: FilePairIndex(path, mask_files[role], role) for role, path in mask_paths.items() if path.is_dir()
        }
        mask_ids = {get_file_id(path) for paths in mask_files.values() for path in paths}
        self.image_paths = [path for path in _exclude_maps(candidates) if get_file_id(path) not in mask_ids]
        if not self.image_paths:
            raise InvalidInputError(f"{directory} contains no {INPUT_FORMAT_NAMES} images.")
        self.file_ids = mask_ids | set(map(get_file_id, candidates))
        self._stem_counts = Counter(map(_normalize_stem, self.image_paths))

    def find_files(self, image_path: Path) -> dict[str, Path]:
        """Returns the image and its masks by field name. Raises InvalidInputError if a mask is missing or ambiguous."""
        relative_path = image_path.relative_to(self.directory)
        matches = {role: index.find_match(relative_path) for role, index in self._indexes.items()}
        return {"image": image_path, **self._mask_paths, **matches}

    def get_output_name(self, image_path: Path, suffix: str) -> Path:
        """Returns a relative path. a.jpg and a.png would share a.uncertainty.png, so each keeps its whole name."""
        stem = image_path.name if self._stem_counts[_normalize_stem(image_path)] > 1 else image_path.stem
        return image_path.relative_to(self.directory).with_name(stem + suffix)

    def _list_files(self, directory: Path) -> list[Path]:
        """Excludes the output directory and the other inputs if they are inside `directory`."""
        root = directory.resolve()
        excluded = [path for path in self._roots if root in path.parents]
        return [
            path
            for path in list_images(directory, _UNSUPPORTED_SUFFIXES)
            if not any(map((root / path.relative_to(directory)).is_relative_to, excluded))
        ]

    def _list_masks(self, mask_path: Path, image_directory_files: list[Path]) -> list[Path]:
        if mask_path.is_file():
            return [mask_path]
        if mask_path.resolve() == self.directory.resolve():
            return [
                mask_path / path.relative_to(self.directory) for path in image_directory_files if is_mask_name(path)
            ]
        return self._list_files(mask_path)


def find_previous_uncertainty(image_path: Path, output_path: Path | None = None) -> Path | None:
    """Returns NAME.uncertainty.png, unless it belongs to another image called NAME or to `output_path`."""
    path = get_map_path(image_path, "uncertainty")
    if not path.is_file():
        return None
    siblings = {image_path.with_suffix(case(suffix)) for suffix in INPUT_SUFFIXES for case in (str.lower, str.upper)}
    is_output = output_path is not None and get_map_path(output_path, "uncertainty").resolve() == path.resolve()
    has_other_owner = is_output or any(map(_is_result, siblings - {image_path}))
    return None if has_other_owner and not _is_result(image_path) else path


def _is_result(path: Path) -> bool:
    return path.is_file() and _PROVENANCE_MARKER in path.read_bytes()


def _exclude_maps(paths: list[Path]) -> list[Path]:
    """Removes the maps that an earlier run wrote beside its results."""
    stems, all_paths = {path.with_suffix("") for path in paths}, set(paths)

    def is_map(path: Path) -> bool:
        stem = get_primary_stem(path)
        return stem in stems and Path(f"{stem}.uncertainty.png") in all_paths

    return [path for path in paths if not is_map(path)]


def _normalize_stem(path: Path) -> str:
    return normalize_name(path.with_suffix(""))
