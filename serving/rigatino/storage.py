"""Atomic file writes and versioned JSON documents."""

import codecs
import uuid
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rigatino.errors import SetupError


def write_atomically(path: Path, content: bytes) -> None:
    """Creates the parent directories. A crash never leaves a truncated file at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_files(files: dict[Path, bytes]) -> list[Path]:
    """Writes the first file last, so that its existence implies the others'. Returns the paths."""
    for path, content in reversed(files.items()):
        write_atomically(path, content)
    return list(files)


def read_document[Document: BaseModel](path: Path, schema: type[Document], producer: str) -> Document:
    """Parses a JSON file, or raises SetupError. `producer` names what writes it, such as "`rigatino export`"."""
    try:
        return schema.model_validate_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise SetupError(f"Cannot read {path} ({error.strerror}). {producer} writes it.") from error
    except ValidationError as error:
        if any(detail["loc"] == ("format_version",) and detail["type"] != "missing" for detail in error.errors()):
            raise SetupError(f"{path} is in a newer format. Upgrade Rigatino to read it.") from error
        raise SetupError(f"{path} is corrupt, or another type of file. {producer} writes it.") from error


def write_document(path: Path, document: BaseModel) -> None:
    """Field aliases are the stored key names."""
    write_atomically(path, document.model_dump_json(indent=2, by_alias=True).encode() + b"\n")
