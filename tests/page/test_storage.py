"""Browser storage and project files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.helpers.editor import Editor, create_mask
from tests.helpers.images import create_photo

PHOTO = create_photo(96, 128)
FILLED_BOX, PAINTED_BOX = (10, 10, 40, 40), (70, 50, 100, 80)
PROJECT_V1 = Path(__file__).with_name("format-1.rigatino")


def create_work(editor):
    """Leave one accepted and rated fill, a changed threshold and an unfilled mask."""
    editor.open_image(PHOTO, create_mask(PHOTO.shape, FILLED_BOX))
    editor.set_option("Mask margin", "0")
    editor.click("Fill")
    editor.choose("Box")
    editor.drag(PAINTED_BOX[:2], PAINTED_BOX[2:])
    editor.get_field("Threshold").fill("0.05")
    editor.decide(0, "Accept")
    editor.press("4")


def assert_work_is_restored(editor):
    filled_mask = create_mask(PHOTO.shape, FILLED_BOX)
    assert np.array_equal(editor.download("Uncertainty map").pixels > 0, filled_mask)
    assert np.array_equal(editor.download("Painted mask").pixels, create_mask(PHOTO.shape, PAINTED_BOX))
    assert [entry["rating"] for entry in json.loads(editor.download("Ratings").content)["ratings"]] == [4]
    expect(editor.regions).to_have_attribute("data-status", "accepted")
    expect(editor.get_field("Threshold")).to_have_value("0.05")


def test_a_reload_restores_the_work_and_its_history(editor):
    create_work(editor)
    image = editor.download().content
    editor.reload()
    assert_work_is_restored(editor)
    assert editor.download().content == image
    editor.press(*["Control+z"] * 4)
    assert np.array_equal(editor.download("Painted mask").pixels, create_mask(PHOTO.shape, FILLED_BOX))
    editor.press("Control+Enter")
    assert editor.download().content == image


def test_clearing_deletes_every_stored_file(editor):
    create_work(editor)
    editor.click("Menu")
    editor.click("Clear stored work…")
    editor.click("Clear everything")
    count_records = """async () => {
        const database = await (await import("./static/vendor/idb.js")).openDB("rigatino");
        return await database.count("files") + await database.count("documents");
    }"""
    expect(editor.get_button("Try the sample")).to_be_visible()
    assert editor.page.evaluate(count_records) == 0


def test_two_tabs_that_edit_one_image_keep_both_versions(editor, server):
    editor.open_image(PHOTO)
    editor.choose("Box")
    editor.reload()
    second_tab = Editor(editor.page.context, server.url)
    for tab, box in [(second_tab, FILLED_BOX), (editor, PAINTED_BOX)]:
        tab.page.bring_to_front()
        tab.wait_for_frames()
        tab.drag(box[:2], box[2:])
    editor.reload()
    masks = [editor.download("Painted mask").pixels]
    editor.click("Next image")
    masks.append(editor.download("Painted mask").pixels)
    assert np.array_equal(masks[0] ^ masks[1], create_mask(PHOTO.shape, FILLED_BOX, PAINTED_BOX))


def test_a_project_file_opens_in_another_browser(editor, start_editor):
    create_work(editor)
    project = editor.download("Project file")
    other = start_editor()
    other.open_files({project.name: project.content})
    assert_work_is_restored(other)
    assert other.download().content == editor.download().content


def test_a_format_1_project_opens_and_its_fill_can_be_undone(editor):
    editor.open_files({PROJECT_V1.name: PROJECT_V1.read_bytes()})
    assert_work_is_restored(editor)
    editor.press("Control+z")
    assert np.array_equal(editor.download("Painted mask").pixels, create_mask(PHOTO.shape, FILLED_BOX))


def rewrite_project(**changes):
    output = io.BytesIO()
    with zipfile.ZipFile(PROJECT_V1) as source, zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, json.dumps(json.loads(content) | changes) if name == "project.json" else content)
    return output.getvalue()


@pytest.mark.parametrize(
    ("create_content", "expected_message"),
    [
        (lambda: PROJECT_V1.read_bytes()[:2000], "corrupt or truncated"),
        (lambda: rewrite_project(format_version=99), "format_version 99"),
        (lambda: rewrite_project(documents=[{"name": "a.png"}]), "The project is corrupt"),
    ],
    ids=["truncated", "newer", "incomplete"],
)
def test_a_bad_project_is_rejected_with_its_cause(editor, create_content, expected_message):
    editor.open_files({"bad.rigatino": create_content()})
    expect(editor.notice).to_contain_text(expected_message)
    expect(editor.get_button("Try the sample")).to_be_visible()


def test_full_storage_is_reported_and_the_project_can_still_be_saved(editor):
    editor.page.evaluate("""() => {
        IDBObjectStore.prototype.put = () => { throw new DOMException("full", "QuotaExceededError"); };
    }""")
    editor.open_image(PHOTO)
    expect(editor.notice).to_contain_text("cannot store your work")
    with editor.page.expect_download() as event:
        editor.notice.get_by_role("button", name="Save project").click()
    assert "project.json" in zipfile.ZipFile(event.value.path()).namelist()
