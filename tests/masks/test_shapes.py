import cv2
import numpy as np
import pytest

from rigatino.errors import InvalidInputError
from tests.helpers.images import create_box_mask, create_photo
from tests.helpers.masks import resolve_sources

PHOTO = create_photo(96, 128)


def create_expected(*windows):
    expected = np.zeros(PHOTO.shape[:2], bool)
    for window in windows:
        expected[window] = True
    return expected


def resolve_exactly(image=PHOTO, mask=None, **options):
    return resolve_sources(image, mask, grow_mask=0, **options)[0]


@pytest.mark.parametrize(
    ("boxes", "windows"),
    [
        ("10,20,30,25;50,0,51,1", [np.s_[20:25, 10:30], np.s_[0, 50]]),
        ("-40,-20,-5,-2", [np.s_[-20:-2, -40:-5]]),
        ("-40,-20,0,0", [np.s_[-20:, -40:]]),
        ("5,-20,-5,96", [np.s_[-20:, 5:-5]]),
        ("100,80,500,500", [np.s_[80:, 100:]]),
        ("-500,10,20,20", [np.s_[10:20, :20]]),
    ],
)
def test_boxes_are_exclusive_clipped_and_count_negative_values_from_the_end(boxes, windows):
    assert np.array_equal(resolve_exactly(boxes=boxes), create_expected(*windows))


def test_rectangular_polygon_equals_its_box():
    assert np.array_equal(resolve_exactly(polygons="10,20,30,20,30,25,10,25"), resolve_exactly(boxes="10,20,30,25"))


def test_polygon_covers_the_pixel_centers_inside_it():
    rng = np.random.default_rng(0)
    for _ in range(10):
        angles = np.arange(7) * 2 * np.pi / 7
        vertices = (64, 48) + rng.uniform(10, 80, (7, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        mask = resolve_exactly(polygons=[vertices.ravel().tolist()])
        for row, column in rng.integers(mask.shape, size=(200, 2)):
            is_inside = cv2.pointPolygonTest(vertices.astype(np.float32), (column + 0.5, row + 0.5), False) > 0
            assert mask[row, column] == is_inside


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("boxes", "30,10,20,40"),
        ("boxes", "200,10,300,40"),
        ("polygons", "1,1,5,5"),
        ("polygons", "1,1,5,5,9"),
        ("polygons", "1,1,1,5,1,9"),
        ("polygons", "200,1,300,5,250,90"),
    ],
)
def test_shape_that_covers_nothing_is_rejected(field, value):
    with pytest.raises(InvalidInputError, match=field):
        resolve_exactly(**{field: value})


def test_sources_are_united_and_protected_pixels_are_removed():
    protected = create_expected(np.s_[:, 5:70])
    mask = resolve_exactly(mask=create_box_mask(), boxes="0,0,9,9", polygons="0,80,9,80,9,90,0,90", protect=protected)
    assert np.array_equal(mask, (create_box_mask() | create_expected(np.s_[:9, :9], np.s_[80:90, :9])) & ~protected)


def test_protect_may_cover_most_of_the_image():
    assert np.array_equal(resolve_exactly(boxes="0,0,128,96", protect=~create_box_mask()), create_box_mask())


def test_transparency_is_not_the_mask_when_a_field_makes_one():
    image = np.dstack([PHOTO, ~create_box_mask() * np.uint8(255)])
    assert np.array_equal(resolve_exactly(image, boxes="0,0,9,9"), create_expected(np.s_[:9, :9]))
    assert not resolve_exactly(image, extend="8,0,0,0").any()


def test_invert_mask_applies_to_the_file_if_there_is_one():
    box = create_expected(np.s_[:9, :9])
    assert np.array_equal(resolve_exactly(boxes="0,0,9,9", invert_mask=True), ~box)
    mask = resolve_exactly(mask=~create_box_mask(), boxes="0,0,9,9", invert_mask=True)
    assert np.array_equal(mask, create_box_mask() | box)
