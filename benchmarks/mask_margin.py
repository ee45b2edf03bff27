"""Measures `grow_mask=auto` on generated cases, and fits its weights.

    python -m benchmarks.mask_margin IMAGE_DIRECTORY... [--fit] [--seed N]

An exact mask should stay as it is. A tight mask leaves at least four of an object's pixels next to it, and should be
widened. The time is compared with that of the whole default request.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from rigatino import Inpainter
from rigatino.geometry import Mask
from rigatino.imaging.image import DecodedImage
from rigatino.masks import margin
from rigatino.masks.transforms import dilate_mask, resize_mask
from rigatino_training.data.images import find_images, read_rgb
from rigatino_training.data.synthetic_masks import MASK_GENERATORS

SIDE = 256
OBJECT_COLORS = [(250, 220, 40), (20, 60, 230), (255, 120, 0), (255, 255, 255), (10, 10, 10), (220, 30, 30)]
DAMAGE_COLORS = [(255, 255, 255), (0, 0, 0), (235, 220, 200), (128, 128, 128)]
FALSE_POSITIVE_COST = 3  # of widening an exact mask on a photograph, relative to any other error
MAX_LOSS = 6  # some cases are undecidable, such as a black object on black


class Case(NamedTuple):
    kind: str
    image: np.ndarray
    mask: Mask
    is_tight: bool


def draw_shape(rng: Generator) -> Mask:
    canvas, center, radius = np.zeros((SIDE, SIDE), np.uint8), rng.integers(60, SIDE - 60, 2), int(rng.integers(8, 45))
    match rng.integers(3):
        case 0:
            axes = radius, int(radius * rng.uniform(0.5, 1))
            cv2.ellipse(canvas, center.tolist(), axes, rng.uniform(0, 180), 0, 360, 1, -1)
        case 1:
            cv2.rectangle(canvas, (center - radius).tolist(), (center + radius // 2).tolist(), 1, -1)
        case _:
            angles = np.arange(6) * np.pi / 3
            offsets = (radius + 5) * rng.uniform(0.6, 1.2, (6, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
            cv2.fillPoly(canvas, [(center + offsets).astype(np.int32)], 1)
    return canvas > 0


def draw_date(rng: Generator) -> Mask:
    canvas, text = np.zeros((SIDE, SIDE), np.uint8), " ".join(f"{part:02}" for part in rng.integers(99, size=3))
    cv2.putText(canvas, text, (20, int(rng.integers(40, 230))), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.6, 1.2), 255, 2)
    return canvas > 127


def draw_page(rng: Generator) -> np.ndarray:
    """Return lines of text, table rules or a dot pattern, whose rows may be parallel to a mask's edge."""
    page, period, kind = np.full((SIDE, SIDE, 3), 255, np.uint8), int(rng.integers(8, 30)), rng.integers(4)
    rows, columns = np.indices((SIDE, SIDE))
    if kind == 0:
        page[np.hypot(rows % period - period / 2, columns % period - period / 2) < 0.3 * period] = 0
    elif kind == 1:
        page[(rows % period == 0) | (columns % (2 * period) == 0)] = 0
    else:
        for top in range(0, SIDE, period + 8):
            text = "".join(rng.choice(list("Rigatino fills 0123456789 "), 60))
            cv2.putText(page, text, (2, top), cv2.FONT_HERSHEY_SIMPLEX, (period + 8) / 45, (0, 0, 0), 1, cv2.LINE_AA)
    return page


def blur_mask(mask: Mask, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)


def generate_cases(rng: Generator, image: np.ndarray, other_image: np.ndarray) -> Iterator[Case]:
    color = np.array(OBJECT_COLORS[rng.integers(len(OBJECT_COLORS))], float)
    if rng.random() < 0.35:
        color = 0.6 * color + 0.4 * other_image
    if rng.random() < 0.15:
        image, color = image[..., 1:2].repeat(3, 2), np.full(3, rng.choice([10.0, 255.0]))

    def composite(opacity: np.ndarray) -> np.ndarray:
        return np.rint(image + opacity[..., None] * (color - image)).astype(np.uint8)

    for name in rng.choice(list(MASK_GENERATORS), 3):
        mask = MASK_GENERATORS[name](rng, (SIDE, SIDE))
        yield Case("exact, intact image", image, mask, False)
    damaged = np.where(mask[..., None], DAMAGE_COLORS[rng.integers(len(DAMAGE_COLORS))], image).astype(np.uint8)
    yield Case("exact, damaged pixels", damaged, mask, False)
    for _ in range(2):
        box, (top, left) = np.zeros((SIDE, SIDE), bool), rng.integers(20, 130, 2)
        box[top : top + rng.integers(12, 70), left : left + rng.integers(30, 120)] = True
        yield Case("exact, document", draw_page(rng), box, False)
    shape, date = draw_shape(rng), draw_date(rng)
    with_object = composite(shape)
    yield Case("exact, intact image", image, shape, False)
    yield Case("exact, object", with_object, shape, False)
    yield Case("exact, object", composite(date), date, False)
    yield Case("loose, object", with_object, dilate_mask(shape, int(rng.integers(1, 6))), False)

    with_gaps = shape.copy()
    with_gaps[*rng.choice(np.argwhere(shape & dilate_mask(~shape, 1)), rng.integers(5, 15)).T] = False
    encoded = cv2.imencode(".jpg", composite(date), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 96))])[1]
    tight_cases = {
        "soft edge": (composite(blur_mask(shape, rng.uniform(0.7, 2.5))), shape),
        "eroded": (with_object, ~dilate_mask(~shape, int(rng.integers(1, 5)))),
        "shifted": (with_object, np.roll(shape, rng.integers(1, 3, 2), (0, 1))),
        "feathered": (with_object, blur_mask(shape, rng.uniform(2, 5)) > 0.5),
        "half size": (with_object, resize_mask(shape[::2, ::2].copy(), (SIDE, SIDE))),
        "5 to 14 missed pixels": (with_object, with_gaps),
        "JPEG date stamp": (cv2.imdecode(encoded, cv2.IMREAD_COLOR), date),
    }
    for kind, (pixels, mask) in tight_cases.items():
        errors = cv2.absdiff(pixels, image).mean(2)[dilate_mask(mask, 1) & ~mask]
        if np.count_nonzero(errors > 25) >= 4:
            yield Case(f"tight, {kind}", pixels, mask, True)


def fit_weights(cases: list[Case]) -> np.ndarray:
    """Logistic regression in which a case's log-odds are the maximum over its regions."""
    features, labels, costs = [], [], []
    for case in cases:
        if boundary := margin.trace_boundary(case.mask, DecodedImage.from_array(case.image)):
            features.append(margin.compute_region_statistics(boundary).features)
            labels.append(case.is_tight)
            is_costly = case.kind.startswith("exact") and "document" not in case.kind
            costs.append(FALSE_POSITIVE_COST if is_costly else 1)
    starts, matrix = np.cumsum([0, *map(len, features[:-1])]), np.vstack(features)

    def compute_loss(weights: np.ndarray) -> float:
        log_odds = np.maximum.reduceat(matrix @ weights, starts)
        losses = costs * np.logaddexp(0, np.where(labels, -log_odds, log_odds)).clip(max=MAX_LOSS)
        return losses.sum() + 0.05 * np.square(weights[:-1]).sum()

    return minimize(compute_loss, margin.FEATURE_WEIGHTS).x


def measure_time_fraction(cases: list[Case]) -> tuple[float, float]:
    """Return the mean milliseconds of the margin and of the whole request."""
    inpainter = Inpainter()
    inpainter.inpaint(cases[0].image, cases[0].mask, invert_mask=False)
    start = time.perf_counter()
    for case in cases:
        margin.widen_mask(case.mask, DecodedImage.from_array(case.image))
    middle = time.perf_counter()
    for case in cases:
        inpainter.inpaint(case.image, case.mask, invert_mask=False)
    return 1000 * (middle - start) / len(cases), 1000 * (time.perf_counter() - middle) / len(cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--fit", action="store_true", help="print new FEATURE_WEIGHTS, and measure with them")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3, help="sets of cases for each image")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    paths = find_images(arguments.directories)
    images = [cv2.resize(read_rgb(path), (SIDE, SIDE), interpolation=cv2.INTER_AREA) for path in paths]
    cases = [
        case
        for image in images * arguments.repeats
        for case in generate_cases(rng, image, images[rng.integers(len(images))])
    ]
    if arguments.fit:
        margin.FEATURE_WEIGHTS[:] = fit_weights(cases).round(1)
        print("FEATURE_WEIGHTS =", margin.FEATURE_WEIGHTS.tolist())
    margins = defaultdict(list)
    for case in cases:
        margins[case.kind].append(margin.widen_mask(case.mask, DecodedImage.from_array(case.image))[1])
    for kind, values in sorted(margins.items()):
        print(f"{kind:30} {len(values):5} cases, {np.count_nonzero(values) / len(values):6.1%} widened")
    if arguments.fit:
        return
    margin_ms, request_ms = measure_time_fraction(cases[:: max(1, len(cases) // 20)])
    print(f"{margin_ms:.1f} ms of a {request_ms:.0f} ms request ({margin_ms / request_ms:.1%})")


if __name__ == "__main__":
    main()
