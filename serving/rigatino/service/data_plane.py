"""Admits, executes and cancels requests, independently of their transport."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from opentelemetry import context as trace_context

from rigatino.context import RequestContext
from rigatino.errors import UnavailableError
from rigatino.inpainter import Inpainter
from rigatino.request import InpaintRequest
from rigatino.schemas.options import Options
from rigatino.schemas.result import Result
from rigatino.service import metrics
from rigatino.service.admission import ByteBudget, Reservation
from rigatino.service.callers import Caller, CallerRegistry
from rigatino.service.scheduler import Scheduler
from rigatino.service.tracing import tracer
from rigatino.settings import Settings

logger = logging.getLogger("rigatino")

_READY = "Ready."
_MAX_STAGE_SPANS = 200

type Method[T] = Callable[[InpaintRequest, RequestContext], T]


class Upload(NamedTuple):
    files: Mapping[str, bytes]
    fields: Mapping[str, str]


class ScheduledContext(RequestContext):
    """Reports its work to the scheduler, pauses when the scheduler preempts it, and traces its stages."""

    def __init__(self, scheduler: Scheduler, caller: Caller, timeout_seconds: float) -> None:
        super().__init__(timeout_seconds)
        self.caller, self.client_id = caller, caller.key_id
        self._scheduler = scheduler
        self._parent_span, self._span_count = trace_context.get_current(), 0

    def add_expected_work(self, tile_count: float) -> None:
        super().add_expected_work(tile_count)
        self._scheduler.update_estimate(self)

    def raise_if_stopped(self) -> None:
        super().raise_if_stopped()
        while not self._scheduler.wait_for_permit(self):
            super().raise_if_stopped()

    @contextmanager
    def measure_stage(self, stage: str) -> Iterator[None]:
        with super().measure_stage(stage):
            self._span_count += 1
            if self._span_count > _MAX_STAGE_SPANS:
                yield
                return
            with tracer.start_span(stage, self._parent_span, record_exception=False, set_status_on_exception=False):
                yield


class DataPlane:
    def __init__(self, settings: Settings, inpainter: Inpainter) -> None:
        self.settings, self.inpainter = settings, inpainter
        self.callers = CallerRegistry(settings)
        self.scheduler = Scheduler(settings)
        self._byte_budget = ByteBudget(settings.max_bytes)
        self._readiness = _READY

    @classmethod
    def load(cls, settings: Settings) -> DataPlane:
        """Loads the models and compiles the kernels, so that no request waits for them."""
        data_plane = cls(settings, Inpainter(settings))
        data_plane.inpainter.warm_up()
        return data_plane

    async def is_ready(self) -> bool:
        try:
            await asyncio.to_thread(self.inpainter.check_ready)
            level, readiness = logging.INFO, _READY
        except UnavailableError as error:
            level, readiness = logging.WARNING, f"Not ready: {error}"
        if readiness != self._readiness:
            logger.log(level, readiness)
        self._readiness = readiness
        return readiness == _READY

    @contextmanager
    def open_session(self, caller: Caller) -> Iterator[Session]:
        """Accounts for one request, from before its upload until after its response. Use it from one event loop."""
        reservation = Reservation(self._byte_budget, caller.group)
        try:
            yield Session(self, ScheduledContext(self.scheduler, caller, self.settings.timeout_seconds), reservation)
        finally:
            reservation.release()

    def open_request(self, upload: Upload, schema: type[Options] = Options) -> InpaintRequest:
        """Validates the options and the file headers."""
        return InpaintRequest.open(upload.files, schema.parse(upload.fields), self.settings)

    def submit[T](
        self, method: Method[T], request: InpaintRequest, context: ScheduledContext, *, is_job: bool = False
    ) -> Future[T]:
        """Keeps no reference to `request` once `method` has it, so that `method` can free the upload."""
        pixel_count, mode, pending = request.pixel_count, request.options.mode, [request]

        def run_method() -> T:
            try:
                result = method(pending.pop(), context)
            finally:
                metrics.record_usage(context.caller.key_name, pixel_count, context.tile_counts.total())
            if isinstance(result, Result):
                metrics.record_result(result, context, mode)
                if not is_job:
                    metrics.REQUEST_SECONDS.labels(mode).observe(context.timeout_seconds - context.remaining_seconds)
            return result

        return self.scheduler.submit(run_method, context, pixel_count, context.caller.group, is_bounded=not is_job)


@dataclass(frozen=True)
class Session:
    data_plane: DataPlane
    context: ScheduledContext
    reservation: Reservation

    def admit(self, *, is_job: bool = False) -> None:
        """Raises OverloadedError if the queue is full or the caller's rate limit is exceeded."""
        if not is_job:
            self.data_plane.scheduler.check_capacity(self.context.caller.group)
        self.data_plane.callers.count_request(self.context.caller)

    async def run[T](self, method: Method[T], upload: Upload, schema: type[Options] = Options) -> T:
        """Canceling this coroutine stops `method`."""
        request = await asyncio.to_thread(self.data_plane.open_request, upload, schema)
        future = self.data_plane.submit(method, request, self.context)
        del upload, request
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self.context.cancel()
            raise
        finally:
            del future  # it refers to the exception, whose traceback refers to this frame
