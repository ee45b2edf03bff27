"""Repeated and non-destructive edits: `previous_uncertainty`, `extend`, and the `mask` and `layer` maps."""

import numpy as np
import pytest
from PIL import Image

from rigatino import InvalidInputError, TooLargeError
from rigatino.imaging.decoder import decode_image
from tests.helpers.images import create_box_mask, create_photo, encode_image, open_image

IMAGE, MASK = create_photo(), create_box_mask(96, 128)


def create_mask(top, left, size):
    mask = np.zeros_like(MASK)
    mask[top : top + size, left : left + size] = True
    return mask


@pytest.fixture(scope="module")
def first(inpainter):
    return inpainter.inpaint(IMAGE, MASK, grow_mask=0)


@pytest.mark.parametrize("as_array", [False, True])
def test_earlier_fill_keeps_its_uncertainty(inpainter, first, as_array):
    mask, previous = create_mask(5, 5, 12), first.uncertainty_array() if as_array else first.uncertainty
    alone = inpainter.inpaint(first.image, mask, grow_mask=0)
    second = inpainter.inpaint(first.image, mask, grow_mask=0, previous_uncertainty=previous, maps="mask")
    np.testing.assert_array_equal(second.uncertainty_array(), first.uncertainty_array() + alone.uncertainty_array())
    np.testing.assert_array_equal(np.array(open_image(second.maps["mask"])) > 0, mask)
    assert (second.image, second.regions) == (alone.image, alone.regions)


def test_fill_inside_an_earlier_fill_inherits_its_uncertainty(inpainter, first):
    mask = create_mask(42, 74, 10)
    second = inpainter.inpaint(
        first.image, mask, grow_mask=0, previous_uncertainty=first.uncertainty, maps="aleatoric,epistemic"
    )
    assert (second.uncertainty_array() >= first.uncertainty_array()).all()
    components = [np.array(open_image(content)) / 65535 for content in second.maps.values()]
    np.testing.assert_allclose(np.hypot(*components), second.uncertainty_array(), atol=1e-3)


def test_uncertainty_around_the_mask_is_added_in_quadrature(inpainter):
    mask = create_mask(42, 74, 10)
    previous = np.where(mask, 0, 0.2).astype(np.float32)
    alone = inpainter.inpaint(IMAGE, mask, grow_mask=0).uncertainty_array()
    combined = inpainter.inpaint(IMAGE, mask, grow_mask=0, previous_uncertainty=previous).uncertainty_array()
    np.testing.assert_allclose(combined[mask], np.hypot(alone[mask], 0.2), atol=1e-3)


def test_empty_mask_keeps_the_previous_uncertainty(inpainter, first):
    second = inpainter.inpaint(first.image, np.zeros_like(MASK), previous_uncertainty=first.uncertainty)
    assert second.uncertainty == first.uncertainty


@pytest.mark.parametrize(
    ("previous", "message"), [(np.zeros((48, 64), np.uint16), "is 64×48"), (encode_image(IMAGE), "16-bit grayscale")]
)
def test_unrelated_previous_uncertainty_is_rejected(inpainter, previous, message):
    with pytest.raises(InvalidInputError, match=f"previous_uncertainty.*{message}"):
        inpainter.inpaint(IMAGE, MASK, previous_uncertainty=previous)


@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 0], IMAGE * np.uint16(257)], ids=["rgb", "gray", "16-bit"])
def test_layer_over_the_input_equals_the_result(inpainter, image):
    result = inpainter.inpaint(image, MASK, maps="layer,mask", grow_mask=2)
    layer, filled = decode_image(result.maps["layer"]).pixels, result.uncertainty_array() > 0
    composite = np.where(layer[..., -1:] == np.iinfo(image.dtype).max, layer[..., :-1], np.atleast_3d(image))
    np.testing.assert_array_equal(composite, np.atleast_3d(result.image_array()))
    np.testing.assert_array_equal(np.array(open_image(result.maps["mask"])) == 255, filled)
    assert not layer[~filled].any()


def test_layer_of_a_cmyk_image_is_rgba(inpainter):
    result = inpainter.inpaint(Image.fromarray(IMAGE).convert("CMYK"), MASK, maps="layer", mode="fast")
    assert open_image(result.maps["layer"]).mode == "RGBA"


def test_extend_fills_only_the_border_and_moves_the_previous_uncertainty(inpainter, first):
    result = inpainter.inpaint(first.image, extend="16,0,4,8", previous_uncertainty=first.uncertainty)
    assert (result.width, result.height) == (148, 104)
    original = np.s_[:96, 16:144]
    np.testing.assert_array_equal(result.image_array()[original], first.image_array())
    uncertainty = result.uncertainty_array()
    np.testing.assert_array_equal(uncertainty[original], first.uncertainty_array())
    uncertainty[original] = 1
    assert uncertainty.all()


def test_extend_counts_against_the_pixel_limit(inpainter):
    with pytest.raises(TooLargeError, match="extend"):
        inpainter.inpaint(IMAGE, extend=(20_000,) * 4)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_every_band_of_a_stack_keeps_the_previous_uncertainty(inpainter, dtype):
    stack = np.dstack([IMAGE, IMAGE // 2]).astype(dtype) * dtype(257)
    first = inpainter.inpaint(stack, MASK, mode="fast")
    previous = first.uncertainty_array() if dtype == np.uint16 else first.uncertainty
    second = inpainter.inpaint(first.image, create_mask(5, 5, 12), mode="fast", previous_uncertainty=previous)
    assert second.uncertainty_array().shape == stack.shape
    assert (second.uncertainty_array() >= 0.99 * first.uncertainty_array()).all()


def test_record_counts_the_pixels_of_every_edit(inpainter, first):
    mask = create_mask(5, 5, 12)
    second = inpainter.inpaint(first.image, mask, grow_mask=0, previous_uncertainty=first.uncertainty, report=True)
    assert f"of which {MASK.sum() + mask.sum():,}" in second.report.decode()
