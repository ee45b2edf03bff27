"""API keys, origins, rate limits and usage metrics."""

import subprocess

import httpx
import pytest

from rigatino import Settings, SetupError
from rigatino.service.callers import CallerRegistry
from tests.helpers.job_servers import ASYNC, get_job, submit_job
from tests.helpers.processes import RIGATINO_COMMAND, create_environment, start_server

KEY = {"Authorization": "Bearer singular"}


@pytest.fixture(scope="module")
def protected_server(tmp_path_factory):
    settings = {
        "api_keys": "first, second",
        "api_key": "singular",
        "named_api_keys": "archive=secret-a, trial=secret-b==",
        "rate_limits": "1000/minute,trial=2/hour",
        "cors_origins": "https://app.example",
    }
    with start_server(tmp_path_factory.mktemp("protected"), **settings) as server:
        yield server


@pytest.mark.parametrize("authorization", ["", "Bearer wrong", "Basic second", "Bearer archive", "Bearer"])
def test_an_invalid_key_is_rejected(protected_server, authorization):
    response = protected_server.post(headers={"Authorization": authorization})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("key", ["first", "second", "singular", "secret-a"])
def test_each_key_variable_gives_access(protected_server, key):
    assert protected_server.post(headers={"Authorization": f"Bearer {key}"}).status_code == 200


def test_every_described_route_needs_a_key(protected_server):
    paths = httpx.get(f"{protected_server.url}/openapi.json").json()["paths"]
    operations = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(operations) >= 8
    assert {httpx.request(method, protected_server.url + path).status_code for method, path in operations} == {401}


def test_probes_and_metrics_need_no_key(protected_server):
    for path in ("livez", "readyz", "metrics"):
        assert httpx.get(f"{protected_server.url}/{path}").status_code == 200


def test_only_listed_origins_may_call(protected_server):
    origin = {"Origin": "https://app.example"}
    allowed = protected_server.post(headers=KEY | origin)
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, "https://app.example")
    preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,prefer"}
    assert httpx.options(f"{protected_server.url}/inpaint", headers=origin | preflight).status_code == 200
    assert protected_server.post(headers=KEY | {"Origin": "https://other.example"}).status_code == 403


def test_a_rate_limit_applies_to_the_work_of_one_key(protected_server):
    trial = {"Authorization": "Bearer secret-b=="}
    assert protected_server.post(headers=trial).status_code == 200
    job_path = submit_job(protected_server, trial)
    for headers in (trial, trial | ASYNC):
        rejected = protected_server.post(headers=headers)
        assert rejected.status_code == 429
        assert 3000 < int(rejected.headers["retry-after"]) <= 3600
    assert get_job(protected_server, job_path, trial).status_code == 200
    assert protected_server.post(headers=KEY).status_code == 200


def test_usage_is_reported_by_key_name_and_never_by_key(protected_server):
    series = ['rigatino_key_requests_total{key="archive",status="200"}', 'rigatino_key_pixels_total{key="archive"}']
    request_count, pixel_count = map(protected_server.get_metric, series)
    protected_server.post(headers={"Authorization": "Bearer secret-a"})
    assert list(map(protected_server.get_metric, series)) == [request_count + 1, pixel_count + 96 * 128]
    assert protected_server.get_metric('rigatino_key_tiles_total{key="archive"}') > 0
    assert "secret-a" not in httpx.get(f"{protected_server.url}/metrics").text + protected_server.log_path.read_text()


def test_the_singular_key_variable_alone_protects_the_server(tmp_path):
    with start_server(tmp_path, api_key="singular") as server:
        assert server.post().status_code == 401
        assert server.post(headers=KEY).status_code == 200


@pytest.mark.parametrize(
    ("settings", "expected_message"), [({"api_keys": ""}, "contains no key"), ({"apikey": "x"}, "RIGATINO_API_KEY")]
)
def test_an_empty_or_misspelled_key_variable_prevents_startup(settings, expected_message):
    command, environment = [*RIGATINO_COMMAND, "serve", "--port=0"], create_environment(**settings)
    completed = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert completed.returncode == 1
    assert expected_message in completed.stderr


@pytest.mark.parametrize(("rate_limits", "cause"), [("often", "60/minute"), ("alcie=1/second", "names are alice")])
def test_an_invalid_rate_limit_is_a_setup_error(rate_limits, cause):
    with pytest.raises(SetupError, match=cause):
        CallerRegistry(Settings(named_api_keys="alice=key", rate_limits=rate_limits))
