"""Listing image files, and pairing them with masks by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from rigatino.errors import InvalidInputError
from rigatino.schemas.output_paths import INPUT_SUFFIXES

_MASK_SUFFIX = re.compile(r"[_\-. ]mask$")


def list_images(directory: Path, extra_suffixes: Collection[str] = ()) -> list[Path]:
    """Return the sorted image files at any depth, except hidden files and those in hidden directories."""
    suffixes = {*INPUT_SUFFIXES, *extra_suffixes}
    paths = (path for path in directory.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in paths if not any(part.startswith(".") for part in path.relative_to(directory).parts))


def normalize_name(relative_path: Path) -> str:
    """Return a key that ignores letter case and Unicode normalization (macOS stores names as NFD)."""
    return unicodedata.normalize("NFC", relative_path.as_posix()).casefold()


def is_mask_name(path: Path) -> bool:
    return bool(_MASK_SUFFIX.search(path.stem.casefold()))


class FilePairIndex:
    """An index of `files` under `directory`, in which a.jpg matches a.png, a_mask.png or a.jpg.png."""

    def __init__(self, directory: Path, files: Iterable[Path], role: str = "mask") -> None:
        self._directory, self._role = directory, role
        self._paths_by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            name = normalize_name(path.relative_to(directory).with_suffix(""))
            for key in {name, _MASK_SUFFIX.sub("", name)}:
                self._paths_by_name[key].append(path)

    def find_match(self, relative_path: Path) -> Path:
        """Raises InvalidInputError unless exactly one file matches `relative_path`."""
        matches = self._paths_by_name.get(normalize_name(relative_path))
        matches = matches or self._paths_by_name.get(normalize_name(relative_path.with_suffix("")), [])
        if len({path.stem for path in matches}) == 1:
            matches = [path for path in matches if path.name == relative_path.name] or matches
        if not matches:
            raise InvalidInputError(f"No {self._role} in {self._directory} is named like {relative_path}.")
        if len(matches) > 1:
            names = " and ".join(path.name for path in matches)
            raise InvalidInputError(f"Both {names} could be the {self._role} for {relative_path}. Keep one.")
        return matches[0]
