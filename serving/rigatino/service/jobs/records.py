"""The state of a job, as it is stored and as it is reported."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from rigatino.errors import ConflictError, create_error

FORMAT_VERSION = 1
WORKFLOW_NAME = "rigatino.inpaint"

type JobStatus = Literal["queued", "running", "succeeded", "failed", "canceled"]
type JobError = tuple[int, str]  # HTTP status and detail


class JobRecord(BaseModel):
    """The attributes of a job's workflow. The field names are a stored format."""

    format_version: int = FORMAT_VERSION
    directory: str  # in the store; unlike the job ID, it is never reused
    fingerprint: str  # of the request, if it had an idempotency key
    key_name: str
    group: str
    ttl_seconds: float
    timeout_seconds: float
    trace_context: dict[str, str]
    stored_bytes: int  # until the job finishes, this includes an estimate of its result
    result_bytes: int = 0
    progress: float = 0
    attempt_count: int = 0
    execution_id: str = ""  # identifies the current attempt


@dataclass(frozen=True)
class Job:
    id: str
    key_id: str
    status: JobStatus
    expires_at: datetime
    error: JobError | None
    record: JobRecord

    @property
    def is_finished(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def progress(self) -> float:
        return 1.0 if self.status == "succeeded" else self.record.progress

    def check_succeeded(self) -> None:
        """Raises the job's error, or ConflictError if it is unfinished."""
        if self.error:
            raise create_error(*self.error)
        if not self.is_finished:
            raise ConflictError(f"The job is {self.status}. Poll /jobs/{self.id} until it has succeeded.")
