"""`rigatino evaluate`."""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rigatino.arguments import add_model_flags, get_model_arguments
from rigatino.errors import InvalidInputError
from rigatino.inpainter import Inpainter
from rigatino.schemas.options import Options
from rigatino.storage import write_atomically
from rigatino_training.calibration.stacks import are_stacks
from rigatino_training.data.images import find_images
from rigatino_training.data.synthetic_masks import MASK_GENERATORS
from rigatino_training.evaluation.aggregation import summarize_scores
from rigatino_training.evaluation.baselines import BASELINES, create_output_reader
from rigatino_training.evaluation.cases import load_cases, read_centuries
from rigatino_training.evaluation.lpips import Lpips
from rigatino_training.evaluation.ratings import compute_alignment
from rigatino_training.evaluation.report import render_report
from rigatino_training.evaluation.scoring import PRIMARY_METHOD, CaseScore, Scorer
from rigatino_training.evaluation.stacks import evaluate_stacks, render_stack_report

_INFERENCE_OPTIONS = {
    "bands",
    "model",
    "mode",
    "proposal",
    "iterations",
    "steps",
    "samples",
    "rounds",
    "threshold",
    "texture",
    "seed",
}
# The images are ground truth, so masks are used as given unless a flag says otherwise.
_MASK_DEFAULTS = {"invert_mask": False, "grow_mask": 0}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, nargs="?", metavar="IMAGES", help="directory of ground-truth images")
    add("-o", "--out", type=Path, required=True, help="directory for evaluation.json and evaluation.html")
    add("--masks", type=Path, nargs="+", default=[], help="directories of masks; each is a set")
    add("--damage", nargs="+", choices=MASK_GENERATORS, help="synthetic sets (default without --masks: all)")
    add("--models", nargs="+", default=[], metavar="NAME", help="further generators to score on the same cases")
    add("--baselines", nargs="*", choices=BASELINES, default=["telea"], help="(default: telea)")
    add("--compare", type=Path, nargs="+", default=[], help="directories of other tools' outputs")
    add("--dates", type=Path, help="CSV with the columns id and date, for SCS by century")
    add("--ratings", type=Path, nargs="+", help="files exported by the review page")
    add("--no-lpips", action="store_true", help="skip LPIPS, which downloads VGG-16")
    add("--workers", type=int, default=2, choices=range(1, 65), metavar="N", help="concurrent cases (default: 2)")
    add_model_flags(parser, Options, exclude=Options.model_fields.keys() - _INFERENCE_OPTIONS - _MASK_DEFAULTS.keys())


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.images or arguments.ratings):
        raise InvalidInputError("Pass a directory of images, --ratings, or both.")
    summary: dict[str, Any] = {"format_version": 1}
    if arguments.ratings:
        summary["expert_confidence_alignment"] = alignment = compute_alignment(arguments.ratings)
        print("Expert confidence alignment:", _format_metrics(alignment))
    if arguments.images:
        summary |= _evaluate_images(arguments)
    write_atomically(arguments.out / "evaluation.json", json.dumps(summary, indent=1).encode())


def _evaluate_images(arguments: argparse.Namespace) -> dict[str, Any]:
    """Prints the metrics, writes evaluation.html and returns the summary."""
    option_values = get_model_arguments(arguments, Options)
    options = Options.parse(_MASK_DEFAULTS | option_values)
    damage_names = arguments.damage or ([] if arguments.masks else list(MASK_GENERATORS))
    inpainter = Inpainter()
    summary: dict[str, Any] = {"model_version": inpainter.registry.get_version(options), "options": option_values}
    if are_stacks(find_images([arguments.images])):
        by_set = evaluate_stacks(inpainter.engine, arguments.images, arguments.masks, damage_names, options)
        summary["stacks_by_set"], report = by_set, render_stack_report(by_set)
        for set_name, values in by_set.items():
            print(f"{set_name:16}", _format_metrics(values | {"by_band": None}))
    else:
        centuries = read_centuries(arguments.dates) if arguments.dates else {}
        scores = _score_images(arguments, inpainter, options, damage_names)
        summary |= summarize_scores(scores, centuries)
        report = render_report(summary, scores)
        for set_name, methods in summary["by_set"].items():
            for method, values in methods.items():
                print(f"{set_name:16} {method:18}", _format_metrics(values))
    write_atomically(arguments.out / "evaluation.html", report.encode(errors="replace"))
    print(f"Report: {arguments.out / 'evaluation.html'}")
    return summary


def _score_images(
    arguments: argparse.Namespace, inpainter: Inpainter, options: Options, damage_names: list[str]
) -> list[CaseScore]:
    cases = load_cases(arguments.images, arguments.masks, damage_names, options)
    baselines = {name: BASELINES[name] for name in arguments.baselines}
    baselines |= {f"{directory.resolve().name}/": create_output_reader(directory) for directory in arguments.compare}
    options_by_method = {PRIMARY_METHOD: options} | {
        f"{PRIMARY_METHOD}:{name}": options.model_copy(update={"model": name}) for name in arguments.models
    }
    scorer = Scorer(inpainter, options_by_method, baselines, None if arguments.no_lpips else Lpips())
    with ThreadPoolExecutor(arguments.workers) as executor:
        results = executor.map(scorer.score_case, cases, buffersize=2 * arguments.workers)
        scores = list(tqdm(results, unit="case", mininterval=5))
    if not scores:
        raise InvalidInputError("Every mask is empty, so there is nothing to evaluate.")
    return scores


def _format_metrics(values: dict[str, Any]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in values.items() if value is not None)
