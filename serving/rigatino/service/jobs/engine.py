"""Starts and stops the job components of one process."""

from rigatino.service.callers import Caller
from rigatino.service.data_plane import DataPlane, Upload
from rigatino.service.jobs.locations import JobLocations
from rigatino.service.jobs.maintenance import Maintenance
from rigatino.service.jobs.manager import JobManager
from rigatino.service.jobs.records import Job
from rigatino.service.jobs.runner import JobRunner


class JobEngine:
    def __init__(self, data_plane: DataPlane, locations: JobLocations) -> None:
        settings = data_plane.settings
        self.manager = JobManager(settings, locations)
        self._runner = JobRunner(data_plane, self.manager, locations) if settings.job_concurrency else None
        self._maintenance = Maintenance(self.manager, settings.job_lease_seconds)

    def submit_job(self, upload: Upload, caller: Caller, idempotency_key: str) -> Job:
        job = self.manager.submit_job(upload, caller, idempotency_key)
        if self._runner:
            self._runner.poll_queue()
        return job

    def stop(self, drain_seconds: float) -> None:
        self._maintenance.stop()
        if self._runner:
            self._runner.stop(drain_seconds)
        self.manager.database.close()
