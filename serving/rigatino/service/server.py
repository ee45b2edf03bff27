"""Runs the BentoML service on uvicorn."""

import os
import signal
import socket
import sys
import tempfile
from functools import partial

import uvicorn

from rigatino.errors import SetupError
from rigatino.inpainter import Inpainter
from rigatino.service.access_log import configure_logging
from rigatino.service.data_plane import DataPlane
from rigatino.service.http_protocol import LimitedHttpProtocol, raise_open_file_limit
from rigatino.settings import Settings


def serve(host: str, port: int) -> None:
    """Returns after SIGINT or SIGTERM, once the requests in flight have completed."""
    settings = Settings.load_for_server()
    _check_address(host, port)
    if settings.workers > 1:
        DataPlane(settings, Inpainter(settings))  # raises one SetupError, instead of a traceback in each worker
    raise_open_file_limit()
    # uvicorn raises SIGTERM again after draining, and the default handler would skip the cleanup.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="rigatino-") as temporary_directory:
        os.environ.setdefault("BENTOML_HOME", os.path.join(temporary_directory, "bentoml"))
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = temporary_directory
        configure_logging()
        uvicorn.run(
            "rigatino.service.bento:create_server_app",
            factory=True,
            host=host,
            port=port,
            workers=settings.workers,
            http=partial(LimitedHttpProtocol, idle_timeout_seconds=settings.idle_timeout_seconds),  # type: ignore[arg-type]
            log_config=None,
            access_log=False,
            timeout_keep_alive=75,  # above a load balancer's, so that it never reuses a closing connection
            timeout_worker_healthcheck=60,
        )


def _check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise SetupError(f"Cannot listen on {host}:{port} ({error}). Choose another --host or --port.") from error
