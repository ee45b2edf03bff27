"""A load generator on raw sockets, which leaves the cores to the server."""

import asyncio
import itertools
import json
import sys
import time
from collections import Counter, defaultdict

import httpx
import uvloop

from loadtest.uploads import HEADERS, sample_request


class LoadGenerator:
    """Sends thumbnails with the form `fields`, and checks the responses after the timed interval."""

    def __init__(self, url, **fields):
        self.latencies_by_status = defaultdict(list)
        self._url, self._responses = httpx.URL(url), []
        self._requests = itertools.cycle([self._build_request(fields) for _ in range(256)])

    def measure_throughput(self, traffic):
        """Run the coroutine `traffic`, and return successful responses per second. Exit on an incorrect one."""
        self._responses = []
        start = time.perf_counter()
        uvloop.run(traffic)
        seconds = time.perf_counter() - start
        errors = (upload.find_error(json.loads(body), seed) for upload, seed, body in self._responses)
        if error_counts := Counter(filter(None, errors)):
            sys.exit(f"Incorrect responses: {error_counts}")
        return len(self._responses) / seconds

    async def run_closed_loop(self, client_count, request_count):
        async def run_client():
            for _ in range(request_count // client_count):
                await self._send_thumbnail()

        await asyncio.gather(*(run_client() for _ in range(client_count)))

    async def run_open_loop(self, requests_per_second, seconds):
        async def send_probe():
            status, _, latency = await self._send_bytes(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            self.latencies_by_status[f"probe {status}"].append(latency)

        start = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for index in range(int(requests_per_second * seconds)):
                await asyncio.sleep(start + index / requests_per_second - time.perf_counter())
                group.create_task(self._send_thumbnail())
                if index % int(requests_per_second) == 0:
                    group.create_task(send_probe())

    def _build_request(self, fields):
        upload, seed = sample_request("thumbnail")
        form = {"files": upload.files, "data": {"seed": seed, **fields}, "headers": HEADERS}
        request = httpx.Request("POST", self._url.join("/inpaint"), **form)
        header_lines = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        return upload, seed, f"POST /inpaint HTTP/1.1\r\n{header_lines}\r\n".encode() + request.read()

    async def _send_bytes(self, request):
        start = time.perf_counter()
        reader, writer = await asyncio.open_connection(self._url.host, self._url.port)
        writer.write(request)
        async with asyncio.timeout(60):
            status_line, *header_lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().splitlines()
            headers = dict(line.split(":", 1) for line in header_lines)
            body = await reader.readexactly(int(headers["content-length"]))
        writer.close()
        return int(status_line.split()[1]), body, time.perf_counter() - start

    async def _send_thumbnail(self):
        upload, seed, request = next(self._requests)
        status, body, latency = await self._send_bytes(request)
        self.latencies_by_status[status].append(latency)
        if status == 200:
            self._responses.append((upload, seed, body))
