"""The gateway against real Triton servers."""

import io
import os
import re
import shutil
import signal
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import cv2
import httpx
import numpy as np
import pytest
from PIL import Image

import rigatino
from rigatino.runtimes import onnx_runtime
from rigatino.runtimes import triton as triton_client
from rigatino.runtimes.repository import BUNDLED_REPOSITORY, Repository
from rigatino_training.data.synthetic_masks import draw_tears
from tests.helpers.images import create_box_mask, create_photo
from tests.helpers.processes import find_free_port, get_status, start_server, start_triton, wait_until
from tests.helpers.repositories import RELEASED_REPOSITORY
from tests.helpers.stub_sam import install_stub_sam


def get_statistics(triton, graph_name="generator"):
    return httpx.get(f"{triton.http_url}/v2/models/{graph_name}/stats").json()["model_stats"][0]


@contextmanager
def generate_load(get_server):
    """Yields a list to which three clients append each response or transport error."""
    outcomes, stop_event = [], threading.Event()

    def post_requests():
        for _ in range(2000):
            try:
                outcomes.append(get_server().post(mode="fast", texture=0))
            except httpx.TransportError as error:
                outcomes.append(error)
            if stop_event.wait(0.02):
                return

    with ThreadPoolExecutor(3) as executor:
        for _ in range(3):
            executor.submit(post_requests)
        try:
            wait_for_outcomes(outcomes, 6)
            yield outcomes
        finally:
            stop_event.set()


def wait_for_outcomes(outcomes, count=9):
    expected_count = len(outcomes) + count
    wait_until(lambda: len(outcomes) >= expected_count)


@contextmanager
def start_name_server(addresses):
    """Yields the port of a DNS server that resolves every name to `addresses`, like a headless Service."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))

        def serve_queries():
            with suppress(OSError):
                while True:
                    query, client_address = listener.recvfrom(512)
                    question = query[12 : query.index(0, 12) + 5]
                    matches = addresses if question[-4:-2] == b"\0\1" else []
                    records = [struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(a) for a in matches]
                    flags = 0x8180 if addresses else 0x8183  # NXDOMAIN without ready pods
                    header = query[:2] + struct.pack(">5H", flags, 1, len(records), 0, 0)
                    listener.sendto(header + question + b"".join(records), client_address)

        threading.Thread(target=serve_queries, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.mark.parametrize(
    ("flags", "precision"), [([], "int8"), (["--model-config-name=gpu"], "fp32")], ids=["cpu", "gpu"]
)
def test_results_match_the_embedded_runtime(tmp_path, monkeypatch, flags, precision):
    monkeypatch.setattr(onnx_runtime, "CPU_PRECISION", precision)
    inpainter = rigatino.Inpainter()
    repository = shutil.copytree(BUNDLED_REPOSITORY, tmp_path / "models")
    for path in repository.glob("*/configs/gpu.pbtxt"):
        # Keep the rest of the GPU configuration, except the warm-up with large batches.
        config = path.read_text().replace("KIND_GPU", "KIND_CPU").replace("count: 2", "count: 1")
        path.write_text(re.sub(r"\bbatch_size: \d+", "batch_size: 1", config))
    pixels, mask = create_photo(200, 300), draw_tears(np.random.default_rng(0), (200, 300))
    with start_triton(tmp_path, *flags, repository=repository) as triton:
        gateway = rigatino.Inpainter(rigatino.Settings(triton_url=triton.grpc_address))
        for options in ({"proposal": "feedback"}, {"proposal": "diffusion"}):
            actual, expected = (item.inpaint(pixels, mask, texture=0, **options) for item in (gateway, inpainter))
            # Two versions of ONNX Runtime differ in the last bit, which can change an int8 activation by one step.
            max_levels = 4 if precision == "int8" else 1
            differences = np.abs(actual.image_array().astype(int) - expected.image_array())[mask]
            assert differences.max() <= max_levels
            assert differences.mean() < 0.25
            assert np.abs(actual.uncertainty_array() - expected.uncertainty_array()).max() < 4e-3 * max_levels


def test_generated_masks_match_the_embedded_runtime(tmp_path):
    repository = install_stub_sam(tmp_path / "models")
    pixels = cv2.line(create_photo(192, 256, "rocket").copy(), (20, 10), (230, 70), (255, 255, 255), 1, cv2.LINE_AA)
    with start_triton(tmp_path, repository=repository) as triton:
        inpainters = [
            rigatino.Inpainter(rigatino.Settings(model_repository=repository, triton_url=url))
            for url in (triton.grpc_address, None)
        ]
        for options in ({"detect": "defects"}, {"select_points": "100,80", "exclude_points": "120,80"}):
            contents = (inpainter.create_mask(pixels, **options).content for inpainter in inpainters)
            actual, expected = (np.asarray(Image.open(io.BytesIO(content))) > 0 for content in contents)
            assert np.count_nonzero(actual != expected) < 0.01 * np.count_nonzero(expected)


def test_concurrent_requests_share_batches_without_affecting_each_other(tmp_path):
    with (
        start_triton(tmp_path) as triton,
        start_server(tmp_path, triton_url=triton.grpc_address, concurrency=8) as server,
    ):

        def inpaint(index):
            options = {"seed": index, "iterations": 1 + index % 4, "texture": 0}
            pixels = create_photo() // (1 + index % 3)
            return rigatino.Client(server.url).inpaint(pixels, create_box_mask(), **options).image_array()

        with ThreadPoolExecutor(8) as executor:
            concurrent_results = list(executor.map(inpaint, range(16)))
        assert max(int(batch["batch_size"]) for batch in get_statistics(triton, "refiner")["batch_stats"]) > 1
        for index, result in enumerate(concurrent_results):
            assert np.abs(inpaint(index).astype(int) - result).max() <= 1


def test_killed_triton_gives_503_until_it_restarts(tmp_path):
    port = find_free_port()
    with (
        start_triton(tmp_path, grpc_port=port, repository=RELEASED_REPOSITORY) as triton,
        start_server(tmp_path, triton_url=triton.grpc_address, model_repository=RELEASED_REPOSITORY) as server,
        generate_load(lambda: server) as outcomes,
    ):
        os.killpg(triton.process.pid, signal.SIGKILL)
        wait_for_outcomes(outcomes)
        assert (outcomes[-1].status_code, outcomes[-1].headers["retry-after"]) == (503, "2")
        assert [get_status(f"{server.url}/{probe}") for probe in ("livez", "readyz")] == [200, 503]
        with start_triton(tmp_path, grpc_port=port, repository=RELEASED_REPOSITORY):
            wait_until(lambda: get_status(f"{server.url}/readyz") == 200)
            wait_for_outcomes(outcomes)
            assert outcomes[-1].status_code == 200
    assert {outcome.status_code for outcome in outcomes} == {200, 503}


def test_upgrade_from_a_released_repository_fails_no_request(tmp_path):
    served_directory, bundled = shutil.copytree(RELEASED_REPOSITORY, tmp_path / "served"), Repository.open()
    staged = Repository.open(shutil.copytree(bundled.directory, tmp_path / "staged"))
    flags = ["--model-control-mode=poll", "--repository-poll-secs=1"]
    with (
        start_triton(tmp_path, *flags, repository=served_directory) as triton,
        start_server(tmp_path, triton_url=triton.grpc_address, model_repository=RELEASED_REPOSITORY) as old_server,
        start_server(tmp_path, triton_url=triton.grpc_address) as new_server,
    ):
        response = new_server.post()
        assert (response.status_code, get_status(f"{new_server.url}/readyz")) == (503, 503)
        assert f"version {bundled.get_triton_version('generator')}" in response.json()["detail"]
        server = old_server
        with generate_load(lambda: server) as outcomes:
            for name in bundled.manifest.graphs:
                is_served = (served_directory / name).exists()
                source = staged.get_version_directory(name) if is_served else staged.directory / name
                source.rename(served_directory / source.relative_to(staged.directory))
            wait_until(lambda: get_status(f"{new_server.url}/readyz") == 200)
            wait_for_outcomes(outcomes)
            server = new_server
            wait_for_outcomes(outcomes)
    assert {outcome.status_code for outcome in outcomes} == {200}
    expected_versions = {Repository.open(RELEASED_REPOSITORY).version, bundled.version}
    assert {outcome.json()["model_version"] for outcome in outcomes} == expected_versions


def test_calls_reach_replicas_that_join_later(tmp_path):
    addresses = []
    flags = ["--grpc-max-connection-age=1000", "--grpc-max-connection-age-grace=30000"]
    port, repository = find_free_port(), RELEASED_REPOSITORY
    with (
        start_name_server(addresses) as dns_port,
        start_triton(tmp_path, *flags, grpc_port=port, repository=repository) as first,
        start_triton(tmp_path, *flags, "--grpc-address=127.0.0.2", grpc_port=port, repository=repository) as second,
        start_server(
            tmp_path, triton_url=f"dns://127.0.0.1:{dns_port}/triton.test:{port}", model_repository=repository
        ) as server,
    ):
        assert get_status(f"{server.url}/readyz") == 503
        addresses.append("127.0.0.1")
        wait_until(lambda: get_status(f"{server.url}/readyz") == 200)
        with generate_load(lambda: server) as outcomes:
            warmup_count = get_statistics(second)["inference_count"]
            addresses.append("127.0.0.2")
            wait_until(lambda: get_statistics(second)["inference_count"] > warmup_count)
            counts = [get_statistics(replica)["inference_count"] for replica in (first, second)]
            wait_for_outcomes(outcomes, 40)
            for replica, count in zip((first, second), counts, strict=True):
                assert get_statistics(replica)["inference_count"] >= count + 10
            first.process.terminate()
            wait_for_outcomes(outcomes, 20)
    assert {outcome.status_code for outcome in outcomes} == {200}


def test_keepalive_disconnects_a_hung_replica(tmp_path, monkeypatch):
    monkeypatch.setattr(triton_client, "MIN_HEDGE_DELAY_SECONDS", 1000)
    with (
        start_triton(tmp_path, repository=RELEASED_REPOSITORY) as hung,
        start_triton(tmp_path, repository=RELEASED_REPOSITORY) as healthy,
    ):
        url = f"ipv4:{hung.grpc_address},{healthy.grpc_address}"
        gateway = rigatino.Inpainter(rigatino.Settings(triton_url=url, model_repository=RELEASED_REPOSITORY))

        def inpaint():
            return gateway.inpaint(create_photo(), create_box_mask(), mode="fast", texture=0).image

        def is_serving(replica):
            count = get_statistics(replica)["inference_count"]
            inpaint()
            return get_statistics(replica)["inference_count"] > count

        expected = inpaint()
        wait_until(lambda: is_serving(hung))
        os.killpg(hung.process.pid, signal.SIGSTOP)
        try:
            for _ in range(4):
                gateway.check_ready()
                assert inpaint() == expected
        finally:
            os.killpg(hung.process.pid, signal.SIGCONT)
        wait_until(lambda: is_serving(hung))
