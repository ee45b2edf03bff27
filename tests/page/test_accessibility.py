"""axe-core's WCAG 2.2 AA and best-practice rules, on every state of the page."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.helpers.editor import DESKTOP, PHONE
from tests.helpers.images import create_photo

RULE_TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]


def assert_accessible(page):
    results = Axe().run(page, options={"runOnly": RULE_TAGS})
    assert results.violations_count == 0, results.generate_report()
    assert results.response["passes"]


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_editor_has_no_violations(start_editor, device):
    editor = start_editor(device)
    assert_accessible(editor.page)
    editor.open_files({"a.png": create_photo(), "b.png": create_photo()})
    editor.click("Fill")
    for tool in ("Brush", "Select", "Detect", "Extend"):
        editor.choose(tool)
        assert_accessible(editor.page)

    editor.fill_box(40, 30, 70, 60)
    if device is PHONE:
        editor.click("Panel")
    editor.get_field("Threshold").fill("0")
    editor.set_option("Mask margin", "fixed")
    editor.press("u", "n")
    assert_accessible(editor.page)
    editor.click("Download")
    assert_accessible(editor.page)
    editor.press("Escape", "?")
    assert_accessible(editor.page)
    editor.press("Escape")
    editor.click("Iterations")
    assert_accessible(editor.page)


def test_the_record_has_no_violations(editor):
    editor.open_image(create_photo())
    editor.fill_box(40, 30, 70, 60)
    record = editor.download("Restoration record").content.decode()
    with editor.page.context.new_page() as page:
        page.set_content(record)
        assert_accessible(page)
