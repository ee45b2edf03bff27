"""Accuracy, coverage and time on synthetic 16-band stacks that take their structure from photographs.

Usage: python -m benchmarks.multispectral DIRECTORY_OF_PHOTOS [DIRECTORY ...]
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

import rigatino
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.discovery import list_images
from rigatino_training.evaluation.stacks import compute_spectral_angle
from tests.helpers.codecs import encode_tiff
from tests.helpers.images import compute_psnr
from tests.helpers.stacks import create_stack, quantize

BAND_COUNT = 16
VISIBLE_BANDS = list(range(8))  # 400 to 680 nm
STROKE_WIDTHS = (3, 12, 28)  # at a side of 256


def create_strokes(side: int, seed: int) -> np.ndarray:
    generator, mask = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    for _ in range(3):
        points = (generator.normal(0, 30, (6, 2)).cumsum(axis=0) + generator.uniform(40, 216, 2)) * side / 256
        cv2.polylines(mask, [points.astype(np.int32)], False, 1, STROKE_WIDTHS[seed % 3] * side // 256)
    return mask > 0


def compute_nearest_angle(spectra: np.ndarray, stack: np.ndarray) -> float:
    """Return the mean angle between a sample of `spectra` and the most similar spectrum of the true image."""
    sample, candidates = spectra[:: max(1, len(spectra) // 300)], stack.reshape(-1, stack.shape[2]).astype(np.float32)
    similarities = sample.astype(np.float32) @ (candidates / np.linalg.norm(candidates, axis=1, keepdims=True)).T
    return compute_spectral_angle(sample, candidates[similarities.argmax(axis=1)])


def measure_case(inpainter: rigatino.Inpainter, stack: np.ndarray, mask: np.ndarray) -> dict[str, object]:
    def inpaint(pixels: np.ndarray, **options: object) -> tuple[rigatino.Result, float]:
        content = encode_tiff(
            pixels, photometric="rgb" if pixels.shape[2] == 3 else "minisblack", planarconfig="contig"
        )
        start = time.process_time()
        return inpainter.inpaint(content, mask, grow_mask=0, **options), time.process_time() - start

    def inpaint_triples(pixels: np.ndarray) -> tuple[np.ndarray, float]:
        padded = pixels[..., np.minimum(range(18), BAND_COUNT - 1)]
        results, seconds = zip(*(inpaint(padded[..., first : first + 3]) for first in range(0, 18, 3)), strict=True)
        return np.dstack([result.image_array() for result in results])[mask][:, :BAND_COUNT], float(np.median(seconds))

    def compute_mixture_error(spectra: np.ndarray) -> float:
        return np.abs(spectra[:, 7] - spectra[:, [1, 10, 14]] @ weights).max() / 257

    expected, metrics = quantize(stack), dict[str, object]()
    triples, metrics["CPU seconds, RGB"] = inpaint_triples(expected)
    fills = {"three at a time": triples}
    for name, options in (("blind", {}), ("guided", {"bands": VISIBLE_BANDS})):
        result, metrics[f"CPU seconds, {name}"] = inpaint(expected, **options)
        fills[name] = result.image_array()[mask]
        is_covered = np.abs(fills[name] / 65535 - expected[mask] / 65535) <= result.uncertainty_array()[mask]
        metrics[f"coverage by band, {name}"] = is_covered.mean(axis=0)[options.get("bands", slice(None))]
    for name, spectra in fills.items():
        metrics[f"angle to the truth, {name}"] = compute_spectral_angle(spectra, expected[mask])
        metrics[f"angle to the nearest true spectrum, {name}"] = compute_nearest_angle(spectra, expected)
        visible_errors = (spectra / 257, expected[mask] / 257)
        metrics[f"PSNR of the visible bands, {name}"] = compute_psnr(
            *(item[:, VISIBLE_BANDS] for item in visible_errors)
        )
    weights, mixed = np.array([0.5, 0.3, 0.2]), expected.copy()
    mixed[..., 7] = np.rint(mixed[..., [1, 10, 14]] @ weights)
    metrics["largest mixture error in 255 levels"] = compute_mixture_error(inpaint(mixed)[0].image_array()[mask])
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=24, help="photos from each directory")
    parser.add_argument("--side", type=int, default=256)
    arguments = parser.parse_args()
    inpainter, side, values = rigatino.Inpainter(), arguments.side, defaultdict(list)
    paths = [path for directory in arguments.directories for path in list_images(directory)[: arguments.count]]
    for index, path in enumerate(paths[:1] + paths):
        photo = cv2.resize(decode_image(path).to_srgb(), (side, side), interpolation=cv2.INTER_AREA)
        metrics = measure_case(inpainter, create_stack(photo, BAND_COUNT, 1000 + index), create_strokes(side, index))
        for name, value in metrics.items() if index else ():  # the first case is a warm-up
            values[name].append(value)
    for name, samples in sorted(values.items()):
        summary = np.max(samples) if name.startswith("largest") else np.mean(samples, axis=0)
        print(f"{name}: {np.round(summary, 3)}")


if __name__ == "__main__":
    main()
