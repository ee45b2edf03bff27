"""Per-request state that every stage shares: deadline, cancellation, progress, timings and warnings."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rigatino.errors import CanceledError, DeadlineError

type ProgressCallback = Callable[[float], object]


class RequestContext:
    """Belongs to one run of one request. Its methods may be called from any thread."""

    def __init__(self, timeout_seconds: float = math.inf, on_progress: ProgressCallback | None = None) -> None:
        self.timeout_seconds = timeout_seconds
        self.deadline = time.monotonic() + timeout_seconds
        self.canceled = False
        self.client_id = ""  # identifies the API key, and scopes caches
        self.expected_work = 0.0  # in 256×256 tiles of the small generator
        self.progress = 0.0
        self._progress_span = (0.0, 1.0)
        self._on_progress = on_progress
        self.batches: list[tuple[str, int]] = []  # graph name and tile count of each inference call
        self._durations_ms: list[tuple[str, float]] = []
        self._warnings: dict[str, None] = {}

    @property
    def remaining_seconds(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def timings_ms(self) -> dict[str, float]:
        """Total duration by stage. Tiles run concurrently, so the sum can exceed the elapsed time."""
        timings: dict[str, float] = {}
        for stage, duration in self._durations_ms:
            timings[stage] = timings.get(stage, 0) + duration
        return timings

    @property
    def tile_counts(self) -> Counter[str]:
        return Counter(graph for graph, tile_count in self.batches for _ in range(tile_count))

    @property
    def warnings(self) -> list[str]:
        """In order of first occurrence, without duplicates."""
        return list(self._warnings)

    def add_warning(self, message: str) -> None:
        self._warnings[message] = None

    def add_expected_work(self, tile_count: float) -> None:
        self.expected_work += tile_count

    def report_progress(self, fraction: float) -> None:
        """`fraction` is relative to the current span. `progress` never decreases."""
        start, length = self._progress_span
        self.progress = max(self.progress, min(1.0, start + length * min(1.0, fraction)))
        if self._on_progress:
            self._on_progress(self.progress)

    @contextmanager
    def enter_progress_span(self, start: float, end: float) -> Iterator[None]:
        """Maps the block's progress to `start`..`end` of the enclosing span. Only the request's own thread calls it."""
        outer_start, outer_length = outer_span = self._progress_span
        self._progress_span = (outer_start + outer_length * start, outer_length * (end - start))
        try:
            yield
            self.report_progress(1)
        finally:
            self._progress_span = outer_span

    def cancel(self) -> None:
        """Makes the next `raise_if_stopped` raise CanceledError."""
        self.canceled = True

    def create_deadline_error(self) -> DeadlineError:
        return DeadlineError(
            f"The request did not complete within {self.timeout_seconds:g} s. "
            "Send a smaller mask, use mode=fast, or raise RIGATINO_TIMEOUT_SECONDS."
        )

    def raise_if_stopped(self) -> None:
        """Raises DeadlineError after the deadline, and CanceledError after `cancel`."""
        if self.remaining_seconds <= 0:
            raise self.create_deadline_error()
        if self.canceled:
            raise CanceledError("The request was canceled.")

    @contextmanager
    def measure_stage(self, stage: str) -> Iterator[None]:
        """Calls `raise_if_stopped`, then adds the block's duration to `timings_ms[stage]`."""
        self.raise_if_stopped()
        start = time.perf_counter()
        yield
        self._durations_ms.append((stage, 1000 * (time.perf_counter() - start)))
