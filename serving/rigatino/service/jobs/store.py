"""The files of jobs, in a directory or an object store. Every write is atomic.

Format 1: `DIRECTORY/inputs/options.json`, `DIRECTORY/inputs/FIELD` for each uploaded file, and `DIRECTORY/result`,
which is a content type, a newline and the multipart response.
"""

import itertools
import json
import re
import secrets
import shutil
import time
from contextlib import suppress
from datetime import timedelta

from obstore.store import LocalStore, from_url

from rigatino.schemas.result import Result
from rigatino.schemas.serialization import decode_multipart, encode_multipart
from rigatino.service.data_plane import Upload
from rigatino.service.jobs.locations import JobLocations

_OPTIONS_FILE = "options.json"
_DIRECTORY_NAME = re.compile(r"job-(\d+)-[0-9a-f]{32}")


def create_directory_name() -> str:
    return f"job-{time.time():.0f}-{secrets.token_hex(16)}"


class JobStore:
    def __init__(self, locations: JobLocations) -> None:
        if locations.storage_url:
            self._store = from_url(locations.storage_url, retry_config={"retry_timeout": timedelta(seconds=10)})
        else:
            (locations.directory / "files").mkdir(mode=0o700, exist_ok=True)
            self._store = LocalStore(locations.directory / "files")

    def save_upload(self, directory: str, upload: Upload) -> None:
        for name, content in {**upload.files, _OPTIONS_FILE: json.dumps(upload.fields).encode()}.items():
            self._store.put(f"{directory}/inputs/{name}", content)

    def load_upload(self, directory: str) -> Upload:
        paths = {path.rpartition("/")[2]: path for path in self._list_paths(f"{directory}/inputs")}
        files = {name: self._store.get(path).bytes().to_bytes() for name, path in paths.items()}
        if _OPTIONS_FILE not in files:
            raise FileNotFoundError(f"{directory}/inputs/{_OPTIONS_FILE}")
        fields = json.loads(files.pop(_OPTIONS_FILE))
        return Upload(files, fields)

    def save_result(self, directory: str, result: Result) -> None:
        content_type, chunks = encode_multipart(result)
        self._store.put(f"{directory}/result", itertools.chain([f"{content_type}\n".encode()], chunks))

    def load_result(self, directory: str) -> Result:
        chunks = map(bytes, self._store.get(f"{directory}/result").stream())
        content_type, _, first_chunk = next(chunks).partition(b"\n")
        return decode_multipart(content_type.decode(), itertools.chain([first_chunk], chunks))

    def get_result_size(self, directory: str) -> int | None:
        with suppress(FileNotFoundError):
            return self._store.head(f"{directory}/result")["size"]
        return None

    def delete_inputs(self, directory: str) -> None:
        self.delete_directory(f"{directory}/inputs")

    def delete_directory(self, directory: str) -> None:
        if isinstance(self._store, LocalStore) and self._store.prefix:
            # Unlike a listing, this includes the partial file of a process that was killed.
            shutil.rmtree(self._store.prefix / directory, ignore_errors=True)
        elif paths := self._list_paths(directory):
            self._store.delete(paths)

    def list_directories(self, min_age_seconds: float) -> set[str]:
        """Returns the job directories that are at least `min_age_seconds` old, and nothing else in the store."""
        matches = map(_DIRECTORY_NAME.fullmatch, self._store.list_with_delimiter()["common_prefixes"])
        return {match[0] for match in matches if match and time.time() - int(match[1]) >= min_age_seconds}

    def _list_paths(self, prefix: str) -> list[str]:
        return [entry["path"] for entry in self._store.list(prefix).collect()]
