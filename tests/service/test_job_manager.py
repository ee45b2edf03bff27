"""Storage limits, timeouts and attempts, on a real SQLite database in this process."""

import secrets

import numpy as np
import pytest

from rigatino import OverloadedError, Settings, TooLargeError
from rigatino.service.callers import Caller
from rigatino.service.data_plane import DataPlane, Upload
from rigatino.service.jobs.locations import JobLocations
from rigatino.service.jobs.maintenance import Maintenance
from rigatino.service.jobs.manager import JobManager
from rigatino.service.jobs.runner import MAX_ATTEMPTS, JobRunner
from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.processes import wait_until

ALICE, BOB, CAROL = (Caller(name, name, name) for name in ("alice", "bob", "carol"))
UPLOAD = Upload({"image": encode_image(create_photo()), "mask": encode_image(create_box_mask())}, {})


@pytest.fixture
def create_manager(tmp_path):
    managers = []

    def create(**overrides):
        settings = Settings(job_directory=tmp_path, **overrides)
        managers.append(JobManager(settings, JobLocations.from_settings(settings)))
        return managers[-1]

    yield create
    for manager in managers:
        manager.database.close()


def run_job(manager, job, inpainter, tmp_path):
    settings = Settings(job_directory=tmp_path)
    runner = JobRunner(DataPlane(settings, inpainter), manager, JobLocations.from_settings(settings))
    try:
        wait_until(lambda: manager.get_job(job.id, ALICE).is_finished)
    finally:
        runner.stop(drain_seconds=0)
    return manager.get_job(job.id, ALICE)


def test_storage_is_bounded_and_one_key_gets_at_most_half(create_manager):
    manager = create_manager(job_max_bytes=4_000_000, api_keys="a,b,c")
    first, _ = (manager.submit_job(UPLOAD, ALICE, "") for _ in range(2))
    with pytest.raises(OverloadedError, match="RIGATINO_JOB_MAX_BYTES"):
        manager.submit_job(UPLOAD, ALICE, "")
    for _ in range(2):
        manager.submit_job(UPLOAD, BOB, "")
    with pytest.raises(OverloadedError):
        manager.submit_job(UPLOAD, CAROL, "")
    manager.delete_job(first.id, ALICE)
    assert manager.submit_job(UPLOAD, CAROL, "").status == "queued"


def test_anonymous_clients_do_not_share_idempotency_keys(create_manager):
    manager = create_manager()
    first, second = (manager.submit_job(UPLOAD, Caller("anonymous", "", address), "1") for address in ("a", "b"))
    assert first.id != second.id


def test_a_job_that_can_never_fit_is_too_large(create_manager):
    with pytest.raises(TooLargeError):
        create_manager(job_max_bytes=4_000_000).submit_job(
            Upload({"image": secrets.token_bytes(3_000_000)}, {}), BOB, ""
        )


def test_a_result_that_exceeds_the_storage_limit_is_not_stored(create_manager, inpainter, tmp_path):
    manager = create_manager(job_max_bytes=1_000_000)
    files = {
        "image": encode_image(create_photo(1000, 1000), "JPEG"),
        "mask": encode_image(np.zeros((1000, 1000), bool)),
    }
    job = manager.submit_job(Upload(files, {"format": "png"}), ALICE, "")
    job = run_job(manager, job, inpainter, tmp_path)
    assert (job.status, job.error[0]) == ("failed", 429)
    assert not manager.store.list_directories(min_age_seconds=-1)


def test_a_job_that_keeps_killing_its_worker_fails(create_manager, inpainter, tmp_path):
    manager = create_manager()
    job = manager.submit_job(UPLOAD, ALICE, "")
    manager.database.update_job(job.id, attempt_count=MAX_ATTEMPTS)
    job = run_job(manager, job, inpainter, tmp_path)
    assert job.status == "failed"
    assert "workers died" in job.error[1]


def test_a_job_that_no_worker_runs_is_canceled_at_its_timeout(create_manager, tmp_path):
    manager = create_manager(job_timeout_seconds=0.1)
    job = manager.submit_job(UPLOAD, ALICE, "")
    maintenance = Maintenance(manager, lease_seconds=2)
    wait_until(lambda: manager.get_job(job.id, ALICE).is_finished)
    maintenance.stop()
    job = manager.get_job(job.id, ALICE)
    assert (job.status, job.error[0]) == ("canceled", 504)
    assert not list(tmp_path.glob("files/*/*"))
