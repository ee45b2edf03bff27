import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from rigatino import Options
from rigatino.context import RequestContext
from rigatino.imaging.image import RGB
from rigatino.pipeline.graphics.glyphs import find_glyphs
from rigatino_training.data.synthetic_masks import draw_strokes
from tests.helpers.images import create_photo

SHAPE = (240, 320)
WORDS = "The quick invoice 20418 was paid by Jones on 12 May, although forty glyphs remain".split()  # noqa: SIM905


def create_page(color=(255, 255, 255)):
    return np.full((*SHAPE, 3), color, np.uint8)


def draw_text(background, size=14, color=(0, 0, 0)):
    image, rng = Image.fromarray(background), np.random.default_rng(0)
    for top in range(4, SHAPE[0], int(1.5 * size)):
        ImageDraw.Draw(image).text((4, top), " ".join(rng.permutation(WORDS)), color, ImageFont.load_default(size))
    return np.array(image)


def create_table(rule_color=0, band_color=255):
    """Returns the table with and without its numbers."""
    empty, rng = create_page(), np.random.default_rng(0)
    empty[np.arange(SHAPE[0]) % 60 >= 30] = band_color
    empty[::30], empty[1::30], empty[:, 12::70] = rule_color, rule_color, rule_color
    image = Image.fromarray(empty)
    for row, column in np.ndindex(8, 5):
        number = str(rng.integers(99999))
        ImageDraw.Draw(image).text((70 * column + 24, 30 * row + 8), number, (0, 0, 0), ImageFont.load_default(13))
    return np.array(image), empty


def create_screentone(period, degrees=45, threshold=0.5):
    rows, columns = np.indices(SHAPE) * 2 * np.pi / period
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    is_ink = np.cos(cosine * columns + sine * rows) + np.cos(cosine * rows - sine * columns) > threshold
    return create_page() * ~is_ink[..., None]


def simulate_scan(pixels, degrees):
    matrix = cv2.getRotationMatrix2D((160, 120), degrees, 1)
    rotated = cv2.warpAffine(pixels.astype(np.float32), matrix, SHAPE[::-1], borderMode=cv2.BORDER_REFLECT)
    lighting = np.linspace(0.9, 0.95, SHAPE[1])[:, None] * (1, 0.97, 0.9)
    noise = np.random.default_rng(1).normal(0, 3, (*SHAPE, 1))
    return np.clip(cv2.GaussianBlur(rotated, (0, 0), 0.6) * lighting + noise, 0, 255).astype(np.uint8)


def create_rectangle_mask(top=72, left=60, bottom=140, right=250):
    return np.pad(np.ones((bottom - top, right - left), bool), ((top, SHAPE[0] - bottom), (left, SHAPE[1] - right)))


def create_brush_mask(width=44):
    points = np.array([(80, 90), (170, 140), (240, 100)])
    return cv2.polylines(np.zeros(SHAPE, np.uint8), [points], False, 1, width) > 0


def measure_errors(inpainter, pixels, mask, expected):
    return np.abs(inpainter.inpaint_array(pixels, mask, Options())[0].astype(int) - expected)[mask]


@pytest.mark.parametrize("create_mask", [create_rectangle_mask, create_brush_mask])
@pytest.mark.parametrize(
    ("size", "paper", "ink"),
    [(11, (255, 255, 255), (0, 0, 0)), (30, (250, 240, 220), (40, 20, 0)), (16, (30, 30, 30), (200, 220, 200))],
)
def test_text_is_erased_exactly(inpainter, create_mask, size, paper, ink):
    page = create_page(paper)
    assert not measure_errors(inpainter, draw_text(page, size, ink), create_mask(), page).any()


def test_exact_fill_runs_no_network_and_needs_no_review(inpainter):
    context, mask = RequestContext(), create_rectangle_mask()
    pixels, result = inpainter.inpaint_array(
        draw_text(create_page())[..., :1] * np.uint16(257), mask, Options(), context
    )
    assert (pixels[mask] == 65535).all()
    assert not context.batches
    assert np.array_equal(result.uncertainty > 0, mask)
    assert [(region.style_consistency, region.needs_review) for region in result.regions] == [(1, False)]


@pytest.mark.parametrize("crop", [np.s_[10:11], np.s_[:, 10:11]], ids=["row", "column"])
def test_page_of_one_row_or_column_is_inpainted(inpainter, crop):
    pixels = np.ascontiguousarray(draw_text(create_page())[crop])
    mask = np.arange(pixels[..., 0].size).reshape(pixels.shape[:2]) % 40 < 5
    actual, result = inpainter.inpaint_array(pixels, mask, Options(mode="fast"))
    assert np.array_equal(actual[~mask], pixels[~mask])
    assert np.array_equal(result.uncertainty > 0, mask)


def test_text_in_a_jpeg_is_erased(inpainter):
    _, content = cv2.imencode(".jpg", draw_text(create_page()), (cv2.IMWRITE_JPEG_QUALITY, 75))
    assert measure_errors(inpainter, cv2.imdecode(content, cv2.IMREAD_COLOR), create_brush_mask(), 255).mean() < 2


def test_strokes_continue_through_a_crack(inpainter):
    page, mask = draw_text(create_page(), 30), create_brush_mask(2)
    assert measure_errors(inpainter, page, mask, page).mean() < 0.6 * (255 - page[mask]).mean()


def test_no_text_is_invented_beside_a_curve(inpainter):
    page = draw_text(create_page())
    page[:, 200:] = 255
    cv2.circle(page, (330, 120), 100, (0, 0, 0), 2, cv2.LINE_AA)
    actual, _ = inpainter.inpaint_array(page, create_rectangle_mask(), Options())
    assert actual[76:136, 64:180].min() > 200


@pytest.mark.parametrize("create_mask", [create_rectangle_mask, create_brush_mask])
@pytest.mark.parametrize("colors", [(0, 255), (200, 242)], ids=["black rules", "gray rules and bands"])
def test_table_rules_continue_without_its_numbers(inpainter, create_mask, colors):
    table, empty = create_table(*colors)
    assert measure_errors(inpainter, table, create_mask(), empty).mean() < 0.5


@pytest.mark.parametrize("degrees", [0, 1.5, -2.2])
def test_rules_continue_in_a_skewed_scan(inpainter, degrees):
    table, empty = (simulate_scan(pixels, degrees) for pixels in create_table())
    mask = create_rectangle_mask()
    actual, _ = inpainter.inpaint_array(table, mask, Options())
    assert np.mean(actual[mask][empty[mask] < 80] < 140) > 0.9
    assert np.mean(actual[mask][empty[mask] > 200] < 140) < 0.01


def test_panels_and_corners_of_a_screenshot_continue(inpainter):
    screenshot = create_page(245)
    screenshot[:60], screenshot[60:, :90], screenshot[120:200, 150:300] = (30, 80, 200), 225, 255
    cv2.rectangle(screenshot, (150, 120), (300, 200), (120, 120, 120))
    assert not measure_errors(inpainter, screenshot, create_rectangle_mask(40, 70, 150, 200), screenshot).any()


@pytest.mark.parametrize(
    ("period", "degrees", "threshold"), [(10, 0, 0.5), (6.3, 45, 0.5), (12, 45, 1.6), (8.7, 15, 0)]
)
def test_screentone_continues_in_phase(inpainter, period, degrees, threshold):
    tone = create_screentone(period, degrees, threshold)
    errors = measure_errors(inpainter, tone, create_brush_mask(60), tone)
    assert set(np.unique(errors)) <= {0, 255}
    assert errors.mean() < 15


def test_boundary_between_screentones_has_no_gray_rim(inpainter):
    tones, mask = create_screentone(6, threshold=0.8), create_rectangle_mask(90, 110, 150, 200)
    tones[:, 160:] = create_screentone(8.5, threshold=0)[:, 160:]
    values = inpainter.inpaint_array(tones, mask, Options())[0][mask]
    assert np.mean((values >= 64) & (values < 192)) < 0.05


def test_model_output_snaps_to_a_flat_background(inpainter):
    page, mask = create_page(), create_rectangle_mask()
    cv2.circle(page, (20, 100), 50, (200, 30, 30), cv2.FILLED, cv2.LINE_AA)
    assert (inpainter.inpaint_array(page, mask, Options())[0][72:140, 130:250] == 255).all()


def test_soft_shadow_is_not_snapped_to_the_background(inpainter):
    rows, columns = np.indices(SHAPE)
    shadow = np.rint(255 - 30 * np.exp(-((np.hypot(rows - 120, columns - 160) / 50) ** 2))).astype(np.uint8)[..., None]
    assert measure_errors(inpainter, shadow, create_brush_mask(6), shadow).max() <= 4


@pytest.mark.parametrize("name", ["coffee", "chelsea", "rocket"])
def test_photographs_go_to_the_model(inpainter, name):
    pixels, mask = create_photo(*SHAPE, name), draw_strokes(np.random.default_rng(1), SHAPE, 0.1)
    assert not inpainter.engine.fill(pixels, mask, RGB, Options(mode="fast"), RequestContext()).exact_indices


def test_only_whole_components_are_evidence_of_text():
    """A mask cuts any object on a plain background into pieces that resemble glyphs."""
    distance = 1 - draw_text(create_page())[..., 0].astype(np.float32) / 255
    assert find_glyphs(distance, np.zeros(SHAPE, bool), 0.05).is_page
    assert find_glyphs(distance, distance < 0.3, 0.05) is None


def test_highlights_among_midtones_are_not_a_page():
    """As in a dark painting, whose lit figures stand on a nearly uniform background."""
    distance = 1 - draw_text(create_page(), size=20)[..., 0].astype(np.float32) / 255
    distance[:, 200:] = 0
    assert find_glyphs(distance, np.zeros(SHAPE, bool), 0.05).is_page
    distance[:, 260:] = 0.12
    assert not find_glyphs(distance, np.zeros(SHAPE, bool), 0.05).is_page
