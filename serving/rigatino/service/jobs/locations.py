"""Derives the database, the file store and the queue of jobs from the settings."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

from rigatino.errors import SetupError
from rigatino.settings import Settings


class JobLocations(NamedTuple):
    directory: Path
    server_url: str | None  # of PostgreSQL
    storage_url: str | None
    queue_name: str

    @classmethod
    def from_settings(cls, settings: Settings) -> JobLocations:
        server_url = settings.job_database_url.get_secret_value() if settings.job_database_url else None
        if server_url and not server_url.startswith(("postgresql://", "postgres://")):
            raise SetupError("RIGATINO_JOB_DATABASE_URL must start with postgresql://.")
        if server_url and not (settings.job_storage_url or settings.job_directory):
            raise SetupError(
                "RIGATINO_JOB_DATABASE_URL needs files that all replicas share. "
                "Set RIGATINO_JOB_STORAGE_URL, or RIGATINO_JOB_DIRECTORY to a shared volume."
            )
        queue_name = "inpaint"
        if not (server_url or settings.job_directory):
            # All of a user's servers share the default directory, and must not run jobs with each other's models.
            paths = [path and path.resolve() for path in (settings.model_repository, settings.calibration)]
            configuration = " ".join(map(str, (*paths, settings.triton_url, settings.max_pixels, settings.max_bytes)))
            queue_name += "-" + hashlib.sha256(configuration.encode()).hexdigest()[:12]
        directory = settings.job_directory or _find_default_directory()
        return cls(directory.absolute(), server_url, settings.job_storage_url, queue_name)

    @property
    def database_path(self) -> Path:
        return self.directory / "jobs.sqlite"

    @property
    def database_url(self) -> str:
        if self.server_url:
            return "postgresql+psycopg://" + self.server_url.partition("://")[2]
        return f"sqlite:///{self.database_path}"

    def has_database(self) -> bool:
        return bool(self.server_url) or os.path.exists(self.database_path)

    def create_directory(self) -> None:
        if self.server_url and self.storage_url:
            return
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.directory == _get_temporary_directory() and self.directory.lstat().st_uid != _get_user_id():
            raise SetupError(f"{self.directory} belongs to another user. Set RIGATINO_JOB_DIRECTORY.")


def _find_default_directory() -> Path:
    directory = platformdirs.user_state_path("rigatino", appauthor=False) / "jobs"
    nearest_existing = next(path for path in (directory, *directory.parents) if os.path.exists(path))
    return directory if os.access(nearest_existing, os.W_OK) else _get_temporary_directory()


def _get_temporary_directory() -> Path:
    return Path(tempfile.gettempdir(), f"rigatino-jobs-{_get_user_id()}")


def _get_user_id() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0
