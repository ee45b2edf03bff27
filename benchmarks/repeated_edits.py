"""Coverage of the 90% interval after a second edit that touches the first: python -m benchmarks.repeated_edits DIR"""

import sys
from pathlib import Path

import numpy as np

import rigatino
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.discovery import list_images

SIDE = 192
FIRST_BOX = (56, 64, 120, 128)
SECOND_BOXES = {
    "same": FIRST_BOX,
    "inside": (72, 80, 104, 112),
    "overlapping": (88, 80, 152, 144),
    "adjacent": (120, 64, 136, 128),
}


def main(directory: Path) -> None:
    coverages: dict[str, list[float]] = {}
    for path in list_images(directory)[:24]:
        target = decode_image(path).to_srgb(2 * SIDE)[:SIDE, :SIDE]
        first = rigatino.inpaint(target, boxes=FIRST_BOX, grow_mask=0)
        results = {"first edit": (first, FIRST_BOX)}
        for name, box in SECOND_BOXES.items():
            results[f"{name}, alone"] = rigatino.inpaint(first.image, boxes=box, grow_mask=0), box
            results[name] = (
                rigatino.inpaint(first.image, boxes=box, grow_mask=0, previous_uncertainty=first.uncertainty),
                box,
            )
        for name, (result, (left, top, right, bottom)) in results.items():
            covered = np.abs(result.image_array() / 255 - target / 255) <= result.uncertainty_array()[..., None]
            coverages.setdefault(name, []).append(covered[top:bottom, left:right].mean())
    for name, values in coverages.items():
        print(f"{name:20} {np.mean(values):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
