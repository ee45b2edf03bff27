"""Time and peak memory on large files that are tiled from one 4K image. Each case runs in a new process."""

import json
import subprocess
import sys

import numpy as np

from benchmarks.timing import print_table_header, print_table_row
from rigatino.imaging.image import to_vips
from rigatino_training.data.synthetic_masks import draw_cracks, draw_tears

# VmHWM, because a child's getrusage starts from its parent's peak.
CHILD_SCRIPT = """
import json, re, sys, time
start = time.perf_counter()
import rigatino
result = rigatino.inpaint(*sys.argv[1:3])
result.save(sys.argv[3])
peak_bytes = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps({"seconds": time.perf_counter() - start, "peak_bytes": peak_bytes, "timings_ms": result.timings_ms}))
"""


def create_painting_mask(shape):
    """Return cracks and tears over the whole image, and one 400×500 rectangle."""
    rng = np.random.default_rng(0)
    mask = draw_cracks(rng, shape, 0.015) | draw_tears(rng, shape, 0.015)
    top, left = shape[0] // 2, shape[1] // 4
    mask[top : top + 400, left : left + 500] = True
    return mask


def tile_array(array, height, width):
    padding = [(0, max(0, height - array.shape[0])), (0, max(0, width - array.shape[1]))]
    return np.pad(array, padding + [(0, 0)] * (array.ndim - 2), "symmetric")[:height, :width]


def generate_cases(painting, quick):
    """Yield the image label, mask label, pixels, mask and file suffix of each case."""
    mask = create_painting_mask(painting.shape[:2])
    yield "4K PNG", "cracks, tears and a 400×500 rectangle", painting, mask, ".png"
    rows, columns = np.ogrid[:4000, :6000]
    ellipse = ((rows - 2200) / 900) ** 2 + ((columns - 2500) / 350) ** 2 < 1
    yield "24 MP JPEG", "one object", tile_array(painting, 4000, 6000), ellipse, ".jpg"
    for side in [10_000] if quick else [3163, 10_000]:
        label, scan = f"{side**2 // 10**6} MP 16-bit TIFF", tile_array(painting, side, side) * np.uint16(257)
        corner_mask = np.zeros((side, side), bool)
        corner_mask[:2000, :2000] = tile_array(mask, 2000, 2000)
        yield label, "the 4K damage in one corner", scan, corner_mask, ".tif"
        yield label, "the 4K damage throughout", scan, tile_array(mask, side, side), ".tif"


def measure_process(python, image_path, mask_path):
    command = [python, "-c", CHILD_SCRIPT, image_path, mask_path, image_path.with_stem("output")]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=image_path.parent).stdout)


def run_benchmark(painting, directory, quick, compare_python):
    interpreters = [sys.executable, compare_python] if compare_python else [sys.executable]
    comparison_columns = ["compared: seconds", "compared: peak GB"] if compare_python else []
    print_table_header("image", "mask", "seconds", "peak GB", *comparison_columns, "slowest stages (thread-seconds)")
    for image_label, mask_label, pixels, mask, suffix in generate_cases(painting, quick):
        image_path, mask_path = directory / f"input{suffix}", directory / "mask.png"
        to_vips(pixels).write_to_file(image_path, **({"Q": 92} if suffix == ".jpg" else {}))
        to_vips(mask[..., None].view(np.uint8) * 255).write_to_file(mask_path, compression=1)
        runs = [measure_process(python, image_path, mask_path) for python in interpreters]
        cells = [cell for run in runs for cell in (f"{run['seconds']:.1f}", f"{run['peak_bytes'] / 1e9:.2f}")]
        slowest_stages = sorted(runs[0]["timings_ms"].items(), key=lambda item: -item[1])[:3]
        stages = ", ".join(f"{stage} {duration_ms / 1000:.1f}" for stage, duration_ms in slowest_stages)
        print_table_row(image_label, f"{mask_label}, {mask.mean():.1%}", *cells, stages)
