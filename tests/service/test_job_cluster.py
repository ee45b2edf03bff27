"""Jobs on PostgreSQL and S3, across gateways and workers."""

from contextlib import ExitStack

import httpx
import pytest
from obstore.store import S3Store

from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.job_servers import (
    ASYNC,
    get_job,
    start_object_store,
    start_postgres,
    start_worker,
    submit_job,
    wait_for_job,
)
from tests.helpers.processes import find_free_port, start_server, wait_until
from tests.helpers.service_requests import create_heavy_files

IMAGE_ONLY = {"Accept": "image/*"}


@pytest.fixture(scope="module")
def cluster_settings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with start_object_store(directory) as environment, start_postgres(directory) as database_url:
        settings = {"job_database_url": database_url, "job_storage_url": "s3://jobs/test", "job_lease_seconds": 3}
        yield settings | {"environment": environment}


def list_objects(environment):
    options = {name.lower(): value for name, value in environment.items() if name != "AWS_ALLOW_HTTP"}
    return S3Store("jobs", client_options={"allow_http": True}, **options).list().collect()


def test_jobs_finish_after_a_gateway_and_a_worker_are_killed(cluster_settings, tmp_path, inpainter):
    heavy_files = create_heavy_files(800)
    with ExitStack() as stack:
        killed_gateway, gateway = (
            stack.enter_context(start_server(tmp_path, job_concurrency=0, **cluster_settings)) for _ in range(2)
        )
        heavy_path = submit_job(killed_gateway, **heavy_files)
        paths = [submit_job(killed_gateway, seed=seed) for seed in range(6)]
        killed_gateway.process.kill()
        assert len(list_objects(cluster_settings["environment"])) == 7 * 3  # image, mask and options
        wait_until(lambda: gateway.get_metric('rigatino_jobs{status="queued"}') == 7)

        with start_worker(tmp_path, **cluster_settings) as (killed_worker, _):
            wait_until(lambda: get_job(gateway, heavy_path).json()["status"] == "running")
            killed_worker.kill()
        worker, _ = stack.enter_context(start_worker(tmp_path, **cluster_settings))

        expected = [inpainter.inpaint(**heavy_files).image]
        image, mask = encode_image(create_photo()), encode_image(create_box_mask())
        expected += [inpainter.inpaint(image, mask, seed=seed).image for seed in range(6)]
        for path, expected_image in zip([heavy_path, *paths], expected, strict=True):
            assert wait_for_job(gateway, path)["status"] == "succeeded"
            assert get_job(gateway, f"{path}/result", IMAGE_ONLY).content == expected_image
            assert httpx.delete(gateway.url + path).status_code == 204
        assert not list_objects(cluster_settings["environment"])

        # SIGTERM lets the running job finish.
        path = submit_job(gateway, **create_heavy_files(500))
        wait_until(lambda: get_job(gateway, path).json()["status"] != "queued")
        worker.terminate()
        assert worker.wait(120) == 0
        assert get_job(gateway, path).json()["status"] == "succeeded"


def test_an_unreachable_database_fails_jobs_but_not_synchronous_requests(tmp_path):
    database_url = f"postgresql://rigatino:secret-password@127.0.0.1:{find_free_port()}/jobs"
    with start_server(tmp_path, job_database_url=database_url, job_directory=tmp_path / "jobs") as server:
        response = server.post(headers=ASYNC)
        assert (response.status_code, response.headers["retry-after"]) == (503, "2")
        assert server.post().status_code == 200
    assert "secret-password" not in server.log_path.read_text()
