"""Frame rate of painting on a 24 MP image in the editor: `python -m benchmarks.painting`.

Headless Chromium renders in software, at 1920x1080. The page receives two pointer events per frame, as from a
125 Hz mouse, and the intervals between animation frames are recorded, including those at the end of each stroke.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import get_processor_name
from tests.helpers.editor import Editor, launch_browser
from tests.helpers.images import create_photo, encode_image
from tests.helpers.processes import start_server

HEIGHT, WIDTH = 4000, 6000
STROKE_COUNT, FRAMES_PER_STROKE = 5, 60
# The name, and the keys that set up the zoom and the brush, starting from the previous case.
CASES = [
    ("fitted, 200 px brush", []),
    ("100% zoom, 200 px brush", ["z"]),
    ("fitted, 1000 px brush", ["0", *["]"] * 10]),
]

PAINT = """async ([strokeCount, framesPerStroke]) => {
    const viewport = document.querySelector("#viewport");
    const box = viewport.getBoundingClientRect();
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const dispatch = (type, time) => viewport.dispatchEvent(new PointerEvent(type, {
        pointerId: 1,
        clientX: box.left + box.width * (0.5 + 0.4 * Math.sin(time / 17)),
        clientY: box.top + box.height * (0.5 + 0.4 * Math.cos(time / 23)),
    }));
    const timestamps = [await waitForFrame()];
    for (let frame = 0; frame < strokeCount * framesPerStroke; frame++) {
        if (frame % framesPerStroke === 0) dispatch("pointerdown", frame);
        dispatch("pointermove", frame + 0.5);
        dispatch("pointermove", frame + 1);
        if ((frame + 1) % framesPerStroke === 0) dispatch("pointerup", frame + 1);
        timestamps.push(await waitForFrame());
    }
    return timestamps;
}"""


def create_crack_mask() -> np.ndarray:
    """Return hairlines across the whole image, so that every tile of the mask is in use."""
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for x in range(-HEIGHT, WIDTH, 200):
        cv2.line(mask, (x, 0), (x + HEIGHT, HEIGHT), 255)
    return mask


def main() -> None:
    print(f"{get_processor_name()}; {WIDTH}x{HEIGHT} JPEG with a loaded full-resolution mask")
    print("| case | frames per second | 99th percentile frame (ms) | CPU per frame (ms): main thread, all |")
    print("| --- | --- | --- | --- |")
    with (
        tempfile.TemporaryDirectory() as directory,
        start_server(Path(directory)) as server,
        launch_browser() as browser,
    ):
        editor = Editor(browser.new_context(viewport={"width": 1920, "height": 1080}), server.url)
        editor.open_files({"scan.jpg": encode_image(create_photo(HEIGHT, WIDTH), "JPEG")})
        cracks = create_crack_mask()
        editor.load_mask(cracks)
        session = editor.page.context.new_cdp_session(editor.page)
        browser_session = browser.new_browser_cdp_session()
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_cpu_seconds() -> np.ndarray:
            """Return the CPU time of the page's main thread, and that of all of Chromium's processes."""
            metrics = {entry["name"]: entry["value"] for entry in session.send("Performance.getMetrics")["metrics"]}
            processes = browser_session.send("SystemInfo.getProcessInfo")["processInfo"]
            return np.array([metrics["TaskDuration"], sum(process["cpuTime"] for process in processes)])

        for name, keys in CASES:
            editor.press(*keys)
            editor.wait_for_frames()
            start_seconds = get_cpu_seconds()
            intervals = np.diff(editor.page.evaluate(PAINT, [STROKE_COUNT, FRAMES_PER_STROKE]))
            main_ms, all_ms = 1000 * (get_cpu_seconds() - start_seconds) / len(intervals)
            frame_rate, slow_frame_ms = 1000 / intervals.mean(), np.percentile(intervals, 99)
            print(f"| {name} | {frame_rate:.1f} | {slow_frame_ms:.1f} | {main_ms:.1f}, {all_ms:.1f} |")
            painted_count = editor.download("Painted mask").pixels.sum()
            assert painted_count > 2 * np.count_nonzero(cracks), "the strokes did not reach the mask"
            editor.press(*["Control+z"] * STROKE_COUNT)
        assert editor.errors == [], editor.errors


if __name__ == "__main__":
    main()
