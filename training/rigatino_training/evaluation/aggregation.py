"""Aggregates the scores of cases. The keys here are those of evaluation.json."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rigatino_training.evaluation import metrics
from rigatino_training.evaluation.scoring import PRIMARY_METHOD, CaseScore, IntervalSamples


def summarize_scores(scores: Sequence[CaseScore], centuries: Mapping[str, str]) -> dict[str, Any]:
    """Averages metrics over images. UCE pools an equal number of pixels from each image."""
    by_set = {}
    for set_name, group in _group_scores(scores, lambda score: score.set_name).items():
        by_set[set_name] = _average_metrics(group)
        for method in group[0].intervals:
            half_widths, coverage, _ = _pool_samples(group, method)
            by_set[set_name][method]["uce"] = metrics.compute_calibration_error(half_widths, coverage)
    by_masked_fraction = _group_scores(scores, _format_masked_decile)
    dated_scores = [score for score in scores if Path(score.name).stem in centuries]
    by_century = _group_scores(dated_scores, lambda score: centuries[Path(score.name).stem])
    half_widths, coverage, damage_sizes = _pool_samples(scores, PRIMARY_METHOD)
    curves = [score.intervals[PRIMARY_METHOD].sparsification_curves for score in scores]
    return {
        "by_set": by_set,
        "by_hole_share": {name: _average_metrics(group) for name, group in by_masked_fraction.items()},
        "scs_by_period": {name: _average_metrics(group)[PRIMARY_METHOD]["scs"] for name, group in by_century.items()},
        "uce": metrics.compute_calibration_error(half_widths, coverage),
        "uce_by_damage_size": {
            label: metrics.compute_calibration_error(half_widths[selected], coverage[selected])
            for index, label in enumerate(metrics.DAMAGE_SIZE_LABELS)
            if (selected := damage_sizes == index).any()
        },
        "reliability": metrics.compute_reliability(half_widths, coverage),
        "sparsification": np.mean(curves, 0).tolist(),
        "cases": [
            {"set": score.set_name, "name": score.name, "hole_share": score.masked_fraction, **score.metrics}
            for score in scores
        ],
    }


def _format_masked_decile(score: CaseScore) -> str:
    percent = int(score.masked_fraction * 10) * 10
    return f"{percent:02}–{percent + 10}%"


def _group_scores(scores: Iterable[CaseScore], key: Callable[[CaseScore], str]) -> dict[str, list[CaseScore]]:
    groups = defaultdict(list)
    for score in scores:
        groups[key(score)].append(score)
    return dict(sorted(groups.items()))


def _average_metrics(scores: Sequence[CaseScore]) -> dict[str, dict[str, float]]:
    return {
        method: {name: float(np.mean([score.metrics[method][name] for score in scores])) for name in names}
        for method, names in scores[0].metrics.items()
    }


def _pool_samples(scores: Sequence[CaseScore], method: str) -> IntervalSamples:
    columns = zip(*(score.intervals[method].samples for score in scores), strict=True)
    return IntervalSamples(*map(np.concatenate, columns))
