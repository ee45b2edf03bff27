"""`rigatino calibrate`."""

import argparse
from pathlib import Path

from rigatino.errors import InvalidInputError
from rigatino.inpainter import Inpainter
from rigatino.pipeline.engine import Engine
from rigatino.runtimes import create_runtime
from rigatino.runtimes.repository import Repository
from rigatino.settings import Settings
from rigatino.storage import write_document
from rigatino_training.calibration.conformal import MIN_IMAGE_COUNT
from rigatino_training.calibration.fitting import fit_models
from rigatino_training.calibration.residuals import CachingRuntime
from rigatino_training.calibration.stacks import are_stacks, fit_band_factors
from rigatino_training.data.images import find_images


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, nargs="+", metavar="IMAGES", help="directories of undamaged images, not used in training")
    add("-o", "--out", type=Path, help="file to write, for RIGATINO_CALIBRATION (default: into --repository)")
    add("--repository", type=Path, help="model repository (default: the one that is served)")
    add("--models", "--model", nargs="+", metavar="NAME", help="refit only these models (default: all)")
    add("--tune", type=Path, nargs="+", help="other directories, on which to refit the component weights")
    add("--cases", type=int, default=3, choices=range(1, 25), metavar="N", help="masks per image (default: 3)")
    add("--workers", type=int, default=2, choices=range(1, 65), metavar="N", help="concurrent images (default: 2)")
    parser.set_defaults(error=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.out or arguments.repository):
        arguments.error("pass -o FILE, or --repository DIRECTORY to write into")
    paths, tuning_paths = find_images(arguments.images), find_images(arguments.tune or [])
    if len(paths) < MIN_IMAGE_COUNT:
        raise InvalidInputError(f"Calibration needs at least {MIN_IMAGE_COUNT} images, and there are {len(paths)}.")
    if overlap := {path.resolve() for path in paths} & {path.resolve() for path in tuning_paths}:
        raise InvalidInputError(f"{min(overlap)} is both a calibration image and a --tune image. Use separate sets.")
    has_stacks = are_stacks(paths)
    if has_stacks and (arguments.models or tuning_paths):
        raise InvalidInputError("Stacks calibrate only the band factors, so omit --models and --tune.")
    # A partial refit starts from the output file, and keeps its other entries.
    is_partial = has_stacks or arguments.models
    engine = _create_engine(arguments.repository, arguments.out if is_partial else None)
    if has_stacks:
        factors = fit_band_factors(engine, paths, arguments.cases)
        calibration, subject = engine.calibration.model_copy(update={"band_factors": factors}), f"{len(factors)} bands"
    else:
        model_names = arguments.models or [spec.name for spec in engine.models.list_specs()]
        entries = fit_models(engine, model_names, paths, tuning_paths, arguments.cases, arguments.workers)
        calibration = engine.calibration.model_copy(update={"models": engine.calibration.models | entries})
        subject = ", ".join(entries)
    output_path = arguments.out or engine.models.repository.calibration_path
    write_document(output_path, calibration)
    print(f"Fitted {subject} on {len(paths)} images: {output_path}")


def _create_engine(repository_directory: Path | None, calibration_path: Path | None) -> Engine:
    """Uses the repository's calibration unless `calibration_path` exists."""
    settings = Settings.load()
    repository = Repository.open(repository_directory or settings.model_repository)
    existing_path = calibration_path if calibration_path and calibration_path.exists() else None
    settings = settings.model_copy(update={"model_repository": repository.directory, "calibration": existing_path})
    return Inpainter(settings, runtime=CachingRuntime(create_runtime(repository, settings))).engine
