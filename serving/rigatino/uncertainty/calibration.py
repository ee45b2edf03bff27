"""Maps uncertainty components to the half-width of a 90% prediction interval, for each model and mode."""

import logging
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator, model_validator

from rigatino.errors import SetupError
from rigatino.runtimes.repository import BUNDLED_REPOSITORY, Repository
from rigatino.schemas.options import Mode, Proposal
from rigatino.storage import read_document

logger = logging.getLogger("rigatino")

COVERAGE = 0.9
# Each stratum has its own factor: thin masks, wide masks, and masks inpainted at a reduced scale.
STRATUM_COUNT = 3


class UncertaintyComponent(IntEnum):
    """The values are indices into the stored `weights`, and must not change."""

    PREDICTED_ERROR = 0  # the network's estimate of its absolute error
    EPISTEMIC_STD = 1  # standard deviation across MC-dropout passes and diffusion samples
    HIGH_FREQUENCY_DETAIL = 2  # detail that downsampling removed from the network's input
    TEXTURE_RESIDUAL = 3  # distance of the textured pixel from the minimum-error prediction


class VersionedModel(Protocol):
    """The part of a `ModelSpec` that identifies its calibration."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...


class Interval(BaseModel):
    """half-width = factor of the pixel's stratum × √(Σ weight × component²)."""

    weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    smooth_factors: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # at texture=0
    textured_factors: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # at texture=1

    def compute_half_widths(
        self, components: Mapping[UncertaintyComponent, np.ndarray], strata: np.ndarray | int, texture: float
    ) -> np.ndarray:
        """Returns half-widths in the shape and unit of the `components`. An omitted component counts as zero."""
        factors = np.multiply(self.smooth_factors, 1 - texture) + np.multiply(self.textured_factors, texture)
        variance = sum(self.weights[name] * np.square(values, dtype=np.float32) for name, values in components.items())
        return np.sqrt(variance) * factors.astype(np.float32)[strata]

    def rescale(self, source: Interval, target: Interval) -> Interval:
        """Multiplies each value by the ratio of the same value in `target` to that in `source`."""
        ratios = {name: np.divide(values, getattr(source, name)) for name, values in target}
        return Interval.model_validate({name: np.multiply(values, ratios[name]).tolist() for name, values in self})


class ModelCalibration(BaseModel):
    version: str
    image_count: NonNegativeInt  # 0 if it was never fitted
    intervals: dict[Mode, Interval]
    migrated: bool = False  # derived from the fit for another version, so it has no conformal guarantee

    @field_validator("intervals")
    @classmethod
    def _require_every_mode(cls, intervals: dict[Mode, Interval]) -> dict[Mode, Interval]:
        if len(intervals) < len(get_args(Mode)):
            raise ValueError(f"intervals must have the modes {get_args(Mode)}")
        return intervals

    @classmethod
    def create_unfitted(cls, version: str) -> ModelCalibration:
        """Returns the intervals that hold if errors are Laplace-distributed with exactly the predicted scale."""
        factor = float(-np.log(1 - COVERAGE))
        interval = Interval(weights=(1, 1, 0.6, 0.5), smooth_factors=(factor,) * 3, textured_factors=(factor,) * 3)
        return cls(version=version, image_count=0, intervals=dict.fromkeys(get_args(Mode), interval))

    def migrate(self, source: ModelCalibration, target: ModelCalibration) -> ModelCalibration:
        """Returns the entry for `target.version` that has the same ratios to `target` as this one has to `source`."""
        intervals = {
            mode: interval.rescale(source.intervals[mode], target.intervals[mode])
            for mode, interval in self.intervals.items()
        }
        return self.model_copy(update={"version": target.version, "intervals": intervals, "migrated": True})


class _CalibrationFormat1(BaseModel):
    model_version: str
    pictures: int
    intervals: dict[Proposal, dict[Mode, Interval]]


class Calibration(BaseModel):
    """The content of `calibration-VERSION.json`."""

    format_version: Literal[2] = 2
    model_version: str  # of the repository
    models: dict[str, ModelCalibration]
    band_factors: tuple[PositiveFloat, ...] = ()  # multipliers for the bands of multispectral images

    @model_validator(mode="before")
    @classmethod
    def _upgrade_format_1(cls, document: Any) -> Any:
        if not isinstance(document, dict) or document.get("format_version", 1) != 1 or "models" in document:
            return document
        stored = _CalibrationFormat1.model_validate(document)
        names = {"feedback": "small", "diffusion": "diffusion"}
        models = {
            names[proposal]: {"version": stored.model_version, "image_count": stored.pictures, "intervals": intervals}
            for proposal, intervals in stored.intervals.items()
        }
        return {"model_version": stored.model_version, "models": models}

    @classmethod
    def create_unfitted(cls, model_version: str) -> Calibration:
        return cls(model_version=model_version, models={})

    def find_entry(self, name: str, version: str) -> ModelCalibration | None:
        entry = self.models.get(name)
        return entry if entry and entry.version == version else None

    def get_entry(self, model: VersionedModel) -> ModelCalibration:
        """Returns an unfitted entry if there is none for this version of the model."""
        return self.find_entry(model.name, model.version) or ModelCalibration.create_unfitted(model.version)

    def is_calibrated(self, model: VersionedModel) -> bool:
        return self.get_entry(model).image_count > 0


def load_calibration(repository: Repository, path: Path | None = None) -> Calibration:
    """Reads the repository's calibration, and overrides it with the user's file at `path`.

    An entry for an earlier release's model is migrated. A model that the file lacks gets the repository's entry,
    scaled as the file scales the small generator's.
    """
    if path is None:
        return _read_calibration(repository.calibration_path)
    custom = _read_calibration(path)
    defaults = [_read_calibration(repository.calibration_path)] if repository.calibration_path.exists() else []
    bundled = [_read_calibration(file) for file in sorted(BUNDLED_REPOSITORY.glob("calibration-*.json"))]
    entries = {}
    for name, model in repository.manifest.generators.items():
        entry = custom.models.get(name)
        if entry is None:
            entry = _search_entry(defaults, name, model.version)
            small = custom.models.get("small")
            if entry and small and (source := _search_entry(bundled, "small", small.version)) and entry.image_count:
                entry = small.migrate(source, entry)
        elif entry.version != model.version:
            source, target = (_search_entry(bundled, name, item.version) for item in (entry, model))
            mismatch = f"{path} was fitted for version {entry.version} of model '{name}', not {model.version}."
            if source is None or target is None:
                raise SetupError(f"{mismatch} Run `rigatino calibrate` again.")
            logger.warning("%s Its factors were migrated; run `rigatino calibrate` to fit them exactly.", mismatch)
            entry = entry.migrate(source, target)
        if entry:
            entries[name] = entry
    return custom.model_copy(update={"model_version": repository.version, "models": entries})


def _search_entry(calibrations: list[Calibration], name: str, version: str) -> ModelCalibration | None:
    return next(filter(None, (calibration.find_entry(name, version) for calibration in calibrations)), None)


def _read_calibration(path: Path) -> Calibration:
    return read_document(path, Calibration, "`rigatino calibrate`")
