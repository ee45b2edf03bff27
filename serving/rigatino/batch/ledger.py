"""Records the files that directory runs wrote, so that no run overwrites any other file."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel

from rigatino.batch.journal import append_line, list_recorded_outputs, read_lines
from rigatino.errors import InvalidInputError

LEDGER_NAME = ".rigatino-outputs.jsonl"
_ANY_CONTENT = "*"
# What release 0.3.0, which has no ledger, could write beside an output image.
_COMPANION_SUFFIX = re.compile(
    r"(\.seed-\d+)?\.(uncertainty|aleatoric|epistemic|review|heatmap|iterations)\.png$|\.report\.html$|\.seed-\d+\.\w+$"
)


class LedgerLine(BaseModel):
    format_version: Literal[1] = 1
    files: dict[str, str]  # SHA-256 by path, relative to the output directory and percent-encoded


class OutputLedger:
    """Is separate from the journal, which users delete to process every image again."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._path = directory, directory / LEDGER_NAME
        self._hashes: dict[str, set[str]] = defaultdict(set)
        if not self._path.exists():
            append_line(self._path, LedgerLine(files=dict.fromkeys(map(self._get_key, self._migrate()), _ANY_CONTENT)))
        for line in read_lines(self._path, LedgerLine):
            for key, digest in line.files.items():
                self._hashes[key].discard(_ANY_CONTENT)
                self._hashes[key].add(digest)

    def claim_files(self, files: Mapping[Path, bytes]) -> None:
        """Records `files` before they are written. Raises InvalidInputError if one would replace a user's file."""
        digests = {self._get_key(path): hashlib.sha256(content).hexdigest() for path, content in files.items()}
        for path, (key, digest) in zip(files, digests.items(), strict=True):
            recorded = self._hashes[key]
            if path.exists() and _ANY_CONTENT not in recorded and _hash_file(path) not in {digest, *recorded}:
                cause = (
                    "was modified after an earlier run wrote it" if recorded else "was not written by an earlier run"
                )
                raise InvalidInputError(f"{path} {cause}, so it is not overwritten. Move it, or choose another -o.")
        append_line(self._path, LedgerLine(files=digests))

    def _migrate(self) -> Iterable[Path]:
        outputs = {self._directory / name for name in list_recorded_outputs(self._directory)}
        stems = {str(path.with_suffix("")) for path in outputs}
        for directory in {path.parent for path in outputs if path.parent.is_dir()}:
            for path in directory.iterdir():
                stem, match_count = _COMPANION_SUFFIX.subn("", str(path))
                if path in outputs or (match_count and stem in stems):
                    yield path

    def _get_key(self, path: Path) -> str:
        return quote(os.fsencode(path.relative_to(self._directory).as_posix()))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
