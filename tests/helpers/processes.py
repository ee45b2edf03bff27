"""Subprocesses and real servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from tests.helpers.images import create_box_mask, create_photo, encode_image

ROOT = Path(__file__).parents[2]
RIGATINO_COMMAND = (sys.executable, "-m", "rigatino")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout_seconds} s"
        time.sleep(0.05)


def get_status(url):
    """Return the status code of a GET request, or None if the connection fails."""
    try:
        return httpx.get(url).status_code
    except httpx.TransportError:
        return None


def skip_unless(condition, reason):
    """Skip the test if `condition` is false. With CI set, fail it instead."""
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def find_executable(name, hint):
    """Return the path of a program in .tools/servers, this environment or PATH. `hint` says how to install it."""
    directories = [str(ROOT / ".tools/servers/bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    path = shutil.which(name, path=os.pathsep.join(directories))
    skip_unless(path, f"{name} is missing: {hint}")
    return path


def run_command(*command, **run_options):
    """Return the standard output of a command that must succeed."""
    completed = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1200, **run_options)
    assert completed.returncode == 0, (completed.stdout + completed.stderr)[-4000:]
    return completed.stdout


@contextmanager
def start_process(*command, log_path, ready_url=None, shutdown_timeout=10, **popen_options):
    """Yield a Popen, once `ready_url` returns 200 if it is given. On exit, stop its whole process group."""
    with log_path.open("a") as log_file:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log_file, stderr=log_file, start_new_session=True, **popen_options
        )
    try:
        if ready_url:
            wait_until(lambda: process.poll() is not None or get_status(ready_url) == 200)
            assert process.poll() is None, log_path.read_text()[-4000:]
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(shutdown_timeout)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def create_environment(**settings):
    """Return a copy of os.environ with each keyword argument as a RIGATINO_* variable."""
    return os.environ | {f"RIGATINO_{name.upper()}": str(value) for name, value in settings.items()}


class Server(NamedTuple):
    url: str
    process: subprocess.Popen
    log_path: Path

    def post(self, image=None, mask=None, headers=None, **fields):
        """POST /inpaint with encoded files, which default to the sample photo and box mask."""
        files = {
            "image": encode_image(create_photo()) if image is None else image,
            "mask": encode_image(create_box_mask()) if mask is None else mask,
        }
        return httpx.post(f"{self.url}/inpaint", files=files, data=fields, headers=headers, timeout=120)

    def get_metric(self, series_prefix):
        """Return the sum of the Prometheus samples whose line starts with `series_prefix`."""
        lines = httpx.get(f"{self.url}/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series_prefix))


@contextmanager
def start_server(directory, command=RIGATINO_COMMAND, environment=None, **settings):
    """Run `rigatino serve` in `directory`. Settings become RIGATINO_* variables; `environment` adds others."""
    port = find_free_port()
    url, log_path = f"http://127.0.0.1:{port}", directory / f"server-{port}.log"
    with start_process(
        *command,
        "serve",
        f"--port={port}",
        log_path=log_path,
        ready_url=f"{url}/livez",
        shutdown_timeout=60,
        env=create_environment(**{"job_directory": directory / "jobs", **settings}) | (environment or {}),
        cwd=directory,
    ) as process:
        yield Server(url, process, log_path)


class TritonServer(NamedTuple):
    http_url: str
    grpc_address: str
    metrics_port: int
    process: subprocess.Popen


@contextmanager
def start_triton(directory, *flags, grpc_port=None, repository=ROOT / "model_repository"):
    """Run the real tritonserver of `make triton`, with its log in `directory`."""
    skip_unless((ROOT / ".tools/triton/installed").exists(), "Triton is missing: run `make .tools/triton/installed`")
    grpc_port, http_port, metrics_port = grpc_port or find_free_port(), find_free_port(), find_free_port()
    http_url = f"http://127.0.0.1:{http_port}"
    with start_process(
        ROOT / "local-triton/run.sh",
        f"--model-repository={repository}",
        f"--grpc-port={grpc_port}",
        f"--http-port={http_port}",
        f"--metrics-port={metrics_port}",
        *flags,
        log_path=directory / f"triton-{http_port}.log",
        ready_url=f"{http_url}/v2/health/ready",
    ) as process:
        yield TritonServer(http_url, f"127.0.0.1:{grpc_port}", metrics_port, process)
