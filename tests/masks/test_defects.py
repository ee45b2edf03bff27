import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from rigatino.context import RequestContext
from rigatino.imaging.image import DecodedImage
from rigatino.masks.defects import detect_defects, threshold_logits
from rigatino.pipeline.accumulation import DEFECT_HALF_WIDTH
from tests.helpers.images import compute_psnr, create_photo, open_image


class BrightnessRuntime:
    """A detector that marks white pixels."""

    max_concurrency = 2

    def run(self, graph_name, inputs, output_names, context):
        assert all(size % 32 == 0 and size <= 1024 for size in inputs["image"].shape[2:])
        return {"logits": 40 * inputs["image"][:, :1] - 20}


@pytest.mark.parametrize("shape", [(1, 1), (33, 70), (769, 1601)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiles_cover_the_image_without_seams(shape, dtype):
    specks = np.random.default_rng(0).random(shape) < 0.02
    image = DecodedImage.from_array(specks * dtype(np.iinfo(dtype).max))
    assert np.array_equal(detect_defects(image, 0.5, BrightnessRuntime(), RequestContext()), binary_dilation(specks))


def test_soft_edge_is_kept_only_next_to_a_confident_pixel():
    logits = np.array([[-9, -9, 1, 9, 1, -9, -9, 1, 1, -9.0]])
    assert threshold_logits(logits, 0.5).tolist() == [[0, 1, 1, 1, 1, 1, 0, 0, 0, 0]]


def test_higher_sensitivity_marks_a_superset():
    logits = np.random.default_rng(0).normal(-3, 3, (64, 64))
    low, default, high = (threshold_logits(logits, sensitivity) for sensitivity in (0, 0.5, 1))
    assert default[low].all()
    assert high[default].all()
    assert low.sum() < default.sum() < high.sum()


def add_dust_and_scratch(photo):
    opacity = np.zeros(photo.shape[:2], np.uint8)
    cv2.line(opacity, (20, 10), (230, 70), 255, 1, cv2.LINE_AA)
    for x, y in np.random.default_rng(0).integers((10, 10), (246, 140), (12, 2)).tolist():
        cv2.circle(opacity, (x, y), 1, 255, -1, cv2.LINE_AA)
    return np.rint(photo + opacity[..., None] / 255 * (250.0 - photo)).astype(np.uint8)


def test_bundled_detector_removes_dust_and_a_scratch_within_its_interval(inpainter):
    photo = create_photo(192, 256, "rocket")
    damaged = add_dust_and_scratch(photo)
    result = inpainter.inpaint(damaged, detect="defects")
    restored, half_widths = result.image_array(), result.uncertainty_array()
    assert compute_psnr(restored, photo) > compute_psnr(damaged, photo) + 6
    assert (cv2.absdiff(restored, photo) / 255 <= half_widths[..., None])[half_widths > 0].mean() > 0.8


@pytest.mark.parametrize("extend", [None, "16,8,0,0"])
def test_only_detected_pixels_get_a_wider_interval(inpainter, extend):
    damaged = add_dust_and_scratch(create_photo(192, 256, "rocket"))
    mask = np.array(open_image(inpainter.create_mask(damaged, detect="defects").content)) > 0
    options = {"boxes": "0,180,12,192", "extend": extend, "grow_mask": 0}
    detected, given = (
        inpainter.inpaint(damaged, detect="defects", **options),
        inpainter.inpaint(damaged, mask, **options),
    )
    assert np.array_equal(detected.image_array(), given.image_array())
    added = np.pad(mask, ((8, 0), (16, 0)) if extend else 0) * DEFECT_HALF_WIDTH
    assert np.allclose(detected.uncertainty_array(), np.hypot(given.uncertainty_array(), added), atol=1e-4)
    assert min(region.uncertainty for region in detected.regions[:-1]) >= DEFECT_HALF_WIDTH


def test_detection_that_finds_nothing_returns_the_image_with_a_warning(inpainter):
    image = np.full((64, 96, 3), 120, np.uint8)
    result = inpainter.inpaint(image, detect="defects")
    assert np.array_equal(result.image_array(), image)
    assert "detect=defects found nothing" in result.warnings[0]
