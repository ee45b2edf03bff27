"""Size limits, idle timeouts and overload, against real servers."""

import http.client
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import psutil
import pytest
from PIL import PngImagePlugin

from tests.helpers.images import create_box_mask, create_photo, encode_image, open_image
from tests.helpers.processes import get_status, start_server, wait_until
from tests.helpers.service_requests import connect_to_server, create_heavy_files, send_without_reading

FILES = {"image": encode_image(create_photo()), "mask": encode_image(create_box_mask())}
NOISE = np.random.default_rng(0).integers(256, size=(2400, 2400, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def noise_files():
    """An upload of 17 MB with an empty mask, which comes back unchanged."""
    return {"image": encode_image(NOISE, compress_level=0), "mask": encode_image(np.zeros((2400, 2400), bool))}


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    settings = {"max_bytes": 30_000_000, "max_pixels": 40_000_000, "concurrency": 1, "queue": 0}
    with start_server(tmp_path_factory.mktemp("small"), **settings) as server:
        yield server


@pytest.fixture(scope="module")
def timeout_server(tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("timeouts"), idle_timeout_seconds=1) as server:
        yield server


def has_connection(process, client_socket):
    return client_socket.getsockname() in [connection.raddr for connection in process.net_connections()]


def read_until_closed(connection):
    chunks = []
    with suppress(ConnectionResetError):
        while chunk := connection.recv(2**20):
            chunks.append(chunk)
    return b"".join(chunks)


def test_an_excessive_content_length_is_rejected_before_the_body_is_sent(small_server):
    with connect_to_server(small_server) as connection:
        connection.sendall(b"POST /inpaint HTTP/1.1\r\nHost: x\r\nContent-Length: 90000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_the_byte_limit_applies_to_chunked_uploads(small_server):
    chunks = [b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n', *[bytes(10**6)] * 31]
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = httpx.post(f"{small_server.url}/inpaint", content=iter(chunks), headers=headers, timeout=60)
    assert response.status_code == 413


def test_the_pixel_limit_applies_to_a_small_file(small_server):
    assert small_server.post(encode_image(np.zeros((7000, 7000), bool))).status_code == 413


def test_a_long_field_is_rejected_by_name(small_server):
    response = small_server.post(revert="x;" * 500_000)
    assert response.is_client_error
    assert "revert" in response.json()["detail"]
    assert "limit" in response.json()["detail"]


def test_compressed_text_is_never_expanded(small_server):
    chunks, compressed = PngImagePlugin.PngInfo(), zlib.compress(b"a" * 7_000_000)
    for index in range(100):
        chunks.add(b"zTXt", f"key{index}\0\0".encode() + compressed)
    small_server.post()
    process = psutil.Process(small_server.process.pid)
    initial_bytes = process.memory_info().rss
    assert not small_server.post(encode_image(create_photo(), pnginfo=chunks)).is_server_error
    assert process.memory_info().rss - initial_bytes < 100_000_000


def test_idle_uploads_take_no_capacity(small_server):
    with ExitStack() as connections:
        for _ in range(100):
            connections.enter_context(send_without_reading(small_server, FILES, max_body_bytes=100))
        assert small_server.post().status_code == 200


def test_a_scan_fills_only_its_own_queue_and_stops_when_its_client_disconnects(small_server):
    series = 'rigatino_rejections_total{reason="client_gone"}'
    with send_without_reading(small_server, create_heavy_files(4000)):
        wait_until(lambda: small_server.get_metric("rigatino_running") == 1)
        rejected = small_server.post(**create_heavy_files(2100))
        assert (rejected.status_code, rejected.headers["retry-after"]) == (429, "1")
        assert small_server.post().status_code == 200
        disconnect_count = small_server.get_metric(series)
    wait_until(lambda: small_server.get_metric("rigatino_running") == 0)
    assert small_server.get_metric(series) == disconnect_count + 1


def test_an_unread_response_moves_to_a_temporary_file_and_arrives_whole(small_server, noise_files):
    process = psutil.Process(small_server.process.pid)
    descriptor_count = process.num_fds()
    with send_without_reading(small_server, noise_files, headers={"Accept": "image/*"}) as connection:
        wait_until(lambda: process.num_fds() >= descriptor_count + 2)  # the socket and the file
        assert small_server.post(**noise_files).status_code == 429
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert np.array_equal(open_image(response.read()), NOISE)
    assert small_server.post(**noise_files).status_code == 200


def test_a_response_that_is_never_read_is_aborted(timeout_server, noise_files):
    with send_without_reading(timeout_server, noise_files) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: not has_connection(psutil.Process(timeout_server.process.pid), connection))
        assert len(read_until_closed(connection)) < NOISE.size


def test_a_stalled_upload_gets_a_408(timeout_server):
    with send_without_reading(timeout_server, FILES, max_body_bytes=100) as connection:
        assert read_until_closed(connection).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("data", [b"", b"POST /inpaint HTTP/1.1\r\nHost:"], ids=["silent", "partial headers"])
def test_a_connection_without_a_request_is_closed(timeout_server, data):
    with connect_to_server(timeout_server) as connection:
        connection.sendall(data)
        assert read_until_closed(connection) == b""


def test_oversized_headers_are_rejected(small_server):
    with connect_to_server(small_server) as connection:
        connection.sendall(b"GET /livez HTTP/1.1\r\nHost: x\r\nCookie: " + b"a" * 70_000)
        assert b"headers exceed the limit" in read_until_closed(connection)


def test_rejections_share_log_lines_that_list_every_request_id(small_server):
    request_ids = [f"rejected-{index}" for index in range(30)]
    blocked = {"Content-Length": "29000000", "Content-Type": "multipart/form-data; boundary=b"}

    def send_headers(request_id):
        connection = http.client.HTTPConnection("127.0.0.1", httpx.URL(small_server.url).port, timeout=60)
        connection.request("POST", "/inpaint", headers=blocked | {"X-Request-ID": request_id})
        assert connection.getresponse().status == 429
        connection.close()

    # Sending returns only after the server has read all but the socket buffers.
    with send_without_reading(small_server, {"image": bytes(29_000_000)}, max_body_bytes=28_000_000):
        for request_id in request_ids:
            send_headers(request_id)
    wait_until(lambda: request_ids[-1] in small_server.log_path.read_text())
    lines = [json.loads(line) for line in small_server.log_path.read_text().splitlines() if "rejected-" in line]
    assert [name for line in lines for name in line.get("request_ids") or [line["request_id"]]] == request_ids
    assert len(lines) < len(request_ids)


def test_the_deadline_stops_the_work(tmp_path):
    with start_server(tmp_path, timeout_seconds=1) as server:
        assert server.post(**create_heavy_files(4000)).status_code == 504
        wait_until(lambda: server.get_metric("rigatino_running") == 0)
        assert server.get_metric("rigatino_request_seconds_count") == 0


class TestTwoWorkers:
    """These run in order, and the last one stops the server."""

    @pytest.fixture(scope="class")
    @classmethod
    def temporary_directory(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("temporary")

    @pytest.fixture(scope="class")
    @classmethod
    def workers(cls, tmp_path_factory, temporary_directory):
        environment = {"TMPDIR": str(temporary_directory)}
        with start_server(tmp_path_factory.mktemp("workers"), environment=environment, workers=2) as server:
            wait_until(lambda: server.log_path.read_text().count("startup complete") == 2)
            yield server

    def test_metrics_are_summed(self, workers):
        for _ in range(6):
            workers.post(mode="fast")
        assert {workers.get_metric('rigatino_requests_total{status="200"}') for _ in range(6)} == {6}

    def test_the_gauges_of_a_killed_worker_disappear(self, workers):
        with send_without_reading(workers, create_heavy_files(3000)) as connection:
            wait_until(lambda: workers.get_metric("rigatino_running") == 1)
            children = psutil.Process(workers.process.pid).children()
            [worker] = (child for child in children if has_connection(child, connection))
            worker.kill()
            wait_until(lambda: get_status(f"{workers.url}/livez") == 200)
            wait_until(lambda: workers.get_metric("rigatino_running") == 0, timeout_seconds=30)

    def test_sigterm_loses_no_request_and_leaves_no_file(self, workers, temporary_directory):
        with ThreadPoolExecutor(1) as executor:
            response = executor.submit(workers.post, **create_heavy_files(800))
            wait_until(lambda: workers.get_metric("rigatino_running") == 1)
            workers.process.terminate()
            assert response.result().status_code == 200
        workers.process.wait(120)
        assert not list(temporary_directory.glob("rigatino-*"))
