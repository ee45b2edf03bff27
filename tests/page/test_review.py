"""The screen, the record and the downloads agree on every review decision."""

import hashlib
import json

import numpy as np
import pytest
from playwright.sync_api import expect

from rigatino.schemas.options import Options
from rigatino_training.evaluation.ratings import compute_alignment
from tests.helpers.editor import create_mask, find_changes
from tests.helpers.images import create_photo, encode_image

PHOTO = create_photo(150, 200)
BOXES = [(20, 20, 50, 50), (90, 60, 125, 95), (150, 100, 180, 130)]
MARKER_COLOR = (255, 176, 32)


def read_record(editor):
    """Return the text of the downloaded record, and the cells of its table of regions."""
    content = editor.download("Restoration record").content.decode()
    with editor.page.context.new_page() as page:
        page.set_content(content)
        rows = page.locator("#regions tbody tr").all()
        return page.inner_text("body"), [row.locator("td").all_inner_texts() for row in rows]


def parse_box(text):
    return tuple(map(int, text.split(", ")))


@pytest.fixture
def filled(editor):
    editor.open_image(PHOTO, create_mask(PHOTO.shape, *BOXES))
    editor.set_option("Mask margin", "0")
    editor.click("Fill")
    return editor


def test_the_screen_the_record_and_the_downloads_agree(filled):
    filled.get_field("Threshold").fill("0.001")
    filled.decide(0, "Accept")
    filled.get_field("Rating").select_option("4")
    filled.decide(1, "Revert")
    assert filled.regions.locator(".status").all_inner_texts() == ["Accepted", "Reverted", "Needs review"]

    text, rows = read_record(filled)
    assert [row[-2:] for row in rows] == [["Accepted", "4"], ["Reverted", ""], ["Needs review", ""]]
    assert "Review threshold: 0.1%. Regions that need review: 1. Accepted: 1. Reverted: 1." in text
    image, uncertainty = filled.download(), filled.download("Uncertainty map")
    for content in (encode_image(PHOTO), image.content, uncertainty.content):
        assert hashlib.sha256(content).hexdigest() in text

    accepted, _, flagged = (create_mask(PHOTO.shape, parse_box(row[1])) for row in rows)
    assert np.array_equal(uncertainty.pixels > 0, accepted | flagged)
    assert not find_changes(image.pixels, PHOTO)[~(accepted | flagged)].any()
    assert np.array_equal(filled.download("Pixels to review").pixels, flagged & (uncertainty.pixels > 0.001 * 65535))
    [rating] = json.loads(filled.download("Ratings").content)["ratings"]
    assert (tuple(rating["box"]), rating["rating"]) == (parse_box(rows[0][1]), 4)


def test_the_page_flags_the_regions_that_the_service_flags(filled, server):
    assert float(filled.get_field("Threshold").input_value()) == Options().threshold
    files = encode_image(PHOTO), encode_image(create_mask(PHOTO.shape, *BOXES))
    for threshold in ("0.005", "0.02", "0.04", "0.3"):
        regions = server.post(*files, threshold=threshold, grow_mask=0).json()["regions"]
        filled.get_field("Threshold").fill(threshold)
        statuses = filled.regions.locator(".status").all_inner_texts()
        assert [status == "Needs review" for status in statuses] == sorted(
            (region["needs_review"] for region in regions), reverse=True
        )


def test_the_ratings_have_format_1_and_can_be_evaluated(filled, tmp_path):
    filled.regions.first.locator(".region").click()
    filled.press("5")
    ratings_path = tmp_path / "photo.ratings.json"
    ratings_path.write_bytes(filled.download("Ratings").content)
    ratings = json.loads(ratings_path.read_text())
    assert (ratings["format_version"], ratings["picture"]) == (1, "photo.png")
    assert ratings["ratings"][0].keys() >= {"box", "seed", "uncertainty", "style_consistency", "rating"}
    assert compute_alignment([ratings_path])["ratings"] == 1


def test_a_refill_changes_one_region_and_clears_its_rating(filled):
    before = filled.download().pixels
    filled.regions.first.locator(".region").click()
    filled.press("2")
    filled.click("Refill")
    changes = find_changes(filled.download().pixels, before)
    assert sum(changes[create_mask(PHOTO.shape, box)].any() for box in BOXES) == 1
    expect(filled.get_field("Rating")).to_have_value("")


def test_a_region_of_an_earlier_fill_can_be_reverted(editor):
    editor.open_image(PHOTO)
    editor.set_option("Mask margin", "0")
    editor.fill_box(*BOXES[0])
    editor.fill_box(*BOXES[2])
    editor.decide(1, "Revert")
    remaining = create_mask(PHOTO.shape, BOXES[2])
    assert np.array_equal(editor.download("Uncertainty map").pixels > 0, remaining)
    assert not find_changes(editor.download().pixels, PHOTO)[~remaining].any()


def test_a_region_that_was_filled_again_loses_its_acceptance(filled):
    filled.get_field("Threshold").fill("0")
    for index in range(3):
        filled.decide(index, "Accept")
    filled.click("Fit")
    filled.fill_box(10, 10, 60, 60)
    expect(filled.regions).to_have_count(3)
    assert np.array_equal(filled.download("Pixels to review").pixels, create_mask(PHOTO.shape, (10, 10, 60, 60)))
    statuses = {parse_box(row[1]): row[-2] for row in read_record(filled)[1]}
    assert statuses[BOXES[0]] == "Replaced by a later fill"


def test_each_variant_keeps_its_own_rating(filled):
    first = filled.download().content
    filled.regions.first.locator(".region").click()
    filled.press("5")
    filled.click("Next variant")
    assert filled.download().content != first
    expect(filled.regions.filter(has_text="rated 5")).to_have_count(0)
    filled.click("Previous variant")
    assert filled.download().content == first
    expect(filled.regions.filter(has_text="rated 5")).to_have_count(1)


def test_small_flagged_regions_are_visible_at_any_zoom_and_a_key_steps_through_them(editor):
    noise = np.random.default_rng(0).integers(0, 256, (240, 4000), np.uint8)
    points = [(500, 60), (2001, 121), (3500, 180)]
    editor.open_image(noise, create_mask(noise.shape, *[(x, y, x + 2, y + 2) for x, y in points]))
    editor.set_option("Mask margin", "0")
    editor.click("Fill")
    editor.get_field("Threshold").fill("0.01")
    editor.wait_until_idle()

    screen, origin = editor.capture_viewport()
    is_marker = (screen == MARKER_COLOR).all(axis=2)
    for x, y in np.subtract(editor.to_page_points(points), origin).astype(int):
        assert is_marker[y - 12 : y + 12, x - 12 : x + 12].sum() > 20

    editor.press("z")
    is_marker = (editor.capture_viewport()[0] == MARKER_COLOR).all(axis=2)
    assert is_marker[:, :20].any()
    assert is_marker[:, -20:].any()

    visited = []
    for _ in points:
        editor.press("n", "a")
        distances = np.abs(np.subtract(editor.to_page_points(points), origin) - np.divide(screen.shape[1::-1], 2))
        visited += np.flatnonzero(distances.max(axis=1) < 20).tolist()
    assert sorted(visited) == [0, 1, 2]
    assert not editor.download("Pixels to review").pixels.any()


def test_a_file_name_stays_text_on_the_page_and_in_the_record(editor):
    name = "<b>bold & <i>.png"
    editor.open_files({name: PHOTO})
    editor.fill_box(*BOXES[0])
    expect(editor.page.locator("#file-name")).to_have_text(name)
    assert f"Restoration record: {name}" in read_record(editor)[0]
