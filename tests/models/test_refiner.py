import numpy as np
import pytest

from rigatino.models.refiner import sample_refiner_noise
from rigatino.runtimes.onnx_runtime import create_session
from rigatino.runtimes.repository import Repository
from tests.helpers.images import create_box_mask, create_photo

MASK = create_box_mask(128, 128)[None, None].astype(np.float32)
TILE = {
    "proposal": (create_photo(128, 128).transpose(2, 0, 1)[None] / 255).astype(np.float32),
    "proposal_scale": np.full_like(MASK, 0.1),
    "hole": MASK,
}
FIRST, SECOND = (TILE | sample_refiner_noise(seed, 0, 20, MASK.shape) for seed in (0, 1))


@pytest.fixture(scope="module", params=["fp32", "fp16"])
def session(request):
    return create_session(Repository.open().get_graph_path("refiner", request.param))


def test_output_is_independent_of_the_batch(session):
    batch = {name: np.concatenate([SECOND[name], FIRST[name]]) for name in FIRST}
    for actual, expected in zip(session.run(None, batch), session.run(None, FIRST), strict=True):
        assert np.allclose(actual[1:], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["dropout", "latent"])
def test_epistemic_std_depends_on_each_random_input(session, name):
    (first,), (second,) = (session.run(["spread"], inputs) for inputs in (FIRST, FIRST | {name: SECOND[name]}))
    assert first[MASK > 0].min() > 0
    assert np.abs(first - second).max() > 1e-6
