"""Inpainting over HTTP, with the same arguments, results and errors as in process."""

import json
import os
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

import httpx

from rigatino.context import ProgressCallback
from rigatino.errors import DeadlineError, InvalidInputError, RigatinoError, UnavailableError, create_error
from rigatino.imaging.sources import Source, open_source, serialize_source
from rigatino.schemas.options import Options
from rigatino.schemas.result import MaskResult, ModelList, Result
from rigatino.schemas.serialization import WARNINGS_HEADER, decode_multipart

MAX_RETRY_DELAY_SECONDS = 10
MIN_JOB_PIXELS = 1_000_000
_MAX_POLL_INTERVAL_SECONDS = 1.0

type Files = Mapping[str, bytes | Path]


class Client:
    """`api_key` defaults to RIGATINO_API_KEY. A 429 or 503 response is retried up to `retries` times.

    `jobs` selects asynchronous jobs (True) or synchronous requests (False). By default, images of MIN_JOB_PIXELS or
    more are jobs. `timeout` limits the wait for a response, or for a job's progress to advance.
    """

    def __init__(
        self, url: str, *, api_key: str | None = None, timeout: float = 930, retries: int = 3, jobs: bool | None = None
    ) -> None:
        headers = {"Accept": "multipart/mixed"}
        if api_key := api_key or os.environ.get("RIGATINO_API_KEY"):
            headers["Authorization"] = f"Bearer {api_key.strip()}"
        self._url = url if "://" in url else f"http://{url}"
        self._timeout, self._retries, self._jobs = timeout, retries, jobs
        try:
            self._http = httpx.Client(base_url=self._url, headers=headers, timeout=httpx.Timeout(timeout, connect=10))
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InvalidInputError(f"The URL or the API key is invalid: {error}") from error

    def inpaint(
        self,
        image: Source,
        mask: Source | None = None,
        *,
        protect: Source | None = None,
        previous_uncertainty: Source | None = None,
        on_progress: ProgressCallback | None = None,
        **options: object,
    ) -> Result:
        """See `rigatino.inpaint`."""
        parsed = Options.parse(options)
        files = _serialize_files(image=image, mask=mask, protect=protect, previous_uncertainty=previous_uncertainty)
        use_job = _is_large(files["image"], parsed) if self._jobs is None else self._jobs
        headers = {"Prefer": "respond-async", "Idempotency-Key": uuid.uuid4().hex} if use_job else {}
        outcome = self._send("POST", "inpaint", _read_submission, parsed, files, headers)
        if not isinstance(outcome, Result):
            return self._await_job(outcome, on_progress)
        if on_progress:
            on_progress(1)
        return outcome

    def create_mask(
        self, image: Source, mask: Source | None = None, *, protect: Source | None = None, **options: object
    ) -> MaskResult:
        """See `rigatino.create_mask`."""
        files = _serialize_files(image=image, mask=mask, protect=protect)
        return self._send("POST", "masks", _read_mask, Options.parse(options), files, {"Accept": "image/png"})

    def list_models(self) -> ModelList:
        return self._send("GET", "models", lambda response: ModelList.model_validate_json(response.read()))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await_job(self, job_id: str, on_progress: ProgressCallback | None) -> Result:
        """The job is deleted afterwards, which also cancels it after an interrupt or a timeout."""
        path, progress, interval = f"jobs/{job_id}", 0.0, 0.05
        deadline = time.monotonic() + self._timeout
        try:
            while time.monotonic() < deadline:
                time.sleep(interval)
                interval = min(1.3 * interval, _MAX_POLL_INTERVAL_SECONDS)
                job = self._send("GET", path, lambda response: json.loads(response.read()), deadline=deadline)
                if job["progress"] != progress:
                    progress, deadline = job["progress"], time.monotonic() + self._timeout
                if on_progress:
                    on_progress(progress)
                if error := job["error"]:
                    raise create_error(error["status"], error["detail"])
                if job["status"] not in ("queued", "running"):
                    return self._send("GET", f"{path}/result", _read_result, deadline=deadline)
            raise DeadlineError(f"Job {job_id} made no progress for {self._timeout:g} s. Raise the client's timeout.")
        finally:
            with suppress(httpx.HTTPError):
                self._http.delete(path, timeout=10)

    def _send[Value](
        self,
        method: str,
        path: str,
        read: Callable[[httpx.Response], Value],
        options: Options | None = None,
        files: Files | None = None,
        headers: dict[str, str] | None = None,
        deadline: float = 0,
    ) -> Value:
        """Retries `retries` times, and until `deadline` if there is one: a job outlives a restart of the server."""
        is_idempotent = method == "GET" or "Idempotency-Key" in (headers or {})
        remaining_retries = self._retries
        while True:
            delay = "1" if is_idempotent else ""
            try:
                with ExitStack() as stack:
                    parts: dict[str, tuple[str, IO[bytes] | bytes]] = {
                        name: (name, stack.enter_context(file.open("rb")) if isinstance(file, Path) else file)
                        for name, file in (files or {}).items()
                    }
                    fields = options.to_form() if options else None
                    request = self._http.stream(method, path, data=fields, files=parts, headers=headers)
                    response = stack.enter_context(request)
                    if response.is_success:
                        return read(response)
                    failure = _read_error(response)
                    if response.status_code in (429, 503):
                        delay = response.headers.get("Retry-After", delay)
                    elif response.status_code not in (502, 504):
                        delay = ""
            except httpx.ReadTimeout as error:
                raise DeadlineError(f"{self._url} did not respond in time. Raise the client's timeout.") from error
            except httpx.HTTPError as error:
                failure = UnavailableError(f"Cannot reach {self._url} ({error}). Is `rigatino serve` running there?")
            except (KeyError, ValueError) as error:
                raise RigatinoError(f"{self._url} did not respond like a Rigatino server.") from error
            if not delay.isdecimal() or (remaining_retries <= 0 and time.monotonic() > deadline):
                raise failure
            remaining_retries -= 1
            time.sleep(min(int(delay), MAX_RETRY_DELAY_SECONDS))


def _serialize_files(**sources: Source | None) -> Files:
    return {name: serialize_source(source, name) for name, source in sources.items() if source is not None}


def _is_large(file: bytes | Path, options: Options) -> bool:
    try:
        header = open_source(file, texture_index=options.mesh_texture)
    except RigatinoError:  # the server decides whether the file is valid, and may have more codecs installed
        return False
    return options.count_output_pixels(header.width, header.height) >= MIN_JOB_PIXELS


def _read_submission(response: httpx.Response) -> Result | str:
    """Returns the job's ID, or the result if the server ran the request synchronously."""
    return json.loads(response.read())["id"] if response.status_code == 202 else _read_result(response)


def _read_result(response: httpx.Response) -> Result:
    return decode_multipart(response.headers["Content-Type"], response.iter_bytes())


def _read_mask(response: httpx.Response) -> MaskResult:
    header = open_source(content := response.read())
    warnings = json.loads(response.headers.get(WARNINGS_HEADER, "[]"))
    return MaskResult(content=content, width=header.width, height=header.height, warnings=warnings)


def _read_error(response: httpx.Response) -> RigatinoError:
    status = response.status_code
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        return create_error(status, json.loads(response.read())["detail"])
    return create_error(status, f"{response.url} returned {status}, not a Rigatino response.")
