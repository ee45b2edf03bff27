"""A process that only runs jobs."""

import logging
import signal
import threading

from obstore.exceptions import BaseError
from prometheus_client import start_http_server
from sqlalchemy.exc import DBAPIError

from rigatino.errors import SetupError
from rigatino.service.access_log import configure_logging
from rigatino.service.data_plane import DataPlane
from rigatino.service.jobs.engine import JobEngine
from rigatino.service.jobs.locations import JobLocations
from rigatino.service.tracing import configure_tracing
from rigatino.settings import Settings

logger = logging.getLogger("rigatino")


def run_worker(host: str, port: int | None) -> None:
    """Returns after SIGTERM once the running jobs have finished, and after SIGINT once they are requeued.

    With `port`, serves /metrics there.
    """
    settings = Settings.load_for_server()
    if not settings.job_concurrency:
        raise SetupError("RIGATINO_JOB_CONCURRENCY is 0, so this worker would run no job. Set it to 1 or more.")
    locations = JobLocations.from_settings(settings)
    configure_logging()
    configure_tracing()
    data_plane = DataPlane.load(settings)
    stopped, drain_seconds = threading.Event(), settings.timeout_seconds
    try:
        if port is not None:
            start_http_server(port, host)
        signal.signal(signal.SIGTERM, lambda *_: stopped.set())
        engine = JobEngine(data_plane, locations)
    except (OSError, BaseError, DBAPIError) as error:
        raise SetupError(f"Cannot start the worker: {error}") from error
    logger.info("The worker is ready.")
    try:
        stopped.wait()
    except KeyboardInterrupt:
        drain_seconds = 0
    engine.stop(drain_seconds)
