import cv2
import numpy as np
import pytest
from skimage import data

import rigatino
from rigatino import Options
from rigatino.context import RequestContext
from rigatino.imaging.image import GRAY
from rigatino.pipeline.region_statistics import compute_region_statistics
from tests.helpers.images import create_box_mask, create_photo

LEFT_BOX, RIGHT_BOX = (5, 5, 30, 30), (64, 32, 96, 64)


def create_two_region_mask():
    mask = create_box_mask()
    mask[5:30, 5:30] = True
    return mask


@pytest.mark.parametrize("name", ["grass", "gravel", "brick"])
def test_wrong_fills_have_a_lower_style_consistency_and_a_higher_review_score(inpainter, name):
    target, mask = getattr(data, name)()[:256, :256, None], create_box_mask(256, 256)
    pixels = target.copy()
    result = inpainter.engine.fill(pixels, mask, GRAY, Options(), RequestContext())

    def score_fill(fill):
        pixels[mask] = np.atleast_3d(fill)[mask]
        return compute_region_statistics(result, result.compute_uncertainty(), 0.1)[0]

    inpainted, original = score_fill(pixels), score_fill(target)
    assert original.style_consistency > 0.8
    for fill in (cv2.blur(target, (15, 15)), data.camera()[256:, :256], np.full_like(target, target.mean())):
        wrong = score_fill(fill)
        assert wrong.style_consistency < min(0.5, inpainted.style_consistency)
        assert wrong.review_score > inpainted.review_score


def test_needs_review_compares_the_review_score_with_the_threshold(inpainter):
    def get_region(threshold):
        return inpainter.inpaint_array(create_photo(), create_box_mask(), Options(threshold=threshold))[1].regions[0]

    score = get_region(0.1).review_score
    assert [get_region(threshold).needs_review for threshold in (score - 0.001, score)] == [True, False]


def test_regions_are_sorted_by_mean_uncertainty(inpainter):
    mask = create_box_mask()
    mask[5:8, 5:9] = True
    _, result = inpainter.inpaint_array(create_photo(), mask, Options())
    first, second = result.regions
    assert [(r.box.to_ltrb(), r.pixel_count) for r in (first, second)] == [(RIGHT_BOX, 1024), ((5, 5, 9, 8), 12)]
    assert first.uncertainty == pytest.approx(result.uncertainty[create_box_mask()].mean() / 65535, abs=1e-5)


def test_redo_changes_only_its_region(inpainter):
    pixels, mask = create_photo(), create_two_region_mask()
    first_pixels, first = inpainter.inpaint_array(pixels, mask, Options())
    redone_pixels, redone = inpainter.inpaint_array(pixels, mask, Options(redo=[(*LEFT_BOX, 7)]))
    for before, after in [(first_pixels, redone_pixels), (first.uncertainty, redone.uncertainty)]:
        assert np.array_equal(before[30:], after[30:])
        assert not np.array_equal(before[:30], after[:30])


def test_revert_restores_only_its_region(inpainter):
    pixels, mask, redo = create_photo(), create_two_region_mask(), [(*LEFT_BOX, 7)]
    redone_pixels, _ = inpainter.inpaint_array(pixels, mask, Options(redo=redo))
    actual, result = inpainter.inpaint_array(pixels, mask, Options(redo=redo, revert=[RIGHT_BOX]))
    assert np.array_equal(actual, np.vstack([redone_pixels[:30], pixels[30:]]))
    assert [region.box.to_ltrb() for region in result.regions] == [LEFT_BOX]
    assert not result.uncertainty[30:].any() and not result.mask[30:].any()


def test_unknown_region_is_rejected(inpainter):
    with pytest.raises(rigatino.InvalidInputError, match=r"No region has the box \[1, 2, 3, 4\]"):
        inpainter.inpaint(create_photo(), create_box_mask(), revert="1,2,3,4")
