import cv2
import numpy as np
import pytest
from PIL import Image

from rigatino.errors import InvalidInputError
from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.masks import compute_iou, draw_disk, resolve_sources

PHOTO = create_photo()
MASK = create_box_mask()
WHITE = MASK.astype(np.uint8) * 255
FIRST, SECOND = draw_disk(MASK.shape, 30, 35, 14), draw_disk(MASK.shape, 60, 90, 17)
OVERLAPPING = draw_disk(MASK.shape, 40, 55, 14)


def paint_mask(color, background=(0, 0, 0)):
    return np.where(MASK[..., None], color, background).astype(np.uint8)


def paint_disks(first, second, background=0):
    return np.select([FIRST[..., None], SECOND[..., None]], [first, second], background).astype(np.uint8).squeeze()


def blur_mask(mask, sigma):
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)


def create_canvas(alpha, color=(255, 255, 255)):
    return np.dstack([np.full((*alpha.shape, 3), color), np.rint(alpha)]).astype(np.uint8)


def decode_exactly(source, image=PHOTO, **options):
    return resolve_sources(image, source, grow_mask=0, **options)[0]


EXACT_MASKS = {
    "bool": MASK,
    "int64": MASK.astype(np.int64),
    "float 0 to 1": MASK.astype(np.float32),
    "float 0 to 255": WHITE.astype(np.float64),
    "uint8 0 and 1": MASK.astype(np.uint8),
    "uint16 0 and 255": MASK.astype(np.uint16) * 255,
    "uint16": MASK.astype(np.uint16) * 65535,
    "two grays": np.where(MASK, 200, 60).astype(np.uint8),
    "dark red": paint_mask((90, 0, 0)),
    "blue on dark gray": paint_mask((0, 0, 255), (20, 20, 20)),
    "opaque RGBA": paint_mask((255, 255, 255, 255), (0, 0, 0, 255)),
    "JPEG": encode_image(WHITE, "JPEG", quality=60),
    "1-bit TIFF": encode_image(MASK, "TIFF"),
    "palette": encode_image(Image.fromarray(paint_mask((128, 0, 0))).quantize(2)),
    "PIL": Image.fromarray(WHITE),
    "CMYK": Image.fromarray(WHITE).convert("CMYK"),
    "noisy background": np.maximum(WHITE, np.random.default_rng(0).integers(3, size=MASK.shape, dtype=np.uint8)),
    "white paint": paint_mask((255, 255, 255, 255), (0, 0, 0, 0)),
    "black paint": paint_mask((0, 0, 0, 255), (0, 0, 0, 0)),
    "translucent paint": paint_mask((255, 0, 0, 90), (0, 0, 0, 0)),
    "hole in opaque black": paint_mask((0, 0, 0, 0), (0, 0, 0, 255)),
    "hole in opaque white": paint_mask((0, 0, 0, 0), (255, 255, 255, 255)),
}


@pytest.mark.parametrize("name", EXACT_MASKS)
def test_mask_is_read_exactly_and_without_a_warning(name):
    mask, warnings = resolve_sources(PHOTO, EXACT_MASKS[name])
    assert np.array_equal(mask, MASK)
    assert warnings == []


def save_jpeg(pixels, quality):
    return encode_image(pixels, "JPEG", quality=quality)


MASKS_WITH_TWO_MARKS = {
    "class ids": paint_disks(1, 2),
    "class id and void": paint_disks(1, 255),
    "16-bit instance ids": FIRST * np.uint16(3) + SECOND * np.uint16(26001),
    "void border": np.where(blur_mask(FIRST | SECOND, 1) > 0.9, 1, 255 * (FIRST | SECOND)).astype(np.uint8),
    "dark palette": encode_image(Image.fromarray(paint_disks((128, 0, 0), (0, 0, 32))).quantize(3)),
    "dark red JPEG": save_jpeg(paint_disks((128, 0, 0), (128, 0, 0)), 90),
    "dark blue JPEG": save_jpeg(paint_disks((0, 0, 100), (0, 0, 100)), 75),
    "dark gray JPEG": save_jpeg(paint_disks(40, 40), 75),
    "JPEG with two strengths": save_jpeg(paint_disks((255, 255, 255), (0, 80, 0)), 85),
    "low-quality JPEG": save_jpeg(paint_disks(255, 255), 30),
    "JPEG saved again as PNG": cv2.imdecode(np.frombuffer(save_jpeg(paint_disks(255, 255), 70), np.uint8), 0),
    "antialiased with two strengths": np.rint(blur_mask(paint_disks(255, 60), 0.6)).astype(np.uint8),
    "feathered": blur_mask(FIRST | SECOND, 3),
    "one and four strokes": create_canvas(paint_disks(102, 222)),
    "faint and repeated strokes": create_canvas(paint_disks(13, 250)),
    "soft strokes": create_canvas(blur_mask(paint_disks(102, 222), 2)),
    "black and white paint": paint_disks((0, 0, 0, 255), (255, 255, 255, 255)),
}


@pytest.mark.parametrize("name", MASKS_WITH_TWO_MARKS)
def test_every_mark_counts_whatever_its_strength(name):
    assert compute_iou(decode_exactly(MASKS_WITH_TWO_MARKS[name]), FIRST | SECOND) > 0.92


@pytest.mark.parametrize("quality", [80, 90, 95])
def test_dark_jpeg_mask_of_an_object_needs_no_margin(quality):
    image = np.where((FIRST | SECOND)[..., None], np.uint8([20, 60, 230]), PHOTO)
    mask, _ = resolve_sources(image, save_jpeg(paint_disks((128, 0, 0), (128, 0, 0)), quality))
    assert compute_iou(mask, FIRST | SECOND) > 0.9


@pytest.mark.parametrize("sigma", [0.01, 0.7, 1.5])
def test_overlapping_strokes_are_all_marked(sigma):
    transparency = (1 - 0.3 * blur_mask(FIRST, sigma)) * (1 - 0.3 * blur_mask(OVERLAPPING, sigma)) ** 6
    mask = decode_exactly(create_canvas(255 * (1 - transparency)))
    assert compute_iou(mask, FIRST | OVERLAPPING) > 0.88


def test_many_adjacent_instance_ids_are_all_marked():
    ids = np.pad(np.arange(1, 49, dtype=np.uint8).reshape(6, 8).repeat(8, 0).repeat(8, 1), ((24, 24), (32, 32)))
    assert compute_iou(decode_exactly(ids), ids > 0) > 0.95


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255)])
def test_erased_pixels_on_an_opaque_mask_are_background(color):
    source = paint_mask((255, 255, 255, 255), (0, 0, 0, 255))
    source[2:11, 2:11] = (*color, 0)
    assert np.array_equal(decode_exactly(source), MASK)


@pytest.mark.parametrize(
    ("image", "copy"),
    [(PHOTO, PHOTO), (PHOTO, create_photo(name="chelsea")), (PHOTO // 128 * 200, PHOTO // 128 * 200)],
    ids=["same image", "other image", "flat colors"],
)
def test_erased_copy_marks_its_transparent_pixels(image, copy):
    assert np.array_equal(decode_exactly(np.dstack([copy, 255 - WHITE]), image), MASK)


@pytest.mark.parametrize("colors", [PHOTO, np.full_like(PHOTO, 180)], ids=["photo", "one color"])
@pytest.mark.parametrize("scale", [1, 2])
def test_erased_copy_of_a_transparent_image_marks_only_the_erased_pixels(colors, scale):
    alpha = np.rint(255 * blur_mask(draw_disk(MASK.shape, 55, 80, 36), 1)).astype(np.uint8)
    image = np.dstack([colors, alpha]).repeat(scale, 0).repeat(scale, 1)
    mask = decode_exactly(np.dstack([colors, alpha * ~SECOND]), image)
    assert compute_iou(mask[::scale, ::scale], SECOND) > 0.95


def test_transparency_is_the_default_mask_with_its_whole_soft_edge():
    alpha = np.clip((np.hypot(*np.ogrid[-48:48, -64:64]) - 10) * 255 / 30, 0, 255).astype(np.uint8)
    expected = alpha < 255
    alpha[:4, :4] = 200  # translucent, but not connected to anything erased
    assert np.array_equal(decode_exactly(None, np.dstack([PHOTO, alpha])), expected)


INVERTED_MASKS = {
    "black on white": 255 - paint_disks(255, 255),
    "colors on white": paint_disks((255, 0, 0), (0, 0, 200), 255),
    "JPEG": save_jpeg(255 - paint_disks(255, 255), 80),
}


@pytest.mark.parametrize("name", INVERTED_MASKS)
def test_inverted_mask_requires_invert_mask(name):
    with pytest.raises(InvalidInputError, match=r"looks inverted.*invert_mask"):
        resolve_sources(PHOTO, INVERTED_MASKS[name])
    assert compute_iou(decode_exactly(INVERTED_MASKS[name], invert_mask=True), FIRST | SECOND) > 0.98
    assert compute_iou(~decode_exactly(INVERTED_MASKS[name], invert_mask=False), FIRST | SECOND) > 0.98


@pytest.mark.parametrize("unmasked", [np.s_[24:72, 32:96], np.s_[:, :30]], ids=["frame", "side"])
def test_large_outpainting_mask_is_accepted(unmasked):
    source = np.ones_like(MASK)
    source[unmasked] = False
    assert np.array_equal(decode_exactly(source), source)


def test_half_transparent_canvas_requires_invert_mask():
    painted = np.indices(MASK.shape)[1] < 75
    source = create_canvas(255 * painted, (255, 0, 0))
    with pytest.raises(InvalidInputError, match="invert_mask"):
        decode_exactly(source)
    assert np.array_equal(decode_exactly(source, invert_mask=False), painted)
    assert np.array_equal(decode_exactly(source, invert_mask=True), ~painted)


def test_invert_mask_keeps_selecting_a_transparent_hole():
    assert np.array_equal(decode_exactly(EXACT_MASKS["hole in opaque black"], invert_mask=True), MASK)


@pytest.mark.parametrize("name", ["coffee", "chelsea", "astronaut", "rocket"])
@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_photograph_is_rejected_as_a_mask(name, image_format):
    with pytest.raises(InvalidInputError, match=r"not binary.*`mask`"):
        resolve_sources(PHOTO, encode_image(create_photo(name=name), image_format))


def test_grow_mask_is_a_euclidean_radius(monkeypatch):
    monkeypatch.setattr("rigatino.masks.transforms._STRIP_PIXELS", 1)  # the disk spans two strips
    distance = np.hypot(*np.ogrid[-30:66, -50:78])
    assert np.array_equal(resolve_sources(PHOTO, distance == 0, grow_mask=7)[0], distance <= 7)


@pytest.mark.parametrize("source", [MASK[::2, ::2], MASK.repeat(3, 0).repeat(3, 1)], ids=["smaller", "larger"])
def test_mask_of_another_size_is_scaled(source):
    mask, warnings = resolve_sources(PHOTO, source)
    assert np.array_equal(mask, MASK)
    assert "scaled" in warnings[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [(MASK.T, "96×128.*128×96"), (np.ones_like(MASK), "invert_mask"), (None, "no mask"), (MASK * 1000.0, "ranges")],
    ids=["aspect ratio", "full", "missing", "value range"],
)
def test_unusable_mask_is_rejected(source, message):
    with pytest.raises(InvalidInputError, match=message):
        resolve_sources(PHOTO, source)
