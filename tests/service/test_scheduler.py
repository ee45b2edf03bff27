import os
import threading
from contextlib import suppress

import pytest

from rigatino import OverloadedError, Settings
from rigatino.errors import CanceledError
from rigatino.service.callers import Caller
from rigatino.service.data_plane import ScheduledContext
from rigatino.service.scheduler import Scheduler
from tests.helpers.processes import wait_until

THUMBNAIL, PHOTO, SCAN = 256 * 256, 12_000_000, 100_000_000


class FakeTask:
    """Checks its context in a loop, like the pipeline, until it is finished."""

    def __init__(self, scheduler, pixel_count, group, tile_count):
        self.context = ScheduledContext(scheduler, Caller(group, group, group), timeout_seconds=60)
        self.started, self.step_count = threading.Event(), 0
        self._finished, self._tile_count = threading.Event(), tile_count
        self.future = scheduler.submit(self._run, self.context, pixel_count, group, is_bounded=True)

    def _run(self):
        self.context.add_expected_work(self._tile_count)
        self.started.set()
        while not self._finished.wait(0.001):
            self.context.raise_if_stopped()
            self.step_count += 1
            self.niceness = os.getpriority(os.PRIO_PROCESS, 0)

    def finish(self):
        self._finished.set()
        self.future.result(30)


@pytest.fixture
def create_submitter(monkeypatch):
    """Returns a factory of submit functions. By default, elapsed time changes no priority."""
    tasks = []
    monkeypatch.setattr("rigatino.service.scheduler._WORK_PER_SECOND", 0)

    def create(max_starvation_seconds=1000, **settings):
        monkeypatch.setattr("rigatino.service.scheduler._MAX_STARVATION_SECONDS", max_starvation_seconds)
        scheduler = Scheduler(Settings(**settings))

        def submit(pixel_count=THUMBNAIL, group="alice", tile_count=1):
            tasks.append(FakeTask(scheduler, pixel_count, group, tile_count))
            return tasks[-1]

        submit.scheduler = scheduler
        return submit

    yield create
    for task in reversed(tasks):
        task.context.cancel()
        if not task.future.cancel():
            with suppress(CanceledError, OverloadedError):
                task.future.result(30)


def wait_for_steps(task, step_count=30):
    expected_count = task.step_count + step_count
    wait_until(lambda: task.step_count >= expected_count, timeout_seconds=30)


def test_a_heavy_task_pauses_while_a_light_one_runs(create_submitter):
    submit = create_submitter()
    heavy = submit(tile_count=100)
    wait_for_steps(heavy)
    light = submit()
    step_count = heavy.step_count
    wait_for_steps(light)
    assert heavy.step_count <= step_count + 1
    light.finish()
    wait_for_steps(heavy)


def test_a_heavy_task_lowers_its_priority_only_among_light_ones(create_submitter):
    submit = create_submitter()
    heavy = submit(tile_count=100)
    wait_for_steps(heavy)
    initial_niceness = os.getpriority(os.PRIO_PROCESS, 0)
    assert heavy.niceness == initial_niceness
    submit().finish()
    wait_for_steps(heavy)
    assert heavy.niceness == min(19, initial_niceness + 10)
    light = submit()
    wait_for_steps(light)
    assert light.niceness == initial_niceness


def test_a_heavy_task_is_not_starved_by_light_ones(create_submitter):
    submit = create_submitter(max_starvation_seconds=0.1)
    heavy = submit(SCAN)
    light_tasks = [submit(), submit()]
    wait_for_steps(heavy)
    assert not any(task.future.done() for task in light_tasks)


def test_a_paused_task_can_be_canceled(create_submitter):
    submit = create_submitter()
    submit()
    heavy = submit(tile_count=100)
    assert heavy.started.wait(30)
    heavy.context.cancel()
    assert isinstance(heavy.future.exception(30), CanceledError)


def test_a_canceled_task_never_starts(create_submitter):
    submit = create_submitter(concurrency=1)
    first, canceled, last = submit(), submit(), submit()
    assert canceled.future.cancel()
    first.finish()
    last.finish()
    assert not canceled.started.is_set()


def test_a_full_queue_rejects_only_the_group_that_filled_it(create_submitter):
    submit = create_submitter(concurrency=2, queue=4)
    backlog = [submit() for _ in range(6)]
    with pytest.raises(OverloadedError):
        submit.scheduler.check_capacity("alice")
    submit.scheduler.check_capacity("bob")
    wait_for_steps(submit(group="bob"))
    assert not any(task.started.is_set() for task in backlog[2:])


def test_small_images_that_turn_out_heavy_have_their_own_queue(create_submitter):
    submit = create_submitter(concurrency=1, queue=1)
    for _ in range(2):
        assert submit(tile_count=100).started.wait(30)
    assert isinstance(submit(tile_count=100).future.exception(30), OverloadedError)
    submit.scheduler.check_capacity("alice")
    wait_for_steps(submit())


def test_only_one_scan_is_in_memory_and_another_group_is_next(create_submitter):
    submit = create_submitter()
    first, second, other = submit(SCAN), submit(SCAN), submit(SCAN, "bob")
    wait_for_steps(first)
    assert not (second.started.is_set() or other.started.is_set())
    first.finish()
    wait_for_steps(other)
    assert not second.started.is_set()


def test_a_long_task_does_not_block_a_photo_of_the_same_size_class(create_submitter):
    submit = create_submitter(concurrency=1)
    wait_for_steps(submit(PHOTO, tile_count=5000))
    wait_for_steps(submit(PHOTO))
