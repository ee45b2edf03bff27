"""Drives the editor in Chromium as a user would. Coordinates are pixels of the image."""

import io
import mimetypes
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.helpers.images import encode_image
from tests.helpers.processes import find_executable

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True, "device_scale_factor": 2}
TIMEOUT_MS = 120_000

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def launch_browser():
    executable_path = find_executable("chromium", "install Debian's chromium package")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)


class Download(NamedTuple):
    name: str
    content: bytes

    @property
    def pixels(self):
        return np.array(Image.open(io.BytesIO(self.content)))


class Editor:
    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("console", self._record_console_error)
        self.page.on("request", lambda request: self.requests.append(request))
        self.page.goto(url)
        self.notice = self.page.locator("#notice")
        self.regions = self.page.locator("#regions li")
        self.wait_until_idle()

    def _record_console_error(self, message):
        # Chromium logs every 4xx response and aborted request, which tests cause on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)

    def wait_until_idle(self):
        self.page.locator("#app[data-busy=false] #viewport[aria-busy=false]").wait_for(state="attached")

    def wait_for_frames(self):
        self.page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")

    def reload(self):
        self.page.locator("#save-status[data-status=saved]").wait_for(state="attached")
        self.page.reload()
        self.wait_until_idle()

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    def click(self, name):
        self.get_button(name).click()
        self.wait_until_idle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_idle()

    def choose(self, name):
        """Check the radio button of a tool or a mode."""
        self.page.get_by_role("radio", name=name, exact=True).check()
        self.wait_for_frames()

    def set_option(self, label, value):
        """Choose a value in a select under "More options"."""
        if not self.get_field(label).is_visible():
            self.page.get_by_text("More options").click()
        self.get_field(label).select_option(value)

    def _choose_files(self, button_name, contents_by_name):
        with self.page.expect_file_chooser() as chooser:
            self.get_button(button_name).click()
        chooser.value.set_files(
            [
                {
                    "name": name,
                    "mimeType": mimetypes.guess_type(name)[0] or "application/octet-stream",
                    "buffer": content if isinstance(content, bytes) else encode_image(content),
                }
                for name, content in contents_by_name.items()
            ]
        )

    def open_files(self, contents_by_name):
        """Open files through the menu. An array is encoded as PNG."""
        self.click("Menu")
        self._choose_files("Open images or a project…", contents_by_name)
        self.wait_until_idle()
        self.wait_for_frames()

    def open_image(self, image, mask=None):
        self.open_files({"photo.png": image})
        if mask is not None:
            self.load_mask(mask)

    def load_mask(self, mask):
        self._choose_files("Load mask…", {"mask.png": mask})
        self.wait_until_idle()

    def get_transform(self):
        """Return the zoom, and the page coordinates of the image's top left corner."""
        viewport = self.page.locator("#viewport")
        scale, x, y = map(float, viewport.get_attribute("data-transform").split(","))
        box = viewport.bounding_box()
        return scale, box["x"] + x, box["y"] + y

    def to_page_points(self, points):
        scale, left, top = self.get_transform()
        return [(left + x * scale, top + y * scale) for x, y in points]

    def drag(self, *points):
        """Press the mouse at the first point, move it through the others and release it."""
        start, *others = self.to_page_points(points)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point)
        self.page.mouse.up()
        self.wait_until_idle()

    def touch(self, *frames):
        """Play a touch gesture. Each frame is a list with one point per finger."""
        page_frames = [self.to_page_points(frame) for frame in frames]
        session = self.page.context.new_cdp_session(self.page)
        for index, frame in enumerate([*page_frames, []]):
            event_type = "touchStart" if index == 0 else "touchMove" if frame else "touchEnd"
            points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(frame)]
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
            self.wait_for_frames()
        session.detach()
        self.wait_until_idle()

    def fill_box(self, left, top, right, bottom):
        self.choose("Box")
        self.drag((left, top), (right, bottom))
        self.click("Fill")

    def decide(self, region_index, action):
        """Select a row of the region list, and click Accept, Refill or Revert."""
        self.regions.nth(region_index).locator(".region").click()
        self.click(action)

    def download(self, label="Image"):
        self.click("Download")
        with self.page.expect_download() as event:
            self.get_button(label).click()
        self.wait_until_idle()
        return Download(event.value.suggested_filename, event.value.path().read_bytes())

    def capture_viewport(self):
        """Return the RGB pixels that the viewport shows, and the page coordinates of their top left corner."""
        self.wait_for_frames()
        box = self.page.locator("#viewport").bounding_box()
        screenshot = Image.open(io.BytesIO(self.page.screenshot(clip=box))).convert("RGB")
        return np.array(screenshot), (box["x"], box["y"])


def create_mask(shape, *boxes):
    """Return a boolean (height, width) mask of `left, top, right, bottom` boxes."""
    mask = np.zeros(shape[:2], bool)
    for left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = True
    return mask


def find_changes(actual, expected):
    """Return the boolean mask of the pixels at which two (height, width, channels) arrays differ."""
    return (actual != expected).any(axis=2)
