"""The stored state of a directory run: its journal, the fingerprints in it, and its CSV report."""

import csv
import hashlib
import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rigatino.schemas.options import Options
from rigatino.storage import write_atomically

JOURNAL_NAME = ".rigatino-journal.jsonl"
REPORT_NAME = "rigatino-report.csv"

# Stored format: these options are always hashed, in this order. Any other is hashed only if it is not the default.
_FINGERPRINT_FIELDS = (
    *("invert_mask", "grow_mask", "mode", "proposal", "iterations", "steps", "samples", "rounds", "threshold"),
    *("texture", "seed", "variants", "format", "quality", "metadata", "maps", "redo", "revert", "report"),
)
# Stored format: the automatic defaults of these options are hashed as the values that disable them.
_DISABLING_VALUES = {"invert_mask": False, "grow_mask": 0}
_UNREPORTED_FIELDS = ("format_version", "fingerprint", "disabled_defaults")


class JournalEntry(BaseModel):
    """The outcome for one image. The aliases are the journal's keys and the report's columns."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format_version: Literal[1] = 1
    fingerprint: str = ""
    image: str = Field(validation_alias="picture", serialization_alias="picture")
    status: Literal["done", "failed"]
    output: str = ""
    mean_uncertainty: float | None = None
    worst_region_uncertainty: float | None = None
    regions: int | None = None
    regions_to_review: int | None = None
    masked_pixel_count: int | None = Field(
        default=None, validation_alias="hole_pixels", serialization_alias="hole_pixels"
    )
    model_version: str = ""
    message: str = ""
    disabled_defaults: list[str] | None = None  # None in entries of 0.3.0, which has no automatic defaults

    def is_current(self, fingerprint: str, options: Options) -> bool:
        same_defaults = self.disabled_defaults in (None, list_disabled_defaults(options))
        return self.status == "done" and self.fingerprint == fingerprint and same_defaults


class Journal:
    """An append-only log. The last entry for an image is current."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / JOURNAL_NAME
        self.entries = {entry.image: entry for entry in read_lines(self._path, JournalEntry)}

    def append(self, entry: JournalEntry) -> None:
        self.entries[entry.image] = entry
        append_line(self._path, entry)


def read_lines[Line: BaseModel](path: Path, schema: type[Line]) -> Iterator[Line]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValidationError):  # a crash can truncate the last line
            yield schema.model_validate_json(line)


def append_line(path: Path, line: BaseModel) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" + line.model_dump_json())


def list_recorded_outputs(directory: Path) -> set[str]:
    """Returns the output images that the journal or the report lists, relative to `directory`."""
    outputs = {entry.output for entry in read_lines(directory / JOURNAL_NAME, JournalEntry)}
    with suppress(OSError, csv.Error), (directory / REPORT_NAME).open(encoding="utf-8-sig", errors="replace") as file:
        outputs |= {row.get("output") or "" for row in csv.DictReader(file)}
    return outputs - {""}


def compute_fingerprint(input_paths: Mapping[str, Path], options: Options) -> str:
    """Hashes the inputs' names, sizes and modification times, and the options. A result is stale if this differs."""
    files = {role: (path.name, path.stat().st_size, path.stat().st_mtime_ns) for role, path in input_paths.items()}
    primary_files = [files.pop(role) for role in ("image", "mask") if role in files]
    non_defaults = options.model_dump(exclude_defaults=True)
    fields = {name: getattr(options, name) for name in _FINGERPRINT_FIELDS} | _DISABLING_VALUES
    fields |= sorted((non_defaults | files).items())
    return hashlib.sha256(ascii((primary_files, fields)).encode()).hexdigest()


def list_disabled_defaults(options: Options) -> list[str]:
    """Distinguishes the options that `compute_fingerprint` hashes like their automatic defaults."""
    return [name for name, value in _DISABLING_VALUES.items() if getattr(options, name) == value]


def write_report(path: Path, entries: list[JournalEntry]) -> None:
    """Failures are first, then the other images by decreasing uncertainty."""
    fields = JournalEntry.model_fields
    attributes = [name for name in fields if name not in _UNREPORTED_FIELDS]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(fields[name].serialization_alias or name for name in attributes)
    for entry in sorted(entries, key=lambda entry: (entry.status == "done", -(entry.mean_uncertainty or 0))):
        writer.writerow(_escape_formula(getattr(entry, name)) for name in attributes)
    # The byte-order mark makes Excel decode the file as UTF-8.
    write_atomically(path, text.getvalue().encode("utf-8-sig"))


def _escape_formula(cell: object) -> object:
    """A spreadsheet would evaluate a file name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
