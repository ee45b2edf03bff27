"""Reads and changes jobs in DBOS's system database, where each job is one workflow."""

import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowStatus
from dbos import error as dbos_error

from rigatino.service.jobs.locations import JobLocations
from rigatino.service.jobs.records import FORMAT_VERSION, WORKFLOW_NAME, Job, JobError, JobRecord, JobStatus

APPLICATION_NAME = "rigatino"
APPLICATION_VERSION = f"rigatino-{FORMAT_VERSION}"  # the same in every release, so that jobs survive an upgrade
_UNFINISHED_STATUSES: dict[str, JobStatus] = {"ENQUEUED": "queued", "PENDING": "running"}


class Usage(NamedTuple):
    total_bytes: int
    key_bytes: int


class JobDatabase:
    def __init__(self, locations: JobLocations) -> None:
        self._queue_name = locations.queue_name
        connect_args = {"connect_timeout": 5} if locations.server_url else {"timeout": 30}
        self._engine = sa.create_engine(locations.database_url, connect_args=connect_args, pool_pre_ping=True)
        with self._engine.connect() as connection:  # fails quickly, where the migration would retry
            if not locations.server_url:
                connection.execute(sa.text("PRAGMA journal_mode=WAL"))
        DBOS.migrate(locations.database_url)
        self._client = DBOSClient(
            system_database_url=locations.database_url,
            application_name=APPLICATION_NAME,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
        )
        # The client cannot aggregate or filter by attribute ranges, so those queries read its documented table.
        names = "workflow_uuid", "name", "status", "authenticated_user", "created_at", "updated_at"
        schema = "dbos" if locations.server_url else None
        table = sa.table("workflow_status", *map(sa.column, names), sa.column("attributes", sa.JSON), schema=schema)
        self._columns = table.c

    def close(self) -> None:
        self._client.destroy()
        self._engine.dispose()

    def register_queue(self, worker_concurrency: int) -> None:
        """The queue has a partition for each caller group, and workers visit the partitions in random order."""
        self._client.register_queue(
            self._queue_name,
            worker_concurrency=worker_concurrency,
            partition_worker_concurrency=worker_concurrency,
            polling_interval_sec=0.25,
            on_conflict="always_update",
        )

    def enqueue_job(self, job_id: str, key_id: str, record: JobRecord) -> bool:
        """Returns False if `job_id` exists."""
        try:
            self._client.enqueue(
                {
                    "workflow_name": WORKFLOW_NAME,
                    "workflow_id": job_id,
                    "workflow_id_reuse_policy": "reject",
                    "queue_name": self._queue_name,
                    "queue_partition_key": f"group-{record.group}",
                    "app_version": APPLICATION_VERSION,
                    "authenticated_user": key_id,
                    "attributes": record.model_dump(),
                },
                job_id,
            )
        except dbos_error.DBOSWorkflowIDInUseError:
            return False
        return True

    def find_job(self, job_id: str) -> Job | None:
        workflows = self._client.list_workflows(workflow_ids=[job_id], name=WORKFLOW_NAME, load_input=False)
        return _convert_workflow(workflows[0]) if workflows else None

    def update_job(self, job_id: str, **record_fields: object) -> None:
        """Also renews the lease of a running job. Does nothing if the job was deleted."""
        try:
            self._client.update_workflow_attributes(job_id, record_fields, merge=True)
        except dbos_error.DBOSNonExistentWorkflowError:
            return

    def requeue_job(self, job_id: str) -> None:
        """The current execution loses its right to record an outcome."""
        try:
            self._client.resume_workflow(job_id)
        except dbos_error.DBOSNonExistentWorkflowError:
            return

    def cancel_job(self, job_id: str) -> None:
        self._client.cancel_workflow(job_id)

    def delete_job(self, job_id: str) -> None:
        self._client.delete_workflow(job_id)

    def measure_usage(self, key_id: str = "") -> Usage:
        stored_bytes = self._get_number("stored_bytes")
        key_bytes = sa.case((sa.func.coalesce(self._columns.authenticated_user, "") == key_id, stored_bytes), else_=0)
        [totals] = self._select([sa.func.sum(stored_bytes), sa.func.sum(key_bytes)])
        return Usage(*(int(total or 0) for total in totals))

    def count_unfinished_jobs(self) -> dict[JobStatus, int]:
        counts = [sa.func.count().filter(self._columns.status == status) for status in _UNFINISHED_STATUSES]
        [row] = self._select(counts, self._columns.status.in_(_UNFINISHED_STATUSES))
        return dict(zip(_UNFINISHED_STATUSES.values(), row, strict=True))

    def list_leases(self) -> set[tuple[str, int]]:
        """Returns the ID and the last update time of each running job."""
        columns = self._columns
        return set(self._select([columns.workflow_uuid, columns.updated_at], columns.status == "PENDING"))

    def list_overdue_jobs(self) -> list[tuple[str, str]]:
        """Returns the ID and the directory of each unfinished job that is past its timeout."""
        deadline_ms = self._columns.created_at + 1000 * self._get_number("timeout_seconds")
        return self._list_jobs(self._columns.status.in_(_UNFINISHED_STATUSES), deadline_ms < 1000 * time.time())

    def list_expired_jobs(self) -> list[tuple[str, str]]:
        expiry_ms = self._columns.updated_at + 1000 * self._get_number("ttl_seconds")
        return self._list_jobs(self._columns.status.not_in(_UNFINISHED_STATUSES), expiry_ms < 1000 * time.time())

    def list_directories(self) -> set[str]:
        return {directory for _, directory in self._list_jobs()}

    def _get_number(self, record_field: str) -> sa.ColumnElement[float]:
        return self._columns.attributes[record_field].as_float()

    def _list_jobs(self, *conditions: sa.ColumnElement[bool]) -> list[tuple[str, str]]:
        directory = self._columns.attributes["directory"].as_string()
        return self._select([self._columns.workflow_uuid, directory], *conditions)

    def _select(self, columns: list[Any], *conditions: sa.ColumnElement[bool]) -> list[Any]:
        query = sa.select(*columns).where(self._columns.name == WORKFLOW_NAME, *conditions)
        with self._engine.connect() as connection:
            return [tuple(row) for row in connection.execute(query)]


def _convert_workflow(workflow: WorkflowStatus) -> Job:
    record = JobRecord.model_validate(workflow.attributes)
    status: JobStatus
    error: JobError | None = None
    finished_at = (workflow.updated_at or 0) / 1000
    if workflow.status in _UNFINISHED_STATUSES:
        status, finished_at = _UNFINISHED_STATUSES[workflow.status], time.time()  # at the earliest
    elif workflow.status == "CANCELLED":
        hint = "Add workers, or raise RIGATINO_JOB_TIMEOUT_SECONDS."
        status, error = "canceled", (504, f"The job did not finish within {record.timeout_seconds:g} s. {hint}")
    elif workflow.status != "SUCCESS":
        status, error = "failed", (500, f"Internal error. The log has the cause under job_id {workflow.workflow_id}.")
    elif workflow.output:
        status, error = "failed", tuple(workflow.output)
    else:
        status = "succeeded"
    expires_at = datetime.fromtimestamp(finished_at + record.ttl_seconds, UTC)
    return Job(workflow.workflow_id, workflow.authenticated_user or "", status, expires_at, error, record)
