"""For each network: how it is created, what it is trained on, its losses and its validation scores."""

from rigatino_training.train.objectives.base import Objective
from rigatino_training.train.objectives.denoiser import DenoiserObjective
from rigatino_training.train.objectives.detector import DetectorObjective
from rigatino_training.train.objectives.generator import GeneratorObjective
from rigatino_training.train.objectives.refiner import RefinerObjective

OBJECTIVES: dict[str, type[Objective]] = {
    "generator": GeneratorObjective,
    "refiner": RefinerObjective,
    "denoiser": DenoiserObjective,
    "detector": DetectorObjective,
}
