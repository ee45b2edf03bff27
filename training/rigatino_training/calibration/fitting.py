"""Fits the calibration entries of a repository's models."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from rigatino.pipeline.engine import Engine
from rigatino.schemas.options import Mode
from rigatino.uncertainty.calibration import Interval, ModelCalibration
from rigatino_training.calibration.conformal import fit_factors, fit_weights
from rigatino_training.calibration.residuals import Configuration, Residuals, collect_residuals


def fit_models(
    engine: Engine,
    model_names: Sequence[str],
    paths: Sequence[Path],
    tuning_paths: Sequence[Path],
    case_count: int,
    worker_count: int,
) -> dict[str, ModelCalibration]:
    """Returns an entry for each model. Without `tuning_paths`, the component weights stay as `engine` has them."""
    specs = [engine.models.get_model(name).spec for name in model_names]
    # The tuned components come from stages that diffusion shares with the small generator, which is faster.
    tuning_names = {name: "small" if name == "diffusion" else name for name in model_names}
    tuning = collect_residuals(engine, tuning_paths, sorted(set(tuning_names.values())), case_count, worker_count)
    residuals = collect_residuals(engine, paths, model_names, case_count, worker_count)
    entries = {}
    for spec in specs:
        intervals = {}
        for mode in get_args(Mode):
            weights = engine.calibration.get_entry(spec).intervals[mode].weights
            if tuning:
                configurations = [Configuration(tuning_names[spec.name], mode, texture) for texture in (0, 1)]
                weights = fit_weights([Residuals.concatenate(tuning[key]) for key in configurations])
            smooth, textured = (
                fit_factors(residuals[Configuration(spec.name, mode, texture)], weights) for texture in (0, 1)
            )
            intervals[mode] = Interval(weights=weights, smooth_factors=smooth, textured_factors=textured)  # type: ignore[arg-type]
        image_count = len(residuals[Configuration(spec.name, "fast", 0)])
        entries[spec.name] = ModelCalibration(version=spec.version, image_count=image_count, intervals=intervals)
    return entries
