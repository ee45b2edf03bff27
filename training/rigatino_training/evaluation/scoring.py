"""Inpaints one case with every method, and computes its metrics."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import UINT16_MAX
from rigatino.inpainter import Inpainter
from rigatino.pipeline.results import InferenceResult
from rigatino.rendering.maps import render_heatmap
from rigatino.schemas.options import Options
from rigatino_training.evaluation import metrics
from rigatino_training.evaluation.baselines import Baseline
from rigatino_training.evaluation.cases import Case
from rigatino_training.evaluation.lpips import Lpips

PRIMARY_METHOD = "rigatino"
_SAMPLE_COUNT = 5000
_THUMBNAIL_WIDTH = 256


class IntervalSamples(NamedTuple):
    """Values at a random sample of the masked pixels."""

    half_widths: np.ndarray
    coverage: np.ndarray  # the fraction of the pixel's channels inside the interval
    damage_sizes: np.ndarray


class IntervalScore(NamedTuple):
    metrics: dict[str, float]
    samples: IntervalSamples
    sparsification_curves: np.ndarray  # ranked by uncertainty, and by the actual error


class CaseScore(NamedTuple):
    set_name: str
    name: str
    masked_fraction: float
    metrics: dict[str, dict[str, float]]  # by method
    intervals: dict[str, IntervalScore]  # by method, for Rigatino's methods
    image_grid: np.ndarray  # the masked image, each prediction, the primary method's heatmap, the target


@dataclass(frozen=True)
class Scorer:
    inpainter: Inpainter
    options_by_method: Mapping[str, Options]  # includes PRIMARY_METHOD
    baselines: Mapping[str, Baseline]
    lpips: Lpips | None

    def score_case(self, case: Case) -> CaseScore:
        predictions, inferences, intervals = {}, {}, {}
        for method, options in self.options_by_method.items():
            start = time.perf_counter()
            predictions[method], inferences[method] = self.inpainter.inpaint_array(
                case.masked_image, case.mask, options
            )
            seconds = time.perf_counter() - start
            intervals[method] = _score_interval(case, predictions[method], inferences[method])
            intervals[method].metrics["seconds"] = seconds
        for method, baseline in self.baselines.items():
            predictions[method] = np.where(case.mask[..., None], baseline(case), case.target)

        values = {method: metrics.compute_fidelity(case.target, pixels) for method, pixels in predictions.items()}
        if self.lpips:
            distances = self.lpips.compute_distances(case.target, predictions.values())
            for method, distance in zip(predictions, distances, strict=True):
                values[method]["lpips"] = distance
        for method, interval in intervals.items():
            values[method] |= interval.metrics

        heatmap = render_heatmap(predictions[PRIMARY_METHOD], inferences[PRIMARY_METHOD].uncertainty)
        image_grid = _create_image_grid([case.masked_image, *predictions.values(), heatmap, case.target])
        name = case.relative_path.as_posix()
        return CaseScore(case.set_name, name, float(case.mask.mean()), values, intervals, image_grid)


def _score_interval(case: Case, prediction: np.ndarray, inference: InferenceResult) -> IntervalScore:
    half_widths = inference.uncertainty[case.mask] / np.float32(UINT16_MAX)
    errors = np.abs(prediction[case.mask].astype(np.float32) - case.target[case.mask]) / 255
    coverage, pixel_errors = (errors <= half_widths[:, None]).mean(1), errors.mean(1)
    curves = np.stack([metrics.compute_sparsification_curve(pixel_errors, key) for key in (half_widths, pixel_errors)])
    indices = np.random.default_rng(0).integers(len(half_widths), size=_SAMPLE_COUNT)
    samples = IntervalSamples(
        half_widths[indices], coverage[indices], metrics.classify_damage_sizes(case.mask)[indices]
    )
    style_scores = [region.style_consistency for region in inference.regions]
    values = {
        "coverage": float(coverage.mean()),
        "width": float(half_widths.mean()),
        "ause": float(np.mean(curves[0] - curves[1])),
        "scs": float(np.average(style_scores, weights=[region.pixel_count for region in inference.regions])),
    }
    return IntervalScore(values, samples, curves)


def _create_image_grid(images: list[np.ndarray]) -> np.ndarray:
    height, width = images[0].shape[:2]
    size = (_THUMBNAIL_WIDTH, int(np.clip(_THUMBNAIL_WIDTH * height // width, 1, 4 * _THUMBNAIL_WIDTH)))
    return np.hstack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images])
