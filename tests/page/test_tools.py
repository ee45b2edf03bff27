"""Each mask tool, by mouse, keyboard and touch."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

from tests.helpers.editor import create_mask, find_changes
from tests.helpers.images import create_photo

PHOTO = create_photo(150, 200)


def test_brush_eraser_box_and_lasso_fill_what_was_drawn(editor):
    editor.open_image(PHOTO)
    editor.set_option("Mask margin", "0")
    editor.drag((20.5, 20.5), (60.5, 20.5))
    editor.choose("Lasso")
    editor.drag((100, 20), (160, 20), (100, 80))
    editor.choose("Box")
    editor.drag((20, 100), (80, 130))
    editor.choose("Subtract")
    editor.drag((60, 90), (90, 140))
    editor.choose("Eraser")
    editor.drag((40.5, 115.5))
    editor.click("Fill")

    y, x = np.indices(PHOTO.shape[:2])
    radius = 3.5  # The default diameter is a thirtieth of the longer side.
    stroke = np.hypot(x - np.clip(x, 20, 60), y - 20) <= radius
    triangle = (x >= 100) & (y >= 20) & (x + y + 1 <= 180)
    box = create_mask(PHOTO.shape, (20, 100, 60, 130)) & (np.hypot(x - 40, y - 115) > radius)
    filled = editor.download("Uncertainty map").pixels > 0
    is_on_hypotenuse = x + y + 1 == 180
    assert np.array_equal(filled[~is_on_hypotenuse], (stroke | triangle | box)[~is_on_hypotenuse])
    assert not find_changes(editor.download().pixels, PHOTO)[~filled].any()


def test_strokes_add_to_the_exact_mask_of_a_large_scan(editor):
    shape = (2000, 9000)
    cracks = np.zeros(shape, np.uint8)
    for index in range(8):
        cv2.line(cracks, (1000 * index + 3, 5), (1000 * index + 700, 1400), 255)
    editor.open_image(np.full(shape, 128, np.uint8), cracks)
    editor.page.mouse.move(*editor.to_page_points([(4000, 1800)])[0])
    editor.page.mouse.down()
    for point in editor.to_page_points([(4250, 1800), (4500, 1800)]):
        editor.wait_for_frames()
        editor.page.mouse.move(*point)
    screen_during_stroke, _ = editor.capture_viewport()
    editor.page.mouse.up()
    # A stroke redraws only its own area, and must look the same as the complete redraw that follows it.
    assert np.array_equal(editor.capture_viewport()[0], screen_during_stroke)
    assert (screen_during_stroke[..., 0] > screen_during_stroke[..., 1]).any(axis=0).mean() > 0.5
    painted = editor.download("Painted mask").pixels
    assert np.array_equal(painted[:1500], cracks[:1500] > 0)
    assert painted[1800, 4000:4500].all()


def test_zooming_shows_the_native_pixels_of_a_wide_tiff(editor):
    noise = np.random.default_rng(0).integers(0, 256, (40, 9000, 3), np.uint8)
    file = io.BytesIO()
    tifffile.imwrite(file, noise)
    editor.open_files({"wide.tif": file.getvalue()})
    editor.press("z", "+", "+", "+", "+")
    screen, origin = editor.capture_viewport()
    left, top = np.floor(np.subtract(editor.to_page_points([(4480, 0)])[0], origin) + 0.5).astype(int)
    assert np.array_equal(screen[top : top + 160, left : left + 160], noise[:, 4480:4520].repeat(4, 0).repeat(4, 1))


def test_protection_outlasts_fills_and_follows_an_extension(editor):
    editor.open_image(PHOTO)
    editor.set_option("Mask margin", "0")
    editor.choose("Box")
    editor.page.get_by_role("radiogroup", name="Shape mode").get_by_label("Protect").check()
    editor.drag((50, 50), (70, 70))
    editor.choose("Add")
    editor.choose("Extend")
    editor.drag((0, 75), (-12, 75))
    editor.get_field("Bottom").fill("8")
    editor.click("Fill")
    extended = editor.download().pixels
    assert extended.shape == (158, 212, 3)
    assert np.array_equal(extended[:150, 12:], PHOTO)

    editor.fill_box(52, 40, 92, 80)
    expected = create_mask(extended.shape, (0, 0, 12, 158), (0, 150, 212, 158), (52, 40, 92, 80))
    expected[50:70, 62:82] = False
    assert np.array_equal(editor.download("Uncertainty map").pixels > 0, expected)
    assert np.array_equal(editor.download().pixels[50:70, 62:82], PHOTO[50:70, 50:70])


def test_a_detection_can_be_edited_and_repeated_at_another_sensitivity(editor):
    scratched = create_photo(192, 256)
    scratches = create_mask(scratched.shape, (20, 30, 236, 32), (20, 160, 236, 162))
    scratched[scratches] = 255
    editor.open_image(scratched)
    editor.choose("Detect")
    editor.click("Detect")
    editor.choose("Box")
    editor.choose("Subtract")
    editor.drag((0, 96), (256, 192))
    editor.choose("Detect")
    with editor.page.expect_request("**/masks"):
        editor.get_field("Sensitivity").fill("0.8")
    editor.wait_until_idle()
    editor.click("Fill")
    changes = find_changes(editor.download().pixels, scratched)
    assert changes[:96][scratches[:96]].mean() > 0.8
    assert not changes[110:].any()


def test_clicks_select_refine_and_add_objects(start_editor, protected_server):
    editor = start_editor(url=protected_server.url)
    editor.page.evaluate("sessionStorage.setItem('rigatino-key', 'secret')")
    editor.open_image(np.full((150, 200, 3), 90, np.uint8))
    editor.choose("Select")
    for mode, point in [("New object", (40, 40)), ("Include", (65, 40)), ("Exclude", (20, 40))]:
        editor.choose(mode)
        editor.drag(point)
    editor.choose("New object")
    editor.drag((160, 110))
    editor.click("Fill")
    filled = editor.download("Filled pixels").pixels
    points = [(55, 40), (80, 40), (160, 110), (25, 40), (100, 120)]
    assert [filled[y, x] for x, y in points] == [True, True, True, False, False]


def test_every_drawing_tool_works_by_keyboard(editor):
    editor.open_image(PHOTO)
    editor.set_option("Mask margin", "0")
    editor.press("z")
    editor.page.locator("#viewport").focus()

    def drag_with_keys(tool_key, *arrow_keys):
        editor.press(tool_key)
        editor.page.keyboard.down("Space")
        editor.press(*arrow_keys)
        editor.page.keyboard.up("Space")
        editor.wait_until_idle()

    # At 100%, the cursor starts at (100, 75) and each arrow moves it by 10 pixels.
    drag_with_keys("r", "ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown")
    drag_with_keys("b", "ArrowRight", "ArrowRight")
    drag_with_keys("e", "ArrowRight")
    drag_with_keys("l", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight")
    editor.press("ArrowLeft", "ArrowLeft", "ArrowUp")
    drag_with_keys("p", "ArrowRight")
    editor.press(*["ArrowRight"] * 4)
    drag_with_keys("x", "ArrowRight")
    editor.press("Enter")

    filled = editor.download("Uncertainty map").pixels > 0
    assert filled.shape == (150, 210)
    assert filled[75:95, 100:120].all()
    assert filled[95, 120:135].all()
    assert not filled[95, 138:148].any()
    assert filled[110:114, 151:160].all()
    assert not filled[105, 150:160].any()
    assert filled[:, 200:].all()


def test_every_drawing_tool_works_by_touch_on_a_phone(phone):
    phone.open_files({"photo.png": PHOTO})
    for tool, points in [
        ("Brush", [(20, 20), (40, 20), (60, 20)]),
        ("Box", [(100, 20), (120, 40), (160, 60)]),
        ("Lasso", [(20, 80), (70, 80), (70, 130), (20, 130)]),
        ("Eraser", [(130, 10), (130, 40), (130, 70)]),
        ("Extend", [(100, 149), (100, 159), (100, 169)]),
    ]:
        phone.choose(tool)
        phone.touch(*[[point] for point in points])
    phone.choose("Brush")
    scale_before_pinch = phone.get_transform()[0]
    phone.touch([(120, 110)], [(120, 110), (150, 110)], [(105, 110), (165, 110)])
    assert phone.get_transform()[0] == pytest.approx(2 * scale_before_pinch, rel=0.05)

    painted = phone.download("Painted mask").pixels
    assert painted[20, 20:60].all()
    assert painted[25:55, 105:124].all()
    assert not painted[:, 129:132].any()
    assert painted[85:125, 25:65].all()
    assert not painted[80:, 80:].any()
    phone.click("Fill")
    assert phone.download().pixels.shape[0] == pytest.approx(170, abs=1)


def test_no_control_leaves_a_phone_screen(phone):
    phone.open_files({"a very long name for a file that must be shortened.png": PHOTO, "b.png": PHOTO})
    find_overflowing_controls = """() => [...document.querySelectorAll("button, input, select")]
        .filter((control) => control.checkVisibility())
        .filter((control) => { const box = control.getBoundingClientRect(); return box.left < 0 || box.right > 375; })
        .map((control) => control.outerHTML)"""
    tools = phone.page.get_by_role("radiogroup", name="Tool", exact=True).get_by_role("radio")
    expect(tools).to_have_count(9)
    for tool in tools.all():
        tool.check()
        assert phone.page.evaluate(find_overflowing_controls) == []
    phone.click("Panel")
    assert phone.page.evaluate(find_overflowing_controls) == []
