"""The defect detector's objective. A sample is the damaged crop, the clean crop and the defect mask."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator as Random
from torch import Tensor

from rigatino.geometry import Mask
from rigatino_training.data.crops import CropSampler
from rigatino_training.data.dataset import Sample
from rigatino_training.data.defects import add_defects, load_sprites
from rigatino_training.networks.detector import Detector, compute_detection_loss
from rigatino_training.train.config import TrainConfig
from rigatino_training.train.objectives.base import Losses, Objective, ValidationOutput


class DetectorObjective(Objective):
    def __init__(self, network: Detector, config: TrainConfig) -> None:
        super().__init__(network, config)
        self.sprites = load_sprites(config.sprites) if config.sprites else []

    def create_sampler(self, crops: CropSampler) -> Callable[[Random, int], Sample]:
        return partial(_create_sample, crops, self.sprites)

    def create_validation_sample(self, rng: Random, image: np.ndarray, mask: Mask) -> Sample:
        return add_defects(rng, image, self.sprites)

    def forward(self, damaged: Tensor, clean: Tensor, target: Tensor) -> tuple[Losses, None]:
        return {"detection": compute_detection_loss(self.network(damaged), target, damaged, clean)}, None

    def validate(self, network: Detector, damaged: Tensor, clean: Tensor, target: Tensor) -> ValidationOutput:
        probability = network(damaged).sigmoid()
        detected, axes = (probability > 0.5).float(), (1, 2, 3)
        scores = {
            "iou": ((detected * target).sum(axes) + 1) / (detected.maximum(target).sum(axes) + 1),
            "percent_marked_when_clean": 100 * (network(clean) > 0).float().mean(axes),
        }
        return ValidationOutput(scores, [damaged, probability.expand_as(clean), target.expand_as(clean)])


def _create_sample(crops: CropSampler, sprites: Sequence[np.ndarray], rng: Random, size: int) -> Sample:
    return add_defects(rng, crops.sample_crop(rng, size), sprites)
