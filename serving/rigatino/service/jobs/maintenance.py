"""Requeues abandoned jobs, deletes expired ones and updates the gauges. Every gateway and worker runs this."""

import logging
import threading
import time

from rigatino.service import metrics
from rigatino.service.jobs.manager import JobManager

logger = logging.getLogger("rigatino")

_INTERVAL_SECONDS = 1
_ORPHAN_INTERVAL_SECONDS = 600
_MIN_ORPHAN_AGE_SECONDS = 3600  # longer than any upload to the store


class Maintenance:
    def __init__(self, manager: JobManager, lease_seconds: float) -> None:
        self._manager, self._database, self._lease_seconds = manager, manager.database, lease_seconds
        self._first_seen: dict[tuple[str, int], float] = {}
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="job-maintenance", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(10)

    def _run(self) -> None:
        next_orphan_check, is_failing = 0.0, False
        while not self._stopped.is_set():
            try:
                self._update_gauges()
                self._requeue_abandoned_jobs()
                self._remove_old_jobs()
                if time.monotonic() >= next_orphan_check:
                    next_orphan_check = time.monotonic() + _ORPHAN_INTERVAL_SECONDS
                    self._remove_orphans()
                is_failing = False
            except Exception:
                if not is_failing:
                    logger.exception("Job maintenance failed, and will be retried.")
                is_failing = True
                self._first_seen.clear()  # workers could not renew their leases either
            self._stopped.wait(_INTERVAL_SECONDS)

    def _update_gauges(self) -> None:
        for status, count in self._database.count_unfinished_jobs().items():
            metrics.JOBS.labels(status).set(count)
        metrics.JOB_BYTES.set(self._database.measure_usage().total_bytes)

    def _requeue_abandoned_jobs(self) -> None:
        """Measures each lease with this process's clock, so the clocks of other machines do not matter."""
        now = time.monotonic()
        self._first_seen = {lease: self._first_seen.get(lease, now) for lease in self._database.list_leases()}
        for (job_id, _), first_seen in self._first_seen.items():
            if now - first_seen > self._lease_seconds:
                logger.warning("Requeuing a job whose worker stopped responding.", extra={"job_id": job_id})
                self._database.requeue_job(job_id)

    def _remove_old_jobs(self) -> None:
        for job_id, directory in self._database.list_overdue_jobs():
            self._database.cancel_job(job_id)
            self._manager.store.delete_inputs(directory)
        for job_id, directory in self._database.list_expired_jobs():
            self._manager.remove_job(job_id, directory)

    def _remove_orphans(self) -> None:
        """Deletes the files of a process that was killed between writing to the store and to the database."""
        store = self._manager.store
        for directory in store.list_directories(_MIN_ORPHAN_AGE_SECONDS) - self._database.list_directories():
            store.delete_directory(directory)
