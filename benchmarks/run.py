"""Prints the tables of docs/performance.md. Inputs that are not given are made from the sample image."""

import argparse
import tempfile
from pathlib import Path

import cv2

from benchmarks import features, large_files, latency
from benchmarks.timing import get_processor_name
from rigatino_training.data.images import read_rgb
from tests.helpers.processes import ROOT

BENCHMARKS = ("latency", "features", "large")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--set", type=Path, nargs=2, action="append", metavar=("IMAGES", "MASKS"), help="images of one maximum side")
    add("--painting", type=Path, help="a 4K image")
    add("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    add("--quick", action="store_true", help="fewer repetitions and large files: about 4 minutes on two cores")
    add("--compare-python", type=Path, help="an interpreter with another Rigatino, for cold starts and large files")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    compare_python = arguments.compare_python and arguments.compare_python.absolute()
    painting = read_rgb(arguments.painting or ROOT / "samples/photo.jpg")
    if not arguments.painting:
        painting = cv2.resize(painting, (3840, 2560))
    print("Processor:", get_processor_name())
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if "latency" in arguments.only:
            directory_pairs = [[path.absolute() for path in pair] for pair in arguments.set or []]
            sets = latency.load_sets(directory_pairs) or latency.create_sample_sets(directory)
            latency.run_benchmark(sets, directory, arguments.quick, compare_python)
        if "features" in arguments.only:
            features.run_benchmark(painting, directory, arguments.quick)
        if "large" in arguments.only:
            large_files.run_benchmark(painting, directory, arguments.quick, compare_python)


if __name__ == "__main__":
    main()
