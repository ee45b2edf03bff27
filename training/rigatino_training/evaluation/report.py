"""Renders an evaluation as one self-contained HTML file."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure
from PIL import Image

from rigatino.uncertainty.calibration import COVERAGE
from rigatino_training.evaluation.metrics import RETAINED_FRACTIONS
from rigatino_training.evaluation.scoring import PRIMARY_METHOD, CaseScore

MAX_IMAGE_GRIDS = 200


def render_report(summary: dict[str, Any], scores: Sequence[CaseScore]) -> str:
    worst_scores = sorted(scores, key=lambda score: score.metrics[PRIMARY_METHOD]["psnr"])[:MAX_IMAGE_GRIDS]
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    return templates.get_template("report.html").render(
        summary=summary,
        plots=_render_plots(summary),
        cases=[(score, _encode_base64_jpeg(score.image_grid)) for score in worst_scores],
        primary_method=PRIMARY_METHOD,
    )


def _render_plots(summary: dict[str, Any]) -> str:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    reliability, sparsification = figure.subplots(1, 2)
    reliability.plot(*zip(*summary["reliability"], strict=True), marker="o")
    reliability.axhline(COVERAGE, color="gray", linestyle="--")
    reliability.set(title="Reliability", xlabel="predicted half-width", ylabel="coverage", ylim=(0.6, 1))
    for curve, label in zip(summary["sparsification"], ("by uncertainty", "by actual error"), strict=True):
        sparsification.plot(1 - RETAINED_FRACTIONS, curve, label=label)
    sparsification.set(title="Sparsification", xlabel="fraction of masked pixels removed", ylabel="relative error")
    sparsification.legend()
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return base64.b64encode(file.getvalue()).decode()


def _encode_base64_jpeg(image: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=88)
    return base64.b64encode(file.getvalue()).decode()
