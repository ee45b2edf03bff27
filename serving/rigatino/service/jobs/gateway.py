"""The job operations of a gateway, as coroutines. The job engine is loaded only once jobs are in use."""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from rigatino.errors import NotFoundError, RigatinoError, UnavailableError
from rigatino.schemas.result import Result
from rigatino.service.callers import Caller
from rigatino.service.data_plane import DataPlane, Upload
from rigatino.service.jobs.locations import JobLocations
from rigatino.service.jobs.records import Job

if TYPE_CHECKING:
    from rigatino.service.jobs.engine import JobEngine

logger = logging.getLogger("rigatino")

_RESTART_SECONDS = 5


class JobGateway:
    def __init__(self, data_plane: DataPlane) -> None:
        self._data_plane = data_plane
        settings = data_plane.settings
        self._locations = JobLocations.from_settings(settings)
        self.is_enabled = bool(settings.job_concurrency or settings.job_database_url or settings.job_directory)
        self._engine: JobEngine | None = None
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        # With its own threads, a database outage cannot delay synchronous requests.
        self._executor = ThreadPoolExecutor(8, "job-gateway")

    def start(self) -> None:
        """Resumes stored jobs in the background."""
        if self.is_enabled:
            threading.Thread(target=self._start_engine_when_needed, name="job-startup", daemon=True).start()

    async def stop(self) -> None:
        self._stopped.set()
        await asyncio.to_thread(self._stop_engine)

    async def submit_job(self, upload: Upload, caller: Caller, idempotency_key: str) -> Job:
        return await self._call(lambda engine: engine.submit_job(upload, caller, idempotency_key))

    async def get_job(self, job_id: str, caller: Caller) -> Job:
        self._check_has_database()
        return await self._call(lambda engine: engine.manager.get_job(job_id, caller))

    async def load_result(self, job: Job) -> Result:
        return await self._call(lambda engine: engine.manager.load_result(job))

    async def delete_job(self, job_id: str, caller: Caller) -> None:
        self._check_has_database()
        await self._call(lambda engine: engine.manager.delete_job(job_id, caller))

    def _check_has_database(self) -> None:
        if not (self.is_enabled and self._locations.has_database()):
            raise NotFoundError("The job does not exist.")

    async def _call[T](self, operation: Callable[[JobEngine], T]) -> T:
        context = contextvars.copy_context()  # holds the current trace span
        try:
            return await asyncio.wrap_future(self._executor.submit(context.run, lambda: operation(self._get_engine())))
        except RigatinoError:
            raise
        except Exception as error:  # the drivers of databases and object stores share no other base class
            logger.exception("A job operation failed.")
            raise UnavailableError("The job database or storage is unavailable. The log has the cause.") from error

    def _get_engine(self) -> JobEngine:
        with self._lock:
            if self._stopped.is_set():
                raise UnavailableError("The service is shutting down.")
            if self._engine is None:
                from rigatino.service.jobs.engine import JobEngine

                self._engine = JobEngine(self._data_plane, self._locations)
            return self._engine

    def _start_engine_when_needed(self) -> None:
        """Another process may create the database later, and this one must then take over if that one dies."""
        while self._engine is None and not self._stopped.is_set():
            try:
                if self._locations.has_database():
                    self._get_engine()
            except Exception as error:
                logger.warning("Cannot start the job engine: %s", error)
            self._stopped.wait(_RESTART_SECONDS)

    def _stop_engine(self) -> None:
        with self._lock:
            if self._engine:
                self._engine.stop(drain_seconds=0)
