import cv2
import numpy as np
import pytest

from rigatino.masks.transforms import dilate_mask
from tests.helpers.images import create_photo, encode_image
from tests.helpers.masks import draw_disk, resolve_sources

SHAPE = (192, 256)
OBJECT, OTHER_OBJECT = draw_disk(SHAPE, 50, 70, 24), draw_disk(SHAPE, 130, 190, 20)
BACKGROUND_NAMES = ["rocket", "chelsea", "coffee"]


def composite(background, opacity, color=(30, 220, 90)):
    return np.rint(background + opacity[..., None] * (np.array(color) - background)).astype(np.uint8)


def blur_mask(mask, sigma):
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)


def erode_mask(mask, radius):
    return ~dilate_mask(~mask, radius)


TIGHT_CASES = {
    "soft edge": (blur_mask(OBJECT, 1.2), OBJECT),
    "eroded by 1": (OBJECT, erode_mask(OBJECT, 1)),
    "eroded by 4": (OBJECT, erode_mask(OBJECT, 4)),
    "shifted": (OBJECT, np.roll(OBJECT, 2, 1)),
    "feathered": (OBJECT, blur_mask(OBJECT, 5)),
    "half size": (OBJECT, OBJECT[::2, ::2]),
}


@pytest.mark.parametrize("background_name", BACKGROUND_NAMES)
@pytest.mark.parametrize("name", TIGHT_CASES)
def test_tight_mask_is_widened_just_past_the_object(name, background_name):
    opacity, source = TIGHT_CASES[name]
    mask, warnings = resolve_sources(composite(create_photo(*SHAPE, background_name), opacity), source)
    assert mask[opacity > 0.03].all()
    assert not mask[~dilate_mask(OBJECT, 7)].any()
    assert "grow_mask=0" in warnings[-1]


@pytest.mark.parametrize("channels", [np.s_[:], 1], ids=["rgb", "gray"])
def test_16_bit_image_gets_the_same_margin(channels):
    image = composite(create_photo(*SHAPE, "rocket"), OBJECT)[..., channels]
    expected = resolve_sources(image, erode_mask(OBJECT, 2))[0]
    assert expected[OBJECT].all()
    assert np.array_equal(resolve_sources(image.astype(np.uint16) * 257, erode_mask(OBJECT, 2))[0], expected)


@pytest.mark.parametrize("background_name", BACKGROUND_NAMES)
def test_jpeg_fringe_of_a_date_stamp_is_masked(background_name):
    glyphs = cv2.putText(np.zeros(SHAPE, np.uint8), "98 07 14", (20, 50), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2) > 127
    image = composite(
        create_photo(*SHAPE, background_name), glyphs, (40, 90, 255) if background_name != "rocket" else (255, 120, 0)
    )
    mask, _ = resolve_sources(encode_image(image, "JPEG", quality=90), glyphs)
    assert mask[dilate_mask(glyphs, 1.5)].mean() > 0.98


def test_only_the_tight_region_is_widened():
    image = composite(create_photo(*SHAPE, "rocket"), OBJECT | OTHER_OBJECT)
    mask, _ = resolve_sources(image, erode_mask(OBJECT, 2) | OTHER_OBJECT)
    assert mask[OBJECT].all()
    assert np.array_equal(mask[100:], OTHER_OBJECT[100:])


def test_many_small_tight_specks_are_widened_together():
    specks = np.zeros(SHAPE, bool)
    specks[15::30, 15::30] = True
    image = composite(create_photo(*SHAPE, "chelsea"), dilate_mask(specks, 3), (255, 255, 255))
    assert resolve_sources(image, dilate_mask(specks, 2))[0][dilate_mask(specks, 3)].all()


@pytest.mark.parametrize("background_name", BACKGROUND_NAMES)
@pytest.mark.parametrize("color", [None, (255, 255, 255), (0, 0, 0)], ids=["intact", "white", "black"])
def test_exact_mask_stays_exact(background_name, color):
    rng, background = np.random.default_rng(0), create_photo(*SHAPE, background_name)
    for _ in range(8):
        canvas = np.zeros(SHAPE, np.uint8)
        for thickness in (1, 3, 14):
            cv2.polylines(canvas, [rng.integers(192, size=(3, 2), dtype=np.int32)], False, 1, thickness)
        mask, warnings = resolve_sources(composite(background, canvas, color) if color else background, canvas)
        assert np.array_equal(mask, canvas)
        assert warnings == []


def test_explicit_grow_mask_is_exact():
    tight = erode_mask(OBJECT, 3)
    image = composite(create_photo(*SHAPE, "rocket"), OBJECT)
    assert np.array_equal(resolve_sources(image, tight, grow_mask=0)[0], tight)
    assert np.array_equal(resolve_sources(image, tight, grow_mask=1)[0], dilate_mask(tight, 1))


def test_margin_stays_out_of_protected_pixels():
    protected = np.indices(SHAPE)[1] > 80
    image = composite(create_photo(*SHAPE, "rocket"), OBJECT)
    mask, _ = resolve_sources(image, erode_mask(OBJECT, 2), protect=protected)
    assert mask[OBJECT & ~protected].all()
    assert not mask[protected].any()


def test_result_contains_the_mask_for_any_size_and_content():
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(1, 40, 2)
        source = rng.random(shape) < rng.uniform(0, 0.5) ** 2
        source.flat[0] = False
        image = rng.integers(256, size=(*shape, rng.integers(1, 5)), dtype=np.uint8)
        assert resolve_sources(image, source, invert_mask=False)[0][source].all()
