import threading

import grpc
import numpy as np
import pytest
from tritonclient.grpc.model_config_pb2 import ModelInstanceGroup

from rigatino.context import RequestContext
from rigatino.errors import DeadlineError, UnavailableError
from rigatino.runtimes import triton
from rigatino.runtimes.repository import Repository
from tests.helpers.fake_triton import FakeTriton, start_fake_tritons
from tests.helpers.processes import wait_until

IMAGE = np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)


def run_generator(runtime, timeout_seconds=60):
    return runtime.run("generator", {"picture": IMAGE}, ["fill"], RequestContext(timeout_seconds))["fill"]


def create_runtime(url):
    return triton.TritonRuntime(Repository.open(), url, timeout_seconds=60)


def echo(graph_name, inputs, context):
    return {"fill": inputs["picture"]}


def hang(graph_name, inputs, context):
    terminated = threading.Event()
    context.add_callback(terminated.set)
    terminated.wait(60)
    return {}


def fail(graph_name, inputs, context):
    context.abort(grpc.StatusCode.INTERNAL, "CUDA error")


def lack_version(graph_name, inputs, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "unknown version")


@pytest.mark.parametrize("fault", [hang, fail, lack_version])
def test_one_faulty_replica_fails_no_call_or_probe(fault, monkeypatch):
    monkeypatch.setattr(triton, "HEDGE_DELAY_FACTOR", 0)
    monkeypatch.setattr(triton, "MIN_HEDGE_DELAY_SECONDS", 0.2)
    faulty_calls = []

    def record_fault(*arguments):
        faulty_calls.append(arguments)
        return fault(*arguments)

    with start_fake_tritons(FakeTriton(record_fault, is_ready=False), FakeTriton(echo)) as url:
        runtime = create_runtime(url)

        def is_fault_exercised():
            assert np.array_equal(run_generator(runtime), IMAGE)
            return len(faulty_calls) >= 3

        wait_until(is_fault_exercised)
        for _ in range(5):
            runtime.check_ready(["generator"])


def test_failure_of_every_replica_names_the_status():
    with start_fake_tritons(FakeTriton(fail)) as url, pytest.raises(UnavailableError, match="INTERNAL"):
        run_generator(create_runtime(url))


def test_slow_call_outlasts_its_hedges_which_are_canceled(monkeypatch):
    monkeypatch.setattr(triton, "HEDGE_DELAY_FACTOR", 0)
    monkeypatch.setattr(triton, "MIN_HEDGE_DELAY_SECONDS", 0.2)
    contexts = []

    def respond_after_three_hedges(graph_name, inputs, context):
        contexts.append(context)
        if context is not contexts[0]:
            return hang(graph_name, inputs, context)
        wait_until(lambda: len(contexts) > 3 and not any(hedge.is_active() for hedge in contexts[1:3]))
        return echo(graph_name, inputs, context)

    with start_fake_tritons(FakeTriton(respond_after_three_hedges)) as url:
        assert np.array_equal(run_generator(create_runtime(url)), IMAGE)


def test_missing_version_is_named():
    version = Repository.open().get_triton_version("generator")
    servicer = FakeTriton(lack_version, is_ready=False)
    with start_fake_tritons(servicer) as url, pytest.raises(UnavailableError, match=f"generator version {version}"):
        run_generator(create_runtime(url))


def test_request_deadline_ends_a_hung_call():
    with start_fake_tritons(FakeTriton(hang)) as url, pytest.raises(DeadlineError):
        run_generator(create_runtime(url), timeout_seconds=0.2)


def test_missing_output_is_named():
    servicer = FakeTriton(lambda *_: {"other": IMAGE})
    with start_fake_tritons(servicer) as url, pytest.raises(UnavailableError, match="no output fill"):
        run_generator(create_runtime(url))


@pytest.mark.parametrize("kind", [ModelInstanceGroup.KIND_CPU, ModelInstanceGroup.KIND_GPU])
def test_device_comes_from_the_server_configuration(kind):
    with start_fake_tritons(FakeTriton(echo, kind=kind)) as url:
        assert create_runtime(url).uses_gpu("generator") == (kind == ModelInstanceGroup.KIND_GPU)
