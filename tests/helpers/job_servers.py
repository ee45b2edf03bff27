"""Real PostgreSQL and S3 servers on loopback, job workers, and a client for the job routes."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.helpers.processes import (
    RIGATINO_COMMAND,
    create_environment,
    find_executable,
    find_free_port,
    get_status,
    run_command,
    start_process,
    wait_until,
)

ASYNC = {"Prefer": "respond-async"}
_HINT = "run `make .tools/servers/installed`"
_NOBODY = 65534


@contextmanager
def start_postgres(log_directory):
    """Yield the URL of an empty database."""
    binaries = Path(find_executable("initdb", _HINT)).parent
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        # PostgreSQL does not run as root. Under another ID in a user namespace, it can still read a private checkout.
        prefix = ["unshare", f"--map-user={_NOBODY}"] if os.getuid() == 0 else []
        run_command(*prefix, binaries / "initdb", "-D", directory, "-U", "rigatino", "-E", "UTF8", "--no-sync")
        command = [*prefix, binaries / "postgres", "-D", directory, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with start_process(*command, log_path=log_directory / "postgres.log") as process:
            probe = [binaries / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.run(probe).returncode == 0)
            try:
                yield f"postgresql://rigatino@127.0.0.1:{port}/postgres"
            finally:
                process.send_signal(signal.SIGINT)  # SIGTERM would wait for every client


@contextmanager
def start_object_store(directory):
    """Run SeaweedFS with the bucket `jobs`, and yield the AWS_* variables that reach it."""
    services = ("master", "volume", "filer", "s3")
    ports = {f"{service}.port{suffix}": find_free_port() for service in services for suffix in ("", ".grpc")}
    data_directory = directory / "seaweedfs"
    data_directory.mkdir()
    flags = ["-ip=127.0.0.1", f"-dir={data_directory}", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
    flags += ["-master.raftHashicorp", "-volume.max=100", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0"]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    command = [find_executable("weed", _HINT), "server", *flags]
    credentials = {"AWS_ACCESS_KEY_ID": "rigatino", "AWS_SECRET_ACCESS_KEY": "test-secret"}
    options = {"log_path": directory / "seaweedfs.log", "cwd": data_directory, "env": os.environ | credentials}
    try:
        with start_process(*command, shutdown_timeout=0, **options):
            wait_until(lambda: get_status(f"{endpoint}/status") == 200)
            httpx.post(f"http://127.0.0.1:{ports['filer.port']}/buckets/jobs/", timeout=60).raise_for_status()
            yield credentials | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
    finally:
        for port in ports.values():
            for socket_path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket_path.unlink()


@contextmanager
def start_worker(directory, environment=None, **settings):
    """Run `rigatino worker`, and yield its process and its metrics URL."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/metrics"
    with start_process(
        *RIGATINO_COMMAND,
        "worker",
        f"--port={port}",
        log_path=directory / f"worker-{port}.log",
        ready_url=url,
        env=create_environment(**settings) | (environment or {}),
    ) as process:
        yield process, url


def submit_job(server, headers=None, **fields):
    """Return the path of a new job."""
    response = server.post(headers=ASYNC | (headers or {}), **fields)
    assert response.status_code == 202, response.text
    return response.headers["location"]


def get_job(server, path, headers=None):
    return httpx.get(server.url + path, headers=headers, timeout=60)


def wait_for_job(server, path, headers=None):
    """Return the job once it has finished."""
    wait_until(lambda: get_job(server, path, headers).json()["status"] not in ("queued", "running"))
    return get_job(server, path, headers).json()
