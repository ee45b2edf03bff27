"""A mix of thumbnails, phone photos and scans, with every response checked. `make loadtest` runs it."""

import logging
import os
import tomllib
from pathlib import Path

from locust import HttpUser, between, events

from loadtest.uploads import HEADERS, UPLOAD_TYPES, create_uploads, sample_request

TARGETS = tomllib.loads(Path(__file__).with_name("targets.toml").read_text())[os.environ.get("PROFILE", "cpu")]


def create_task(type_name):
    create_uploads(type_name)

    def send_request(user):
        upload, seed = sample_request(type_name)
        form = {"files": upload.files, "data": {"seed": seed}, "headers": HEADERS, "timeout": 120}
        with user.client.post("/inpaint", name=type_name, catch_response=True, **form) as response:
            if response.status_code != 200:
                response.failure(f"status {response.status_code}")
            elif error := upload.find_error(response.json(), seed):
                response.failure(error)

    return send_request


class InpaintUser(HttpUser):
    wait_time = between(0.1, 0.5)
    tasks = {create_task(name): upload.traffic_weight for name, upload in UPLOAD_TYPES.items()}  # noqa: RUF012


@events.quitting.add_listener
def check_targets(environment, **_):
    total, violations = environment.stats.total, []
    if not total.num_requests or total.fail_ratio > TARGETS["max_failure_ratio"] or environment.runner.exceptions:
        violations.append(f"{total.num_failures} of {total.num_requests} requests failed, or a response was malformed")
    for type_name, limit in TARGETS["p95_seconds"].items():
        seconds = environment.stats.get(type_name, "POST").get_response_time_percentile(0.95) / 1000
        if seconds > limit:
            violations.append(f"{type_name}: the 95th percentile is {seconds} s, and the target is {limit} s")
    for violation in violations:
        logging.error(violation)
    environment.process_exit_code = 1 if violations else 0
