"""The interface between the trainer and one kind of network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator as Random
from torch import Tensor, nn

from rigatino.errors import InvalidInputError
from rigatino.geometry import Mask
from rigatino_training import checkpoints
from rigatino_training.checkpoints import History
from rigatino_training.data.crops import CropSampler
from rigatino_training.data.dataset import InpaintingSampler, Sample
from rigatino_training.losses import pixel
from rigatino_training.networks.generator import GeneratorOutput
from rigatino_training.networks.registry import NETWORKS
from rigatino_training.train.config import TrainConfig

type Losses = dict[str, Tensor]

# Below this RMSE a sample is weighted down: the gradients of the log RMSE and of the Laplace loss grow as
# 1 / error, so a near-exact prediction of a blank page would dominate its batch.
NEAR_EXACT_RMSE = 0.025


class AppearanceSamples(NamedTuple):
    """The part of a batch that the appearance losses see."""

    prediction: Tensor
    target: Tensor
    mask: Tensor


class ValidationOutput(NamedTuple):
    scores: dict[str, Tensor]  # (B,) each
    panels: list[Tensor]  # (B, 3, H, W) each: the rows of samples.png


class Objective(nn.Module, ABC):
    def __init__(self, network: Any, config: TrainConfig) -> None:
        super().__init__()
        self.network, self.config, self.weights = network, config, config.losses

    @classmethod
    def create_network(cls, config: TrainConfig) -> tuple[Any, History]:
        """Returns the network that a new run starts from, and its training history."""
        entry = NETWORKS[config.network]
        if config.init:
            path = checkpoints.resolve_checkpoint(config.init, config.network)
            return checkpoints.load_network(path, entry.network_class)
        if config.preset not in entry.presets:
            presets = ", ".join(entry.presets)
            raise InvalidInputError(f"The {config.network} has no preset {config.preset!r}. Use {presets}.")
        return entry.network_class(entry.presets[config.preset]), []

    def create_sampler(self, crops: CropSampler) -> Callable[[Random, int], Sample]:
        return InpaintingSampler(crops, self.config.large_mask_fraction, self.config.document_fraction)

    def create_validation_sample(self, rng: Random, image: np.ndarray, mask: Mask) -> Sample:
        return image, mask

    def prepare_step(self, step: int) -> None:
        """Updates schedules outside `forward`, which may be compiled."""

    @abstractmethod
    def forward(self, *batch: Any) -> tuple[Losses, AppearanceSamples | None]:
        """Returns the weighted losses of a batch of `create_sampler`'s samples."""

    @abstractmethod
    def validate(self, network: Any, *batch: Any) -> ValidationOutput:
        """Scores `network`, the moving average of the trained one."""

    def compute_pixel_losses(self, prediction: Tensor, scale: Tensor, target: Tensor, mask: Tensor) -> Losses:
        """Returns the weighted losses of a prediction and its error scale, as (B,) each."""
        log_rmse = pixel.compute_log_rmse(prediction, target, mask)
        weight = compute_sample_weights(log_rmse)
        laplace_loss = pixel.compute_laplace_loss(prediction, scale, target, mask)
        return {
            "psnr": self.weights.psnr * weight * log_rmse,
            "uncertainty": self.weights.uncertainty * weight * laplace_loss,
        }

    def select_appearance_samples(self, prediction: Tensor, target: Tensor, mask: Tensor) -> AppearanceSamples:
        count = self.config.count_appearance_samples(len(target))
        return AppearanceSamples(prediction[:count], target[:count], mask[:count])


def compute_sample_weights(log_rmse: Tensor) -> Tensor:
    return (log_rmse.detach().exp() / NEAR_EXACT_RMSE).clamp(max=1)


def score_inpainting(initial: Tensor, output: GeneratorOutput, target: Tensor, mask: Tensor) -> ValidationOutput:
    """PSNR inside the mask. `initial` is the prediction that the network improves on."""
    detailed = output.fill + output.detail
    scores = {
        name: -10 * pixel.compute_masked_mean((image.clamp(0, 1) - target).square(), mask).clamp(min=1e-6).log10()
        for name, image in {"psnr": output.fill, "psnr_at_first": initial, "psnr_with_detail": detailed}.items()
    }
    error_scale = (4 * output.scale * mask).expand_as(target)
    return ValidationOutput(scores, [target * (1 - mask), output.fill, detailed, error_scale, target])
