"""Evaluation of multispectral stacks: PSNR, spectral angle and coverage, overall and by band."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Template

from rigatino.errors import InvalidInputError
from rigatino.pipeline.engine import Engine
from rigatino.schemas.options import Options
from rigatino_training.calibration.stacks import inpaint_masked_spectra
from rigatino_training.evaluation.cases import load_masked_images

_MIN_SQUARED_ERROR = 1e-10
_REPORT = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Rigatino evaluation</title>
<style>body { font: 15px system-ui, sans-serif; margin: 2rem } th, td { padding: .2rem .7rem; text-align: left }</style>
<h1>Multispectral evaluation</h1>
<p>Metrics cover the masked pixels, and are means over the cases. PSNR is in dB, and coverage should be 0.9.</p>
{% for name, values in by_set.items() %}
<h2>{{ name }}</h2>
<p>Cases: {{ values.cases }}. PSNR: {{ values.psnr }}. Spectral angle: {{ values.spectral_angle }}°.</p>
<table><tr><th>band<th>PSNR<th>coverage<th>half-width
{% for band in values.by_band %}
<tr><td>{{ band.band }}<td>{{ band.psnr }}<td>{{ band.coverage }}<td>{{ band.half_width }}
{% endfor %}</table>
{% endfor %}</html>
"""


def evaluate_stacks(
    engine: Engine,
    image_directory: Path,
    mask_directories: Sequence[Path],
    damage_names: Sequence[str],
    options: Options,
) -> dict[str, dict[str, Any]]:
    """Return the metrics of each set. Only the bands in `options.bands` are scored."""
    cases, bands = defaultdict(list), list[int]()
    for _, image, masks in load_masked_images(image_directory, mask_directories, damage_names, options):
        bands = sorted(set(options.bands or range(image.pixels.shape[2])))
        for set_name, mask in masks.items():
            targets, predictions, half_widths = inpaint_masked_spectra(engine, image, mask, options)
            if len(targets):
                errors, half_widths = np.abs(predictions - targets)[:, bands], half_widths[:, bands]
                by_band = [(errors**2).mean(axis=0), (errors <= half_widths).mean(axis=0), half_widths.mean(axis=0)]
                cases[set_name].append((compute_spectral_angle(predictions, targets), by_band))
    if not cases:
        raise InvalidInputError("Every mask is empty, so there is nothing to evaluate.")
    return {set_name: _summarize_cases(set_cases, bands) for set_name, set_cases in cases.items()}


def render_stack_report(by_set: dict[str, dict[str, Any]]) -> str:
    return Template(_REPORT, autoescape=True).render(by_set=by_set)


def compute_spectral_angle(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the mean angle in degrees between (N, C) spectra. A spectrum of zeros has angle 0."""
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    cosines = np.divide((actual * expected).sum(axis=1), lengths, out=np.ones_like(lengths), where=lengths > 0)
    return float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean())


def _summarize_cases(cases: list[tuple[float, list[np.ndarray]]], bands: list[int]) -> dict[str, Any]:
    def compute_mean(values: np.ndarray) -> float:
        return float(f"{np.mean(values):.4g}")

    squared_errors, coverage, half_widths = np.array([by_band for _, by_band in cases]).swapaxes(0, 1)
    squared_errors = np.maximum(squared_errors, _MIN_SQUARED_ERROR)
    return {
        "cases": len(cases),
        "psnr": compute_mean(-10 * np.log10(squared_errors.mean(axis=1))),
        "spectral_angle": compute_mean(np.array([angle for angle, _ in cases])),
        "coverage": compute_mean(coverage),
        "by_band": [
            {
                "band": band,
                "psnr": compute_mean(-10 * np.log10(squared_errors[:, index])),
                "coverage": compute_mean(coverage[:, index]),
                "half_width": compute_mean(half_widths[:, index]),
            }
            for index, band in enumerate(bands)
        ],
    }
