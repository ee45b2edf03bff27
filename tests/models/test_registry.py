import numpy as np
import pytest

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError, SetupError
from rigatino.models.registry import ModelRegistry
from rigatino.runtimes import onnx_runtime
from rigatino.runtimes.manifest import GeneratorEntry
from rigatino.runtimes.onnx_runtime import OnnxRuntime
from rigatino.runtimes.repository import Repository
from rigatino.schemas.options import Options
from tests.helpers.repositories import RELEASED_REPOSITORY

LARGE_ENTRY = GeneratorEntry(adapter="feedback", graph="generator", version="0123456789ab")


def create_registry(device="cpu", **entries):
    repository = Repository.open(RELEASED_REPOSITORY)
    repository.manifest.generators |= entries
    return ModelRegistry(repository, OnnxRuntime(repository, device, None))


@pytest.mark.parametrize(
    ("fields", "expected_names"),
    [
        ({}, ["small", "large"]),
        ({"model": "small"}, ["small", "small"]),
        ({"model": "large"}, ["large", "large"]),
        ({"proposal": "diffusion"}, ["diffusion", "diffusion"]),
        ({"model": "diffusion"}, ["diffusion", "diffusion"]),
    ],
)
def test_selection_for_thin_and_thick_masks(fields, expected_names):
    registry = create_registry(large=LARGE_ENTRY)
    assert [registry.select_model(Options(**fields), thick).spec.name for thick in (False, True)] == expected_names


def test_auto_works_without_a_large_generator():
    assert create_registry().select_model(Options(), thick=True).spec.name == "small"


def test_unknown_model_lists_the_known_ones():
    with pytest.raises(InvalidInputError, match=r"'large'.*auto, small, diffusion"):
        create_registry().select_model(Options(model="large"))


def test_diffusion_conflicts_with_another_generator():
    with pytest.raises(InvalidInputError, match="omit model=large"):
        create_registry(large=LARGE_ENTRY).select_model(Options(model="large", proposal="diffusion"))


def test_unknown_adapter_is_named():
    with pytest.raises(SetupError, match="unknown adapter 'future'"):
        create_registry(new=LARGE_ENTRY.model_copy(update={"adapter": "future"}))


@pytest.fixture
def batch_sizes_by_session(monkeypatch):
    """Runs the CUDA code path on the CPU provider, and records the batch sizes that each session receives."""
    create_session, records = onnx_runtime.create_session, []

    class RecordingSession:
        def __init__(self, path, provider, thread_count):
            self.session, self.batch_sizes = create_session(path), set()
            records.append(self.batch_sizes)

        def run(self, output_names, inputs):
            self.batch_sizes.add(len(inputs["hole"]))
            return self.session.run(output_names, inputs)

        def io_binding(self):
            return self.session.io_binding()

        def run_with_iobinding(self, binding):
            self.session.run_with_iobinding(binding)
            self.batch_sizes.add(binding.get_outputs()[0].shape()[0])

    monkeypatch.setattr(onnx_runtime, "GPU_DEVICE_TYPE", "cpu")
    monkeypatch.setattr(onnx_runtime, "create_session", RecordingSession)
    return records


def test_gpu_sessions_each_receive_one_shape(batch_sizes_by_session):
    model = create_registry("cuda").select_model(Options())
    assert model.spec.tile_sizes == (256,)
    image = np.random.default_rng(0).random((19, 3, 64, 64), np.float32)
    mask = (image[:, :1] > 0.8).astype(np.float32)
    actual = [model.predict(image[:n], mask[:n], Options(), RequestContext(), []) for n in (1, 2, 5, 19)]
    assert batch_sizes_by_session == [{1}, {4}, {16}]
    expected = create_registry().get_model("small").predict(image, mask, Options(), RequestContext(), [])
    for prediction in actual:
        for values, expected_values in zip(prediction, expected, strict=True):
            assert np.allclose(values, expected_values[: len(values)], atol=1e-5)
    assert [len(prediction.inpainted_image) for prediction in actual] == [1, 2, 5, 19]


@pytest.mark.parametrize(("tile_count", "rounds"), [(1, 1), (3, 2), (19, 1)])
def test_gpu_chain_equals_separate_calls(batch_sizes_by_session, tile_count, rounds):
    image = np.random.default_rng(0).random((tile_count, 3, 64, 64), np.float32)
    mask, options = (image[:, :1] > 0.8).astype(np.float32), Options(rounds=rounds, threshold=0)
    contexts, predictions = {"cuda": RequestContext(), "cpu": RequestContext()}, []
    for device, context in contexts.items():
        registry = create_registry(device)
        arguments = registry.get_model("small"), image, mask, options, context, [], np.hypot
        predictions.append(registry.refiner.predict_refined(*arguments))
    for values, expected_values in zip(*predictions, strict=True):
        assert values.shape == expected_values.shape
        assert values.flags.writeable
        assert np.allclose(values, expected_values, atol=1e-5)
    assert contexts["cuda"].batches == contexts["cpu"].batches
    # The first round is part of the chained call.
    assert ("refine" in contexts["cuda"].timings_ms) == (rounds > 1)


def test_gpu_warm_up_runs_every_session(batch_sizes_by_session):
    create_registry("cuda").warm_up()
    assert sorted(map(sorted, batch_sizes_by_session)) == [[1]] * 3 + [[4]] * 3 + [[16]] * 3
