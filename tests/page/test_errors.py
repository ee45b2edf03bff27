"""Each failure says what to do, and keeps the work."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.helpers.editor import create_mask, find_changes
from tests.helpers.images import create_photo, encode_image

PHOTO = create_photo(96, 128)
MASK = create_mask(PHOTO.shape, (40, 30, 70, 60))


def assert_mask_is_filled(editor, expected_mask=MASK):
    assert np.array_equal(editor.download("Uncertainty map").pixels > 0, expected_mask)
    assert find_changes(editor.download().pixels, PHOTO)[expected_mask].any()


@pytest.fixture
def masked(editor):
    editor.open_image(PHOTO, MASK)
    editor.set_option("Mask margin", "0")
    return editor


def test_bad_files_are_named_and_the_others_open(masked):
    masked.open_files({"notes.txt": b"words", "cut.png": encode_image(PHOTO)[:900], "good.png": PHOTO})
    expect(masked.notice).to_contain_text("notes.txt was not opened")
    expect(masked.notice).to_contain_text("cut.png was not opened")
    expect(masked.get_field("Open images").locator("option")).to_have_count(2)
    masked.click("Previous image")
    masked.click("Fill")
    assert_mask_is_filled(masked)


def test_an_empty_mask_says_what_to_do(masked):
    masked.choose("Box")
    masked.choose("Subtract")
    masked.drag((0, 0), (128, 96))
    masked.click("Fill")
    expect(masked.notice).to_contain_text("Paint over what to remove")
    masked.press("Control+z", "Control+Enter")
    assert_mask_is_filled(masked)


def test_an_empty_mask_offers_to_fill_transparent_pixels(editor):
    editor.open_image(np.dstack([PHOTO, ~MASK * np.uint8(255)]))
    editor.click("Fill")
    editor.click("Fill transparent pixels")
    assert (editor.download().pixels[..., 3] == 255).all()


def test_an_ambiguous_mask_file_can_be_inverted(editor):
    editor.open_image(PHOTO, ~create_mask(PHOTO.shape, (40, 30, 55, 45)))
    editor.click("Invert it")
    assert np.array_equal(editor.download("Painted mask").pixels, create_mask(PHOTO.shape, (40, 30, 55, 45)))


@pytest.mark.parametrize(
    ("fail_request", "expected_message"),
    [
        (lambda route: route.fulfill(status=429, headers={"Retry-After": "7"}), "Retry in 7 s"),
        (lambda route: route.fulfill(status=502, body="<html>Bad gateway</html>"), "HTTP 502"),
        (lambda route: route.abort(), "Check the connection"),
    ],
    ids=["overloaded", "proxy", "disconnected"],
)
def test_a_failed_fill_can_be_retried(masked, fail_request, expected_message):
    masked.page.route("**/inpaint", fail_request, times=1)
    masked.click("Fill")
    expect(masked.notice).to_contain_text(expected_message)
    masked.click("Retry")
    assert_mask_is_filled(masked)


def test_the_sample_can_be_filled_behind_an_api_key(start_editor, protected_server):
    editor = start_editor(url=protected_server.url)
    editor.get_button("Try the sample").click()
    for key, expected_hint in [("wrong", "kept in this tab"), ("secret", "not accepted")]:
        expect(editor.page.get_by_role("dialog")).to_contain_text(expected_hint)
        editor.get_field("API key").fill(key)
        editor.page.keyboard.press("Enter")
    expect(editor.get_button("Clear")).to_be_enabled()
    painted = editor.download("Painted mask").pixels
    editor.click("Fill")
    assert (editor.download("Uncertainty map").pixels[painted] > 0).all()
