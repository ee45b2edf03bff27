"""Runs 200 jobs across two gateways and two workers, kills one of each, and checks every result.

Usage: python -m loadtest.jobs. It starts PostgreSQL and SeaweedFS on loopback.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

import rigatino
from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.job_servers import ASYNC, get_job, start_object_store, start_postgres, start_worker, wait_for_job
from tests.helpers.processes import start_server, wait_until

JOB_COUNT = 200


def create_files(index):
    """Return an image and a mask that differ for each `index`."""
    height, width = 96 + index % 20, 128 + index // 20
    return {"image": encode_image(create_photo(height, width)), "mask": encode_image(create_box_mask(height, width))}


def submit_with_failover(gateways, index):
    for gateway in gateways[index % 2 :] + gateways[: index % 2]:
        try:
            response = gateway.post(**create_files(index), headers=ASYNC | {"Idempotency-Key": str(index)}, seed=index)
        except httpx.TransportError:
            continue
        return response.raise_for_status().headers["location"]
    sys.exit(f"No gateway accepted job {index}.")


def is_running_jobs(metrics_url):
    return "\nrigatino_running 0.0" not in httpx.get(metrics_url).text


def main():
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = {
            "environment": stack.enter_context(start_object_store(directory)),
            "job_database_url": stack.enter_context(start_postgres(directory)),
            "job_storage_url": "s3://jobs",
        }
        gateways = [stack.enter_context(start_server(directory, job_concurrency=0, **settings)) for _ in range(2)]
        (worker, metrics_url), _ = (stack.enter_context(start_worker(directory, **settings)) for _ in range(2))

        start, paths = time.monotonic(), []
        for index in range(JOB_COUNT):
            paths.append(submit_with_failover(gateways, index))
            if index == JOB_COUNT // 2:
                wait_until(lambda: is_running_jobs(metrics_url))
                worker.kill()
                gateways[0].process.kill()
        statuses = [wait_for_job(gateways[1], path)["status"] for path in paths]
        elapsed = time.monotonic() - start

        correct_count = 0
        for index, path in enumerate(paths):
            actual = get_job(gateways[1], f"{path}/result", {"Accept": "image/*"}).content
            correct_count += actual == rigatino.inpaint(**create_files(index), seed=index).image
        requeued_count = sum(log.read_text().count("Requeuing") for log in directory.glob("*.log"))
    print(f"{statuses.count('succeeded')} of {JOB_COUNT} succeeded in {elapsed:.0f} s; {correct_count} have the bytes")
    print(f"of the synchronous request. Jobs were requeued {requeued_count} times after the worker was killed.")
    return correct_count == JOB_COUNT


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
