"""Jobs on the embedded engine: SQLite and a directory."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.job_servers import ASYNC, get_job, submit_job, wait_for_job
from tests.helpers.processes import start_server, wait_until
from tests.helpers.service_requests import create_heavy_files

ALICE, BOB = ({"Authorization": f"Bearer {key}"} for key in ("first", "second"))


@pytest.fixture(scope="module")
def job_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs") / "store"


@pytest.fixture(scope="module")
def gateway(job_directory):
    with start_server(job_directory.parent, job_directory=job_directory, api_keys="first,second") as server:
        yield server


def list_stored_files(job_directory):
    return {os.path.join(parent, name) for parent, _, names in os.walk(job_directory / "files") for name in names}


def test_nothing_is_written_before_the_first_job(gateway, job_directory):
    assert get_job(gateway, f"/jobs/{'0' * 32}", ALICE).status_code == 404
    assert not job_directory.exists()


def test_a_job_returns_what_the_synchronous_request_returns(gateway):
    fields = {"maps": "heatmap", "variants": 2, "mask": encode_image(create_box_mask(48, 64))}
    path = submit_job(gateway, ALICE, **fields)
    job = wait_for_job(gateway, path, ALICE)
    expires_at = datetime.fromisoformat(job.pop("expires_at"))
    assert job == {"id": path.removeprefix("/jobs/"), "status": "succeeded", "progress": 1, "error": None}
    assert timedelta(hours=23) < expires_at - datetime.now(UTC) <= timedelta(hours=24)

    actual, expected = get_job(gateway, f"{path}/result", ALICE), gateway.post(headers=ALICE, **fields)
    assert actual.json() | {"timings_ms": None} == expected.json() | {"timings_ms": None}
    headers = ALICE | {"Accept": "image/*"}
    actual, expected = get_job(gateway, f"{path}/result", headers), gateway.post(headers=headers, **fields)
    assert actual.content == expected.content
    assert actual.headers["rigatino-warnings"] == expected.headers["rigatino-warnings"]


def test_only_the_result_stays_on_disk_and_only_the_owner_can_read_it(gateway, job_directory):
    before = list_stored_files(job_directory)
    wait_for_job(gateway, submit_job(gateway, ALICE), ALICE)
    assert [os.path.basename(path) for path in list_stored_files(job_directory) - before] == ["result"]
    assert job_directory.stat().st_mode & 0o077 == 0


def test_a_job_is_visible_only_to_its_key(gateway):
    path = submit_job(gateway, ALICE)
    for headers, status in ((BOB, 404), ({}, 401)):
        assert get_job(gateway, path, headers).status_code == status
        assert get_job(gateway, f"{path}/result", headers).status_code == status
        assert httpx.delete(gateway.url + path, headers=headers).status_code == status
    assert wait_for_job(gateway, path, ALICE)["status"] == "succeeded"


def test_an_idempotency_key_identifies_one_request_of_one_api_key(gateway):
    idempotency = {"Idempotency-Key": "scan-17"}
    with ThreadPoolExecutor(4) as executor:
        [path] = set(executor.map(lambda _: submit_job(gateway, ALICE | idempotency), range(4)))
    assert wait_for_job(gateway, path, ALICE)["status"] == "succeeded"
    assert submit_job(gateway, ALICE | idempotency) == path
    different = gateway.post(headers=ASYNC | ALICE | idempotency, seed=1)
    assert different.status_code == 422
    assert "Idempotency-Key" in different.json()["detail"]
    assert wait_for_job(gateway, submit_job(gateway, BOB | idempotency, seed=1), BOB)["status"] == "succeeded"


def test_invalid_options_are_rejected_without_a_job(gateway):
    assert gateway.post(headers=ASYNC | ALICE, iterations=9).status_code == 422
    assert gateway.post(b"text", headers=ASYNC | ALICE).status_code == 415


def test_a_failed_job_has_the_error_of_the_synchronous_request(gateway):
    fields = {"mask": encode_image(create_box_mask(50, 50))}
    expected = gateway.post(headers=ALICE, **fields)
    path = submit_job(gateway, ALICE, **fields)
    job = wait_for_job(gateway, path, ALICE)
    assert (job["status"], job["error"]) == ("failed", expected.json())
    actual = get_job(gateway, f"{path}/result", ALICE)
    assert (actual.status_code, actual.json()) == (422, expected.json())


def test_a_result_rejects_options_that_it_cannot_apply(gateway):
    path = submit_job(gateway, ALICE)
    wait_for_job(gateway, path, ALICE)
    assert get_job(gateway, f"{path}/result?metadata=strip", ALICE).status_code == 422


def test_deleting_a_running_job_stops_it_and_removes_its_files(gateway, job_directory):
    before = list_stored_files(job_directory)
    completed_count = gateway.get_metric("rigatino_jobs_completed_total")
    path = submit_job(gateway, ALICE, **create_heavy_files(3000))
    wait_until(lambda: get_job(gateway, path, ALICE).json()["progress"] > 0)
    assert get_job(gateway, path, ALICE).json()["status"] == "running"
    assert get_job(gateway, f"{path}/result", ALICE).status_code == 409
    wait_until(lambda: gateway.get_metric('rigatino_jobs{status="running"}') == 1)

    assert httpx.delete(gateway.url + path, headers=ALICE).status_code == 204
    assert get_job(gateway, path, ALICE).status_code == 404
    wait_until(lambda: gateway.get_metric("rigatino_running") == 0)
    assert gateway.get_metric("rigatino_jobs_completed_total") == completed_count
    assert list_stored_files(job_directory) == before
    wait_for_job(gateway, submit_job(gateway, ALICE), ALICE)
    assert "Traceback" not in gateway.log_path.read_text()


def test_a_job_survives_sigterm_and_sigkill(tmp_path, inpainter):
    settings, files = {"job_directory": tmp_path / "jobs", "job_lease_seconds": 2}, create_heavy_files(800)
    with start_server(tmp_path, **settings) as server:
        path = submit_job(server, **files)
        wait_until(lambda: server.get_metric("rigatino_running") == 1)
    assert "Traceback" not in server.log_path.read_text()
    with start_server(tmp_path, **settings) as server:
        wait_until(lambda: server.get_metric("rigatino_running") == 1)
        server.process.kill()
    with start_server(tmp_path, **settings) as server:
        assert wait_for_job(server, path)["status"] == "succeeded"
        actual = get_job(server, f"{path}/result", {"Accept": "image/*"}).content
    assert "Requeuing" in server.log_path.read_text()
    assert actual == inpainter.inpaint(**files).image


def test_expired_jobs_and_orphaned_files_are_deleted_without_a_request(tmp_path):
    job_directory = tmp_path / "jobs"
    orphan = job_directory / "files" / f"job-{time.time() - 7200:.0f}-{'0' * 32}" / "result#1"
    unrelated = job_directory / "files" / "notes" / "keep.txt"
    for file in (orphan, unrelated):
        file.parent.mkdir(parents=True)
        file.write_text("content")
    with start_server(tmp_path, job_directory=job_directory, job_ttl_seconds=1) as server:
        path = submit_job(server)
        wait_until(lambda: list_stored_files(job_directory) == {str(unrelated)})
        assert server.get_metric('rigatino_jobs_completed_total{status="succeeded"}') == 1
        assert get_job(server, path).status_code == 404


def test_jobs_are_off_without_a_runner_or_shared_storage(tmp_path):
    with start_server(tmp_path, job_concurrency=0, job_directory="") as server:
        assert server.post(encode_image(create_photo()), headers=ASYNC).status_code == 200
