"""Prevents output files from overwriting input files."""

from collections.abc import Iterable
from pathlib import Path

from rigatino.errors import InvalidInputError
from rigatino.schemas.options import Options
from rigatino.schemas.output_paths import get_output_paths

type FileId = tuple[int, int]


def list_output_paths(image_path: Path, options: Options) -> list[Path]:
    return list(get_output_paths(image_path, options.maps, options.variant_seeds, options.report).values())


def get_file_id(path: Path) -> FileId:
    """Returns the device and inode, which identify a file through links and on case-insensitive file systems."""
    status = path.stat()
    return status.st_dev, status.st_ino


def check_not_inputs(output_paths: Iterable[Path], input_ids: set[FileId]) -> None:
    for path in output_paths:
        if path.exists() and get_file_id(path) in input_ids:
            raise InvalidInputError(f"{path} is an input, and inputs are never overwritten. Choose another -o.")
