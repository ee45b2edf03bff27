"""Fills, history and files, checked on the pixels of the downloads."""

import io
import json
import zipfile

import httpx
import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

from tests.helpers.editor import create_mask, find_changes
from tests.helpers.images import create_box_mask, create_photo, encode_image, open_image

PHOTO = create_photo(150, 200)
BOXES = [(8 + 38 * column, top, 28 + 38 * column, top + 16) for top in (30, 90) for column in range(5)]


def test_ten_fills_accumulate_and_can_be_undone_and_redone(editor):
    editor.open_image(PHOTO)
    editor.set_option("Mask margin", "0")
    editor.set_option("Mode", "fast")
    editor.fill_box(*BOXES[0])
    first_image, first_uncertainty = editor.download().pixels, editor.download("Uncertainty map").pixels
    for left, top, right, bottom in BOXES[1:]:
        editor.drag((left, top), (right, bottom))
        editor.press("Enter")

    image, uncertainty = editor.download().pixels, editor.download("Uncertainty map").pixels
    expected_mask, first_mask = create_mask(PHOTO.shape, *BOXES), create_mask(PHOTO.shape, BOXES[0])
    assert np.array_equal(uncertainty > 0, expected_mask)
    assert np.array_equal(editor.download("Filled pixels").pixels, expected_mask)
    assert np.array_equal(image[~expected_mask], PHOTO[~expected_mask])
    assert all(find_changes(image, PHOTO)[create_mask(PHOTO.shape, box)].any() for box in BOXES)
    assert np.array_equal(image[first_mask], first_image[first_mask])
    assert np.array_equal(uncertainty[first_mask], first_uncertainty[first_mask])

    editor.press(*["Control+z"] * 18)
    assert np.array_equal(editor.download().pixels, first_image)
    editor.press(*["Control+Shift+z"] * 18)
    assert np.array_equal(editor.download().pixels, image)


@pytest.mark.parametrize(("name", "expected_name"), [("a.jpeg", "a.filled.jpg"), ("a.webp", "a.filled.png")])
def test_fills_do_not_recompress_the_rest_of_a_lossy_image(editor, name, expected_name):
    content = encode_image(PHOTO, name.split(".")[1], quality=70)
    editor.open_files({name: content})
    editor.fill_box(*BOXES[0])
    editor.fill_box(*BOXES[1])
    result = editor.download()
    changes = find_changes(result.pixels, np.array(open_image(content)))
    assert result.name == expected_name
    assert changes[:80].any()
    assert not changes[80:].any()


def test_holding_a_key_shows_the_original(editor):
    editor.open_image(PHOTO)
    editor.press("z")
    original, _ = editor.capture_viewport()
    editor.fill_box(60, 40, 140, 100)
    editor.page.mouse.move(0, 0)
    center = np.s_[250:450, 300:600]
    filled, _ = editor.capture_viewport()
    editor.page.keyboard.down("o")
    assert np.array_equal(editor.capture_viewport()[0][center], original[center])
    editor.page.keyboard.up("o")
    assert np.array_equal(editor.capture_viewport()[0][center], filled[center])
    assert not np.array_equal(filled[center], original[center])


def test_the_model_picker_lists_and_uses_the_service_models(editor, server):
    names = [model["name"] for model in httpx.get(f"{server.url}/models").json()["models"]]
    editor.open_image(PHOTO, create_box_mask(150, 200))
    options = editor.get_field("Model").locator("option")
    expect(options).to_have_count(len(names) + 1)
    assert options.evaluate_all("options => options.map((option) => option.value)") == ["auto", *names]
    editor.get_field("Model").select_option(names[-1])
    editor.click("Fill")
    files = encode_image(PHOTO), encode_image(create_box_mask(150, 200))
    expected = server.post(*files, headers={"Accept": "image/*"}, model=names[-1])
    assert np.array_equal(editor.download().pixels, np.array(open_image(expected.content)))


def test_each_open_file_keeps_its_own_work(editor):
    images = {"a.png": PHOTO, "b.png": create_photo(90, 120, "astronaut"), "c.png": PHOTO[::-1]}
    editor.open_files(images)
    editor.set_option("Mask margin", "0")
    editor.fill_box(*BOXES[0])
    editor.click("Next image")
    editor.drag((50, 40), (70, 60))
    editor.press("PageUp", "PageDown", "Enter")

    archive = zipfile.ZipFile(io.BytesIO(editor.download("All results as ZIP").content))
    assert {name.split(".")[0] for name in archive.namelist()} == {"a", "b"}
    for stem, box in [("a", BOXES[0]), ("b", (50, 40, 70, 60))]:
        source = images[f"{stem}.png"]
        mask = create_mask(source.shape, box)
        assert np.array_equal(np.array(open_image(archive.read(f"{stem}.filled.uncertainty.png"))) > 0, mask)
        assert np.array_equal(np.array(open_image(archive.read(f"{stem}.filled.png")))[~mask], source[~mask])


def test_a_mask_and_an_uncertainty_file_are_paired_with_their_image(editor):
    previous = create_mask(PHOTO.shape, BOXES[0]) * np.uint16(1234)
    editor.open_files({"a_mask.png": create_mask(PHOTO.shape, BOXES[9]), "a.png": PHOTO, "a.uncertainty.png": previous})
    editor.set_option("Mask margin", "0")
    editor.click("Fill")
    uncertainty = editor.download("Uncertainty map").pixels
    assert np.array_equal(uncertainty[:80], previous[:80])
    assert np.array_equal(uncertainty > 0, create_mask(PHOTO.shape, BOXES[0], BOXES[9]))


def test_only_the_damaged_bands_of_a_stack_are_filled(editor):
    stack = np.concatenate([PHOTO, 255 - PHOTO[..., :2]], axis=2).astype(np.uint16) * 257
    file = io.BytesIO()
    tifffile.imwrite(file, stack, photometric="minisblack", planarconfig="contig")
    editor.open_files({"stack.tif": file.getvalue()})
    editor.press("z")
    editor.get_field("Show three bands as color").uncheck()
    editor.get_field("Gray").select_option("3")
    editor.wait_until_idle()
    screen, origin = editor.capture_viewport()
    left, top = np.rint(np.subtract(editor.to_page_points([(0, 0)])[0], origin)).astype(int)
    shown = screen[top : top + 150, left : left + 200, 0]
    assert np.corrcoef(shown.ravel(), stack[..., 3].ravel())[0, 1] > 0.95

    editor.click("No bands")
    editor.get_field("Band 1").check()
    editor.fill_box(60, 40, 100, 80)
    result = tifffile.imread(io.BytesIO(editor.download().content))
    assert (result != stack).any(axis=(0, 1)).tolist() == [False, True, False, False, False]
    assert editor.download("Uncertainty of each band").name == "stack.filled.band_uncertainty.tif"


def test_a_long_fill_is_a_job_with_progress_that_can_be_canceled(editor, server):
    photo = create_photo(900, 1200)
    editor.open_image(photo)
    editor.set_option("Mask margin", "0")
    editor.choose("Box")
    editor.drag((100, 100), (130, 130))

    # The job is reported as unfinished whatever the machine's speed, so that there is time to cancel it.
    def report_running(route):
        if route.request.method != "GET":
            return route.continue_()
        return route.fulfill(body=json.dumps(route.fetch().json() | {"status": "running", "progress": 0.4}))

    editor.page.route("**/jobs/*", report_running)
    editor.get_button("Fill").click()
    expect(editor.page.get_by_role("progressbar", name="Filling")).to_have_attribute("value", "0.4")
    with editor.page.expect_response(lambda response: response.request.method == "DELETE") as deletion:
        editor.click("Cancel")
    assert deletion.value.ok
    assert httpx.get(deletion.value.url).status_code == 404
    expect(editor.regions).to_have_count(0)

    editor.page.unroute_all(behavior="ignoreErrors")
    editor.page.route("**/jobs/*", lambda route: route.abort(), times=1)
    editor.click("Fill")
    mask = create_mask(photo.shape, (100, 100, 130, 130))
    expected = server.post(encode_image(photo), encode_image(mask), {"Accept": "image/*"}, grow_mask=0)
    assert np.array_equal(editor.download().pixels, np.array(open_image(expected.content)))
