"""Measures how much one abusive client slows another one's 256×256 requests.

Usage: python -m loadtest.isolation [CASE ...]. Each case gets a new server with default settings, on loopback.
It fails if a probe fails, if the probes' median latency doubles, or if the server's peak memory exceeds 2 GB.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from PIL import PngImagePlugin

from tests.helpers.images import encode_image
from tests.helpers.processes import start_server
from tests.helpers.service_requests import send_without_reading

HOLD_SECONDS = 10
PROBE_INTERVAL_SECONDS = 0.25
MAX_PROBE_COUNT = 600
MAX_MEMORY_MB = 2000


def create_files(side=256, **save_options):
    image = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    mask = np.pad(np.ones((32, 32), bool), side // 2 - 16)
    return {"image": encode_image(image, compress_level=1, **save_options), "mask": encode_image(mask)}


def hold_connections(server, files, count, interval_seconds=0, max_body_bytes=None):
    with ExitStack() as connections:
        for _ in range(count):
            connections.enter_context(send_without_reading(server, files, max_body_bytes))
            time.sleep(interval_seconds)
        time.sleep(HOLD_SECONDS)
        print(f"  resident with the connections open: {read_memory_mb(server, 'VmRSS'):.0f} MB")


def send_requests(server, files, count, concurrency=1, interval_seconds=0, **fields):
    def send_request(_):
        time.sleep(interval_seconds)
        start = time.perf_counter()
        return client.post("/inpaint", files=files, data=fields).status_code, time.perf_counter() - start

    with httpx.Client(base_url=server.url, timeout=600) as client, ThreadPoolExecutor(concurrency) as executor:
        statuses, durations = zip(*executor.map(send_request, range(count)), strict=True)
    print(f"  load: status {set(statuses)}, median {statistics.median(durations):.3f} s")


def create_cases():
    text_chunks, compressed = PngImagePlugin.PngInfo(), zlib.compress(b"a" * 7_000_000, 9)
    for index in range(300):
        text_chunks.add(b"zTXt", f"key{index}\0\0".encode() + compressed)
    grid = np.zeros((1000, 1000), bool)
    grid[::50] = grid[:, ::50] = True
    repeat_request = partial(send_requests, count=10, interval_seconds=0.3)
    return {
        "idle_connections": partial(hold_connections, files=create_files(), count=36, max_body_bytes=100),
        "long_revert": partial(repeat_request, files=create_files(), revert="x;" * 500_000),
        "compressed_text": partial(repeat_request, files=create_files(pnginfo=text_chunks)),
        "unread_responses": partial(hold_connections, files=create_files(2400), count=24, interval_seconds=1),
        "starved_thumbnails": partial(
            send_requests, files=create_files(1000) | {"mask": encode_image(grid)}, count=4, concurrency=4
        ),
    }


def read_memory_mb(server, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1000


def measure_case(server, run_load):
    files = create_files()
    with httpx.Client(base_url=server.url, timeout=600) as client, ThreadPoolExecutor(1) as executor:

        def send_probe():
            time.sleep(PROBE_INTERVAL_SECONDS)
            start = time.perf_counter()
            client.post("/inpaint", files=files).raise_for_status()
            return time.perf_counter() - start

        idle_median = statistics.median(send_probe() for _ in range(15))
        print(f"  resident before: {read_memory_mb(server, 'VmRSS'):.0f} MB")
        load, durations = executor.submit(run_load, server), []
        while not load.done() and len(durations) < MAX_PROBE_COUNT:
            durations.append(send_probe())
        load.result()
    median, peak_mb = statistics.median(durations), read_memory_mb(server, "VmHWM")
    print(f"  probes: idle median {1000 * idle_median:.0f} ms; {len(durations)} under load, ", end="")
    print(f"median {median / idle_median:.2f}×, maximum {max(durations) / idle_median:.2f}×; peak {peak_mb:.0f} MB")
    return median <= 2 * idle_median and peak_mb <= MAX_MEMORY_MB


def main():
    cases = create_cases()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=cases)
    outcomes = []
    for name in parser.parse_args().cases or cases:
        print(name)
        with tempfile.TemporaryDirectory() as directory, start_server(Path(directory)) as server:
            outcomes.append(measure_case(server, cases[name]))
    return all(outcomes)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
