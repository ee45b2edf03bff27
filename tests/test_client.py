import httpx
import numpy as np
import pytest

from rigatino import Client, DeadlineError, InvalidInputError, UnavailableError
from rigatino.schemas.serialization import encode_multipart
from tests.helpers.images import create_box_mask, create_photo

IMAGE, MASK = create_photo(), create_box_mask(96, 128)


@pytest.fixture(scope="module")
def expected(inpainter):
    return inpainter.inpaint(IMAGE, MASK)


@pytest.mark.parametrize("jobs", [False, True])
def test_result_equals_the_in_process_one(server, inpainter, expected, jobs):
    fields = {
        "boxes": [(-20, -20, -5, -5)],
        "protect": np.roll(MASK, 20, axis=1),
        "previous_uncertainty": expected.uncertainty_array(),
        "maps": ["layer"],
    }
    with Client(server.url, jobs=jobs) as client:
        assert client.inpaint(IMAGE, MASK, **fields).get_files() == inpainter.inpaint(IMAGE, MASK, **fields).get_files()


def test_failed_job_raises_its_error(server):
    with Client(server.url, jobs=True) as client, pytest.raises(InvalidInputError, match="no mask"):
        client.inpaint(IMAGE)


def test_masks_and_models_equal_the_in_process_ones(server, inpainter):
    with Client(server.url) as client:
        assert client.create_mask(IMAGE, MASK, boxes="0,0,9,9") == inpainter.create_mask(IMAGE, MASK, boxes="0,0,9,9")
        assert client.list_models() == inpainter.list_models()


def create_job_response(status, progress, status_code=200):
    return httpx.Response(status_code, json={"id": "1", "status": status, "progress": progress, "error": None})


@pytest.fixture
def mock_server(monkeypatch):
    """Returns a function that queues the responses, or exceptions, and returns the list of received requests."""
    monkeypatch.setattr("rigatino.client.time.sleep", lambda seconds: None)
    requests, responses = [], []

    def handle_request(_, request):
        requests.append(request)
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        if isinstance(response, Exception):
            raise response
        return response

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", handle_request)
    return lambda *queued: responses.extend(queued) or requests


def test_job_survives_connection_failures_and_is_submitted_with_one_key(mock_server, expected):
    content_type, body = encode_multipart(expected)
    requests = mock_server(
        httpx.ReadError("reset"),
        create_job_response("queued", 0, 202),
        create_job_response("running", 0.5),
        *[httpx.ConnectError("refused"), httpx.Response(502)] * 3,
        create_job_response("succeeded", 1),
        httpx.Response(200, headers={"Content-Type": content_type}, content=b"".join(body)),
        httpx.Response(204),
    )
    progress = []
    assert Client("127.0.0.1", jobs=True).inpaint(IMAGE, MASK, on_progress=progress.append) == expected
    assert progress == [0.5, 1]
    assert requests[0].headers["Idempotency-Key"] == requests[1].headers["Idempotency-Key"]
    assert (requests[-1].method, requests[-1].url.path) == ("DELETE", "/jobs/1")


def test_stalled_job_is_deleted(mock_server):
    requests = mock_server(create_job_response("queued", 0, 202))
    with pytest.raises(DeadlineError, match="no progress"):
        Client("127.0.0.1", jobs=True, timeout=0.01).inpaint(IMAGE, MASK)
    assert requests[-1].method == "DELETE"


@pytest.mark.parametrize(("extend", "attempt_count"), [(0, 1), (500, 4)])
def test_only_large_requests_are_jobs_and_only_jobs_are_sent_again(mock_server, extend, attempt_count):
    requests = mock_server(httpx.ReadError("reset"))
    with pytest.raises(UnavailableError):
        Client("127.0.0.1").inpaint(IMAGE, MASK, extend=(extend,) * 4)
    assert ["Prefer" in request.headers for request in requests] == [bool(extend)] * attempt_count
