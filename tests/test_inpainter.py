import numpy as np
import pytest

from rigatino import DeadlineError, Options, Settings, TooLargeError
from rigatino.context import RequestContext
from rigatino.errors import CanceledError
from rigatino.request import InpaintRequest
from tests.helpers.images import create_box_mask, create_photo, encode_image

IMAGE, MASK = create_photo(), create_box_mask(96, 128)


def open_request(inpainter, **options):
    sources = {"image": encode_image(IMAGE), "mask": encode_image(MASK)}
    return InpaintRequest.open(sources, Options.parse(options), inpainter.settings)


def test_request_can_run_twice(inpainter):
    request = open_request(inpainter, variants=2, maps="epistemic,heatmap")
    first, second = (inpainter.run(request, RequestContext()) for _ in range(2))
    assert first.get_files() == second.get_files()


def test_array_entry_point_equals_the_encoded_one_and_copies_its_input(inpainter):
    original = IMAGE.copy()
    pixels, inference = inpainter.inpaint_array(original, MASK, Options.parse({}))
    expected = inpainter.inpaint(encode_image(IMAGE), encode_image(MASK), grow_mask=0)
    np.testing.assert_array_equal(pixels, expected.image_array())
    np.testing.assert_allclose(inference.uncertainty / 65535, expected.uncertainty_array(), atol=1e-6)
    np.testing.assert_array_equal(original, IMAGE)


def test_cancellation_and_timeout_are_distinct_errors(inpainter):
    canceled = RequestContext()
    canceled.cancel()
    with pytest.raises(CanceledError):
        inpainter.run(open_request(inpainter), canceled)
    with pytest.raises(DeadlineError):
        inpainter.run(open_request(inpainter), RequestContext(timeout_seconds=0))


def test_progress_increases_to_one(inpainter):
    progress = []
    inpainter.inpaint(IMAGE, MASK, variants=2, on_progress=progress.append)
    assert progress == sorted(progress)
    assert 0 <= progress[0] < 0.5 < progress[-1] == 1


def test_transparency_as_the_mask_gives_an_opaque_result(inpainter):
    image = np.dstack([IMAGE, ~MASK * np.uint8(255)])
    assert inpainter.inpaint(image).image_array()[..., 3].min() == 255
    assert inpainter.inpaint(image, format="jpeg").media_type == "image/jpeg"


def test_variants_of_a_stack_count_its_bands_against_the_pixel_limit():
    sources, settings = {"image": np.zeros((10, 10, 64), np.uint8)}, Settings(max_pixels=1000)
    assert InpaintRequest.open(sources, Options.parse({}), settings).pixel_count == 800
    with pytest.raises(TooLargeError, match="variants"):
        InpaintRequest.open(sources, Options.parse({"variants": 2}), settings)
