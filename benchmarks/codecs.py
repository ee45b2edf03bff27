"""CPU time to decode and encode large files, without inference.

Usage: python -m benchmarks.codecs PHOTO
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from rigatino.context import RequestContext
from rigatino.imaging.codecs.png import encode_pixels
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.encoder import encode_image, select_format
from rigatino.imaging.image import to_vips

CASES = {
    "4K PNG": (2160, 3840, ".png"),
    "24 MP JPEG": (4000, 6000, ".jpg"),
    "100 MP 16-bit TIFF": (10_000, 10_000, ".tif"),
}


def measure_seconds[Value](function: Callable[[], Value]) -> tuple[Value, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    photo = to_vips(decode_image(parser.parse_args().photo).to_srgb())
    print("| file | decode | encode | encode the uncertainty |")
    for name, (height, width, suffix) in CASES.items():
        mask = np.zeros((height, width), bool)
        mask[500:1500, 500:1500] = True
        with tempfile.TemporaryDirectory() as directory:
            path, tiled = Path(directory, f"image{suffix}"), photo.embed(0, 0, width, height, extend="mirror")
            if suffix == ".tif":
                tiled = (tiled * 257).cast("ushort").copy(interpretation="rgb16")
            tiled.write_to_file(path, **{".jpg": {"Q": 92}, ".png": {"compression": 1}}.get(suffix, {}))
            image, decode_seconds = measure_seconds(partial(decode_image, path))
        uncertainty = np.zeros(mask.shape, np.uint16)
        uncertainty[mask] = image.pixels[mask][:, 0]
        encode = partial(encode_image, image, select_format(image, None, opaque=True), RequestContext(), modified=mask)
        encode_seconds = measure_seconds(partial(encode, release_pixels=True))[1]
        map_seconds = measure_seconds(partial(encode_pixels, uncertainty))[1]
        print(f"| {name} | {decode_seconds:.2f} | {encode_seconds:.2f} | {map_seconds:.2f} |")


if __name__ == "__main__":
    main()
