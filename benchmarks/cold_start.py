"""Times `rigatino inpaint` from process start to exit: python -m benchmarks.cold_start [OTHER_RIGATINO_EXECUTABLE]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import get_processor_name
from tests.helpers.images import create_photo, encode_image

RUN_COUNT = 7


def create_masks() -> dict[str, np.ndarray]:
    scratch, square = np.zeros((2, 256, 256), np.uint8)
    cv2.line(scratch, (20, 30), (230, 200), 255, 4)
    square[90:170, 80:160] = 255
    return {"4 px scratch": scratch, "80 px square": square}


def measure_seconds(executable: str, directory: Path) -> float:
    # An installed package has bytecode, so both executables get a bytecode cache.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(directory / "bytecode")}
    command = [executable, "inpaint", "image.png", "mask.png", "-o", "filled.png"]
    start = time.perf_counter()
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main(executables: list[str]) -> None:
    print(f"{get_processor_name()}; median of {RUN_COUNT} runs on a 256×256 PNG, after one that fills the caches")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "image.png").write_bytes(encode_image(create_photo(256, 256)))
        for description, mask in create_masks().items():
            (directory / "mask.png").write_bytes(encode_image(mask))
            for executable in executables:
                durations = [measure_seconds(executable, directory) for _ in range(1 + RUN_COUNT)]
                print(f"{description}: {statistics.median(durations[1:]):.2f} s, {executable}")


if __name__ == "__main__":
    main([str(Path(sys.executable).with_name("rigatino")), *map(os.path.abspath, sys.argv[1:])])
