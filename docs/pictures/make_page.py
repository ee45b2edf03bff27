"""Regenerates page.jpg from the editor's sample. Run `python -m docs.pictures.make_page`."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.helpers.editor import DESKTOP, Editor, launch_browser
from tests.helpers.processes import start_server


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        start_server(Path(directory)) as server,
        launch_browser() as browser,
    ):
        editor = Editor(browser.new_context(**DESKTOP), server.url)
        editor.click("Try the sample")
        expect(editor.get_button("Clear")).to_be_enabled()
        editor.click("Fill")
        editor.get_field("Threshold").fill("0.08")
        editor.regions.first.locator(".region").click()
        editor.click("Fit")
        editor.press("u")
        expect(editor.notice).to_be_hidden()
        editor.wait_for_frames()
        editor.page.screenshot(path=Path(__file__).with_name("page.jpg"), quality=88)


if __name__ == "__main__":
    main()
