"""Executes jobs on the data plane. DBOS allows one runner in a process."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from dbos import DBOS, DBOSPortableJSONSerializer
from dbos import error as dbos_error
from obstore.exceptions import GenericError
from opentelemetry import propagate
from sqlalchemy.exc import SQLAlchemyError
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from rigatino.errors import RigatinoError, UnavailableError
from rigatino.schemas.result import Result
from rigatino.service import metrics
from rigatino.service.callers import Caller
from rigatino.service.data_plane import DataPlane, ScheduledContext
from rigatino.service.jobs.database import APPLICATION_NAME, APPLICATION_VERSION
from rigatino.service.jobs.locations import JobLocations
from rigatino.service.jobs.manager import MIN_JOB_BYTES, JobManager
from rigatino.service.jobs.records import WORKFLOW_NAME, Job, JobError
from rigatino.service.tracing import tracer

logger = logging.getLogger("rigatino")

MAX_ATTEMPTS = 3
_HEARTBEAT_SECONDS = 0.5
_REVOCATION_ERRORS = (dbos_error.DBOSNonExistentWorkflowError, dbos_error.DBOSAwaitedWorkflowCancelledError)


class JobRunner:
    def __init__(self, data_plane: DataPlane, manager: JobManager, locations: JobLocations) -> None:
        self._data_plane, self._manager, self._queue_name = data_plane, manager, locations.queue_name
        self._database, self._store = manager.database, manager.store
        self._executions: dict[ScheduledContext, Job] = {}
        self._is_running = True
        self._database.register_queue(data_plane.settings.job_concurrency)

        @DBOS.workflow(name=WORKFLOW_NAME)
        def run_workflow(job_id: str) -> JobError | None:
            try:
                return DBOS.run_step({"name": "execute"}, self._execute_job, job_id)
            finally:
                threading.Timer(0.02, self.poll_queue).start()  # by then DBOS has released this job's slot

        DBOS(
            config={
                "name": APPLICATION_NAME,
                "application_version": APPLICATION_VERSION,
                "executor_id": secrets.token_hex(8),
                "system_database_url": locations.database_url,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 5,
                "log_level": "ERROR",
            }
        )
        logging.getLogger("dbos").addFilter(self._is_unexpected)
        DBOS.listen_queues([self._queue_name])
        try:
            DBOS.launch()
        except Exception:
            self.stop(drain_seconds=0)  # allows another attempt in this process
            raise

    def poll_queue(self) -> None:
        if self._is_running:
            DBOS.wake_queue(self._queue_name)

    def stop(self, drain_seconds: float) -> None:
        """Takes no new job. Jobs that still run after `drain_seconds` go back to the queue."""
        self._is_running = False
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=round(drain_seconds))
        for context, job in list(self._executions.items()):
            with suppress(SQLAlchemyError):  # then the lease expires instead
                self._database.update_job(job.id, attempt_count=job.record.attempt_count)
                self._database.requeue_job(job.id)
            context.cancel()

    def _is_unexpected(self, record: logging.LogRecord) -> bool:
        """DBOS logs an error for each execution that was deleted, canceled or interrupted by a shutdown."""
        return self._is_running and not (record.exc_info and isinstance(record.exc_info[1], _REVOCATION_ERRORS))

    def _retry[T](self, function: Callable[..., T], *args: object, **kwargs: object) -> T:
        """Calls `function` until Triton, the store and the database are reachable."""
        retrying = Retrying(
            retry=retry_if_exception_type((UnavailableError, GenericError, SQLAlchemyError)),
            stop=stop_after_delay(self._data_plane.settings.timeout_seconds),
            wait=wait_fixed(1),
            reraise=True,
        )
        return retrying(function, *args, **kwargs)

    def _execute_job(self, job_id: str) -> JobError | None:
        job = self._retry(self._database.find_job, job_id)
        if job is None:
            return None
        parent_span = propagate.extract(job.record.trace_context)
        with tracer.start_as_current_span("job", parent_span, attributes={"rigatino.job_id": job_id}):
            caller = Caller(job.record.key_name, job.key_id, job.record.group)
            context = ScheduledContext(self._data_plane.scheduler, caller, job.record.timeout_seconds)
            start, error = time.monotonic(), None
            self._executions[context] = job
            try:
                self._supervise_attempt(job, context)
            except RigatinoError as cause:
                error = cause.status, str(cause)
            except Exception:
                logger.exception("Job failed.", extra={"job_id": job_id})
                error = 500, f"Internal error. The log has the cause under job_id {job_id}."
            finally:
                del self._executions[context]
        if context.canceled:  # the job was deleted or canceled, or belongs to another execution now
            if self._database.find_job(job_id) is None:
                self._store.delete_directory(job.record.directory)
            return error
        if error:
            self._retry(self._store.delete_directory, job.record.directory)
            self._retry(self._database.update_job, job_id, stored_bytes=MIN_JOB_BYTES)
        metrics.JOBS_COMPLETED.labels("failed" if error else "succeeded").inc()
        fields = {"job_id": job_id, "key": caller.key_name, "status": error[0] if error else 200}
        logger.info("Job finished.", extra=fields | {"ms": round(1000 * (time.monotonic() - start), 1)})
        return error

    def _supervise_attempt(self, job: Job, context: ScheduledContext) -> None:
        """Renews the job's lease while another thread processes it, and cancels `context` if the job is revoked."""
        if job.record.attempt_count >= MAX_ATTEMPTS:
            raise RigatinoError(f"{MAX_ATTEMPTS} workers died while running this job. It may need more memory.")
        execution_id, attempt_count = secrets.token_hex(8), job.record.attempt_count + 1
        self._retry(self._database.update_job, job.id, execution_id=execution_id, attempt_count=attempt_count)
        with ThreadPoolExecutor(1, "job") as executor:
            future = executor.submit(self._retry, self._process_job, job, context)
            while not future.done():
                wait([future], _HEARTBEAT_SECONDS)
                self._send_heartbeat(job, execution_id, context)
        future.result()

    def _send_heartbeat(self, job: Job, execution_id: str, context: ScheduledContext) -> None:
        try:
            current = self._database.find_job(job.id)
            if current and current.status == "running" and current.record.execution_id == execution_id:
                progress = max(current.record.progress, min(0.99, round(context.progress, 3)))
                self._database.update_job(job.id, progress=progress)
            else:
                context.cancel()
        except SQLAlchemyError as error:
            logger.warning("Cannot renew the job's lease: %s", type(error).__name__, extra={"job_id": job.id})

    def _process_job(self, job: Job, context: ScheduledContext) -> None:
        """Is idempotent: an attempt that finds a stored result only completes the cleanup."""
        context.raise_if_stopped()
        data_plane, directory = self._data_plane, job.record.directory
        if self._store.get_result_size(directory) is None:
            request = data_plane.open_request(self._store.load_upload(directory))
            future = data_plane.submit(data_plane.inpainter.run, request, context, is_job=True)
            del request
            self._retry(self._save_result, job, future.result(), context)
        result_bytes = self._store.get_result_size(directory) or 0
        self._store.delete_inputs(directory)
        self._database.update_job(job.id, result_bytes=result_bytes, stored_bytes=max(MIN_JOB_BYTES, result_bytes))

    def _save_result(self, job: Job, result: Result, context: ScheduledContext) -> None:
        context.raise_if_stopped()
        result_bytes = sum(len(file.content) for file in result.get_files().values())
        excess_bytes = max(0, result_bytes - job.record.stored_bytes // 2)  # half was reserved for the result
        with self._manager.reserve_storage(job.key_id, excess_bytes):
            self._database.update_job(job.id, stored_bytes=job.record.stored_bytes + excess_bytes)
        self._store.save_result(job.record.directory, result)
