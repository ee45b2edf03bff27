"""Coverage of the 90% interval in the border that `extend` adds: python -m benchmarks.extension DIRECTORY"""

import sys
from pathlib import Path

import numpy as np

import rigatino
from benchmarks.timing import print_table_header, print_table_row
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.discovery import list_images

MAX_SIDE = 384
FRACTIONS = (0.1, 0.3)  # of the result's width or height
QUARTER_COUNT = 4


def measure_extension(target: np.ndarray, fraction: float, side_index: int) -> np.ndarray:
    """Crops one side of `target` and extends it again. Returns the coverage and half-width by quarter of the border."""
    # Rotating clockwise by the index of left, top, right or bottom turns the left side into that side.
    rotated = np.rot90(target, side_index)
    width = round(fraction * rotated.shape[1])
    margins = [width * (index == side_index) for index in range(4)]
    result = rigatino.inpaint(np.ascontiguousarray(np.rot90(rotated[:, width:], -side_index)), extend=margins)
    half_widths = result.uncertainty_array()
    is_covered = (np.abs(result.image_array() / 255 - target / 255) <= half_widths[..., None]).mean(2)
    borders = (np.rot90(values, side_index)[:, width - 1 :: -1] for values in (is_covered, half_widths))
    return np.array([[part.mean() for part in np.array_split(border, QUARTER_COUNT, 1)] for border in borders])


def main(directory: Path) -> None:
    targets = [decode_image(path).to_srgb(MAX_SIDE) for path in list_images(directory)[:28]]
    print_table_header("border", "coverage", "coverage and half-width by quarter, from the inside")
    for fraction in FRACTIONS:
        rows = [measure_extension(target, fraction, index % 4) for index, target in enumerate(targets)]
        coverages, half_widths = np.mean(rows, 0)
        quarters = "; ".join(f"{value:.0%}, {width:.2f}" for value, width in zip(coverages, half_widths, strict=True))
        print_table_row(f"{fraction:.0%}", f"{coverages.mean():.1%}", quarters)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
