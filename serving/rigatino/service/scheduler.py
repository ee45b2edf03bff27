"""Queues and runs tasks by estimated work, fairly between caller groups.

Work is measured in tiles: 1 is a 256×256 tile through the small model. The estimate starts from the pixel count, and
grows when the pipeline has planned its tiles. Preemption is cooperative: a task pauses in `wait_for_permit`.
"""

import math
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rigatino.context import RequestContext
from rigatino.errors import OverloadedError
from rigatino.service import metrics
from rigatino.service.allocator import release_free_memory
from rigatino.settings import Settings

MAX_PIXELS_BY_SIZE_CLASS = {"small": 4_000_000, "medium": 50_000_000, "large": math.inf}
MAX_UNBUDGETED_PIXELS = 1024 * 1024
MIN_HEAVY_WORK = 16
PIXELS_PER_WORK_UNIT = 2**17  # accounts for decoding and encoding
_WORK_PER_SECOND = 4  # a lower bound, which demotes a task whose estimate was too low
_TICK_SECONDS = 0.05
_USAGE_HALF_LIFE_SECONDS = 10
_MAX_STARVATION_SECONDS = 1
_MIN_TIME_FRACTION = 0.25
_LIGHT_TRAFFIC_SECONDS = 10
_HEAVY_NICENESS = 10


@dataclass(eq=False)
class _Task:
    function: Callable[[], Any]
    context: RequestContext
    pixel_count: int
    group: str
    is_bounded: bool  # counts against the queue limits
    future: Future[Any] = field(default_factory=Future)
    permit: threading.Event = field(default_factory=threading.Event)
    queued_at: float = field(default_factory=time.monotonic)
    started: bool = False
    is_admitted_as_heavy: bool = False
    run_seconds: float = 0

    @property
    def size_class(self) -> str:
        return next(name for name, limit in MAX_PIXELS_BY_SIZE_CLASS.items() if self.pixel_count <= limit)

    @property
    def estimated_work(self) -> float:
        return self.pixel_count / PIXELS_PER_WORK_UNIT + self.context.expected_work

    @property
    def work(self) -> float:
        return max(1, self.estimated_work, self.run_seconds * _WORK_PER_SECOND)


class Scheduler:
    """Thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._concurrency = settings.concurrency
        # With Triton the networks run elsewhere, so pausing a heavy task would free little CPU time.
        self._pauses_heavy_tasks = not settings.triton_url
        medium_count = max(1, settings.concurrency // 2)
        self._queue_limits = {
            "small": settings.concurrency + settings.queue,
            "medium": medium_count + settings.queue // 4,
            "large": 1 + settings.queue // 4,
        }
        self._pixel_budgets = {
            "small": 2 * settings.concurrency * MAX_PIXELS_BY_SIZE_CLASS["small"],
            "medium": medium_count * MAX_PIXELS_BY_SIZE_CLASS["medium"],
            "large": 0,  # one at a time
        }
        self._lock = threading.Lock()
        self._tasks: dict[RequestContext, _Task] = {}  # in order of arrival
        self._usage_seconds: dict[str, float] = {}
        self._starvation_seconds = dict.fromkeys(MAX_PIXELS_BY_SIZE_CLASS, 0.0)
        self._scheduled_at = time.monotonic()
        self._light_task_finished_at = -math.inf

    def check_capacity(self, group: str) -> None:
        """Raises OverloadedError if even a light task would be rejected, which saves reading its upload."""
        with self._lock:
            self._check_queue("small", False, group, self._queue_limits["small"])

    def submit[T](
        self, function: Callable[[], T], context: RequestContext, pixel_count: int, group: str, *, is_bounded: bool
    ) -> Future[T]:
        """Raises OverloadedError if `is_bounded` and the task's queue is full."""
        task = _Task(function, context, pixel_count, group, is_bounded)
        with self._lock:
            if is_bounded and task.estimated_work >= MIN_HEAVY_WORK:
                self._admit_heavy_task(task)
            elif is_bounded:
                # The limit is doubled for uploads that passed `check_capacity` at the same time.
                self._check_queue("small", False, group, 2 * self._queue_limits["small"])
            metrics.QUEUE_DEPTH.labels(task.size_class).inc()
            self._tasks[context] = task
            self._schedule()
        task.future.add_done_callback(lambda _: self._remove(context))
        return task.future

    def update_estimate(self, context: RequestContext) -> None:
        """Moves a task that turned out heavy to the heavy queue, or raises OverloadedError if that is full."""
        with self._lock:
            task = self._tasks[context]
            if task.is_bounded and not task.is_admitted_as_heavy and task.estimated_work >= MIN_HEAVY_WORK:
                self._admit_heavy_task(task)
            self._schedule()

    def wait_for_permit(self, context: RequestContext) -> bool:
        """Returns whether the task may continue. A paused task blocks here for one tick."""
        with self._lock:
            now = time.monotonic()
            if now - self._scheduled_at >= _TICK_SECONDS:
                self._schedule()
            task = self._tasks.get(context)
        if task is None:
            return True
        if task.estimated_work >= MIN_HEAVY_WORK and now - self._light_task_finished_at < _LIGHT_TRAFFIC_SECONDS:
            _lower_thread_priority()  # an inference call cannot pause, but the kernel can preempt it
        return task.permit.wait(_TICK_SECONDS)

    def _admit_heavy_task(self, task: _Task) -> None:
        self._check_queue(task.size_class, True, task.group, self._queue_limits[task.size_class])
        task.is_admitted_as_heavy = True

    def _check_queue(self, size_class: str, is_heavy: bool, group: str, limit: int) -> None:
        """A full queue still accepts a group that holds less than an equal fraction of it, up to twice `limit`."""
        groups = [
            task.group
            for task in self._tasks.values()
            if task.is_bounded and task.is_admitted_as_heavy == is_heavy and task.size_class == size_class
        ]
        has_fair_fraction = groups.count(group) >= limit / len({group, *groups})
        if len(groups) >= (limit if has_fair_fraction else 2 * limit):
            raise OverloadedError("The service is overloaded. Retry after the seconds in Retry-After.")

    def _remove(self, context: RequestContext) -> None:
        with self._lock:
            task = self._tasks.pop(context)
            if task.started:
                metrics.RUNNING.dec()
                if task.estimated_work < MIN_HEAVY_WORK:
                    self._light_task_finished_at = time.monotonic()
            else:
                self._record_dequeue(task)
            self._schedule()

    def _schedule(self) -> None:
        """Grants each task's permit or withdraws it. The caller holds the lock."""
        now = time.monotonic()
        elapsed, self._scheduled_at = now - self._scheduled_at, now
        self._update_usage(elapsed)
        eligible = self._list_eligible_tasks()
        selected = {*self._select_tasks(eligible), *self._select_starved_tasks(eligible, elapsed)}
        for task in self._tasks.values():
            if task not in selected:
                task.permit.clear()
                continue
            task.permit.set()
            if not task.started:
                task.started = True
                self._record_dequeue(task)
                metrics.RUNNING.inc()
                threading.Thread(target=_run_task, args=(task,), name=f"task-{task.size_class}").start()

    def _update_usage(self, elapsed: float) -> None:
        decay = 0.5 ** (elapsed / _USAGE_HALF_LIFE_SECONDS)
        tasks = self._tasks.values()
        self._usage_seconds = {task.group: decay * self._usage_seconds.get(task.group, 0) for task in tasks}
        for task in tasks:
            if task.permit.is_set():
                task.run_seconds += elapsed
                self._usage_seconds[task.group] += elapsed

    def _list_eligible_tasks(self) -> list[_Task]:
        """Returns the started tasks, and the queued ones whose pixels fit in their size class, oldest first."""
        eligible = {task for task in self._tasks.values() if task.started or task.pixel_count <= MAX_UNBUDGETED_PIXELS}
        pixel_counts: Counter[str] = Counter()
        budgeted = [task for task in self._tasks.values() if task.pixel_count > MAX_UNBUDGETED_PIXELS]
        for task in sorted(budgeted, key=lambda task: (not task.started, self._usage_seconds[task.group])):
            # A task that does not fit is still counted, so that later, smaller ones cannot overtake it forever.
            is_first = not pixel_counts[task.size_class]
            pixel_counts[task.size_class] += task.pixel_count
            if is_first or pixel_counts[task.size_class] <= self._pixel_budgets[task.size_class]:
                eligible.add(task)
        return [task for task in self._tasks.values() if task in eligible]

    def _select_tasks(self, eligible: list[_Task]) -> list[_Task]:
        """Groups alternate, the one with the least usage first. Within a group, the least work goes first."""
        usage = self._usage_seconds
        priorities: dict[_Task, tuple[int, float]] = {}
        task_counts: Counter[str] = Counter()
        # Tasks within a factor of 4 run in order of arrival, instead of preempting each other.
        for task in sorted(eligible, key=lambda task: int(math.log(max(4, task.work), 4))):
            priorities[task] = task_counts[task.group], usage[task.group]
            task_counts[task.group] += 1
        selected = sorted(priorities, key=priorities.__getitem__)[: self._concurrency]
        light_usages = [usage[task.group] for task in selected if task.work < MIN_HEAVY_WORK]
        if not (light_usages and self._pauses_heavy_tasks):
            return selected
        # One heavy task uses every core, which would multiply a light task's latency.
        return [task for task in selected if task.work < MIN_HEAVY_WORK or usage[task.group] < min(light_usages)]

    def _select_starved_tasks(self, eligible: list[_Task], elapsed: float) -> list[_Task]:
        """Gives the oldest task of each size class a minimum fraction of the time, beyond the concurrency limit."""
        oldest_tasks = {task.size_class: task for task in reversed(eligible)}
        starved = []
        for size_class, seconds in self._starvation_seconds.items():
            task = oldest_tasks.get(size_class)
            if task is None:
                seconds = 0
            elif task.permit.is_set():
                seconds -= elapsed * (1 / _MIN_TIME_FRACTION - 1)
            else:
                seconds += min(elapsed, self._scheduled_at - task.queued_at)
            self._starvation_seconds[size_class] = min(max(0, seconds), 2 * _MAX_STARVATION_SECONDS)
            if task and seconds > _MAX_STARVATION_SECONDS:
                starved.append(task)
        return starved

    def _record_dequeue(self, task: _Task) -> None:
        metrics.QUEUE_DEPTH.labels(task.size_class).dec()
        metrics.QUEUE_SECONDS.labels(task.size_class).observe(time.monotonic() - task.queued_at)


def _lower_thread_priority() -> None:
    """This cannot be undone without privileges, so each task has its own thread."""
    if sys.platform == "linux":  # elsewhere, niceness belongs to the whole process
        niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + _HEAVY_NICENESS
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)


def _run_task(task: _Task) -> None:
    if not task.future.set_running_or_notify_cancel():
        return
    try:
        task.future.set_result(task.function())
    except BaseException as error:
        task.future.set_exception(error)
    finally:
        if task.estimated_work >= MIN_HEAVY_WORK:
            release_free_memory()
        del task  # the traceback refers to this frame, and a reference cycle would retain the request's arrays
