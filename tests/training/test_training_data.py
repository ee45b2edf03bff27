import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigatino_training.data import documents
from rigatino_training.data.crops import compute_gradient_coherence
from rigatino_training.data.synthetic_masks import MASK_GENERATORS
from tests.helpers.images import create_photo


def test_released_mask_names_are_kept():
    assert {"strokes", "blobs", "border", "cracks", "tears", "flaking"} <= MASK_GENERATORS.keys()


@given(
    name=st.sampled_from(list(MASK_GENERATORS)),
    height=st.integers(64, 300),
    width=st.integers(64, 300),
    seed=st.integers(0, 99),
)
def test_mask_is_seeded_and_covers_the_requested_fraction(name, height, width, seed):
    first, second = (MASK_GENERATORS[name](np.random.default_rng(seed), (height, width), 0.2) for _ in range(2))
    assert first.shape == (height, width)
    assert np.array_equal(first, second)
    assert 0.15 < first.mean() < 0.8


@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 2])
def test_stripes_are_coherent_and_noise_is_not(angle):
    rows, columns, _ = np.indices((64, 64, 3))
    stripes = 128 + 25 * np.sin((rows * np.cos(angle) + columns * np.sin(angle)) / 3)
    noise = np.random.default_rng(0).integers(0, 256, stripes.shape)
    scores = [compute_gradient_coherence(image.astype(np.uint8)) for image in (stripes, noise, 0 * noise)]
    assert scores == pytest.approx([1, 0.15, 0], abs=0.1)


@given(size=st.sampled_from([32, 64, 256]), seed=st.integers(0, 999))
def test_document_is_seeded_and_partly_masked(size, seed):
    photograph = create_photo(size, size)
    first, second = (documents.create_document(np.random.default_rng(seed), photograph) for _ in range(2))
    assert all(map(np.array_equal, first, second, strict=True))
    assert (first[0].shape, first[0].dtype) == (photograph.shape, np.uint8)
    assert first[1].any()


def test_document_target_has_no_glyph_inside_a_wide_mask(monkeypatch):
    photograph = create_photo(128, 128)
    with_text = [documents.create_document(np.random.default_rng(seed), photograph) for seed in range(40)]
    render_text = documents._render_text
    monkeypatch.setattr(documents, "_render_text", lambda *arguments: 0 * render_text(*arguments))
    outside_errors = []
    for seed, (target, mask) in enumerate(with_text):
        background, same_mask = documents.create_document(np.random.default_rng(seed), photograph)
        if np.array_equal(mask, same_mask):
            error = cv2.absdiff(target, background)
            assert error[cv2.erode(mask.view(np.uint8), np.ones((17, 17))) > 0].max(initial=0) < 16
            outside_errors.append(error.max())
    assert np.count_nonzero(np.array(outside_errors) > 100) > 10
