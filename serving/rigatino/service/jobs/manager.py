"""Creates, finds and deletes jobs. Every method blocks."""

import hashlib
import json
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from opentelemetry import propagate

from rigatino.errors import InvalidInputError, NotFoundError, OverloadedError, TooLargeError
from rigatino.schemas.result import Result
from rigatino.service.callers import Caller
from rigatino.service.data_plane import Upload
from rigatino.service.jobs.database import JobDatabase
from rigatino.service.jobs.locations import JobLocations
from rigatino.service.jobs.records import Job, JobRecord
from rigatino.service.jobs.store import JobStore, create_directory_name
from rigatino.settings import Settings

MIN_JOB_BYTES = 1_000_000  # each job counts at least this much, which bounds the number of jobs
_JOB_ID = re.compile(r"[0-9a-f]{32}")
_NOT_FOUND = "The job does not exist. It has expired, was deleted, or belongs to another API key."


class JobManager:
    def __init__(self, settings: Settings, locations: JobLocations) -> None:
        locations.create_directory()
        self.store = JobStore(locations)
        self.database = JobDatabase(locations)
        self._settings = settings
        has_several_keys = len(settings.api_keys) + len(settings.named_api_keys) > 1
        self._max_key_bytes = settings.job_max_bytes // 2 if has_several_keys else settings.job_max_bytes
        self._lock = threading.Lock()
        self._unrecorded_bytes = 0

    def submit_job(self, upload: Upload, caller: Caller, idempotency_key: str) -> Job:
        job_id, fingerprint = secrets.token_hex(16), ""
        if idempotency_key:
            job_id = hashlib.sha256(f"{caller.group}:{idempotency_key}".encode()).hexdigest()[:32]
            fingerprint = _compute_fingerprint(upload)
        if not (idempotency_key and self._find_unexpired_job(job_id)):
            self._create_job(job_id, fingerprint, upload, caller)
        job = self.get_job(job_id, caller)
        if job.record.fingerprint != fingerprint:
            raise InvalidInputError("This Idempotency-Key was used with a different request. Send a new key.")
        return job

    def get_job(self, job_id: str, caller: Caller) -> Job:
        job = self._find_unexpired_job(job_id) if _JOB_ID.fullmatch(job_id) else None
        if job is None or job.key_id != caller.key_id:
            raise NotFoundError(_NOT_FOUND)
        return job

    def load_result(self, job: Job) -> Result:
        try:
            return self.store.load_result(job.record.directory)
        except FileNotFoundError:
            raise NotFoundError(_NOT_FOUND) from None

    def delete_job(self, job_id: str, caller: Caller) -> None:
        """A worker that runs the job stops at its next heartbeat."""
        self.remove_job(job_id, self.get_job(job_id, caller).record.directory)

    def remove_job(self, job_id: str, directory: str) -> None:
        self.database.delete_job(job_id)
        self.store.delete_directory(directory)

    @contextmanager
    def reserve_storage(self, key_id: str, byte_count: int) -> Iterator[None]:
        """Counts `byte_count` until the block has recorded it. Raises OverloadedError if the storage is full."""
        with self._lock:
            usage = self.database.measure_usage(key_id)
            free_bytes = min(self._settings.job_max_bytes - usage.total_bytes, self._max_key_bytes - usage.key_bytes)
            if byte_count > max(0, free_bytes - self._unrecorded_bytes):
                raise OverloadedError("The job storage is full. Delete finished jobs, or raise RIGATINO_JOB_MAX_BYTES.")
            self._unrecorded_bytes += byte_count
        try:
            yield
        finally:
            with self._lock:
                self._unrecorded_bytes -= byte_count

    def _create_job(self, job_id: str, fingerprint: str, upload: Upload, caller: Caller) -> None:
        upload_bytes = sum(map(len, (*upload.files.values(), *upload.fields.values())))
        record = JobRecord(
            directory=create_directory_name(),
            fingerprint=fingerprint,
            key_name=caller.key_name,
            group=caller.group,
            ttl_seconds=self._settings.job_ttl_seconds,
            timeout_seconds=self._settings.job_timeout_seconds,
            trace_context={},
            stored_bytes=max(MIN_JOB_BYTES, 2 * upload_bytes),
        )
        propagate.inject(record.trace_context)
        if record.stored_bytes > self._max_key_bytes:
            raise TooLargeError(
                f"The job needs {record.stored_bytes:,} bytes of storage, and the limit is {self._max_key_bytes:,}. "
                "Raise RIGATINO_JOB_MAX_BYTES."
            )
        with self.reserve_storage(caller.key_id, record.stored_bytes):
            try:
                self.store.save_upload(record.directory, upload)
            except Exception:
                self.store.delete_directory(record.directory)
                raise
            if not self.database.enqueue_job(job_id, caller.key_id, record):  # a concurrent duplicate was first
                self.store.delete_directory(record.directory)

    def _find_unexpired_job(self, job_id: str) -> Job | None:
        job = self.database.find_job(job_id)
        if job and job.is_finished and job.expires_at <= datetime.now(UTC):
            self.remove_job(job_id, job.record.directory)
            return None
        return job


def _compute_fingerprint(upload: Upload) -> str:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in upload.files.items()}
    return hashlib.sha256(json.dumps([digests, upload.fields], sort_keys=True).encode()).hexdigest()
