"""The denoiser's objective: the error of the predicted clean image, at a random noise level for each sample."""

import torch
from torch import Tensor

from rigatino.models.repaint import SIGMA_PURE_NOISE
from rigatino_training import checkpoints
from rigatino_training.checkpoints import History
from rigatino_training.networks.denoiser import Denoiser
from rigatino_training.networks.generator import Generator, GeneratorOutput
from rigatino_training.train.config import TrainConfig
from rigatino_training.train.objectives.base import (
    AppearanceSamples,
    Losses,
    Objective,
    ValidationOutput,
    score_inpainting,
)

SIGMA_RANGE = (0.04, 2.0)  # slightly wider than the sampler's
PURE_NOISE_FRACTION = 0.25
VALIDATION_SIGMA = 0.3


class DenoiserObjective(Objective):
    @classmethod
    def create_network(cls, config: TrainConfig) -> tuple[Denoiser, History]:
        if config.init:
            return super().create_network(config)
        path = checkpoints.resolve_checkpoint(config.generator, "generator")
        generator, history = checkpoints.load_network(path, Generator)
        backbone = generator.copy_with_stages(1)
        denoiser = Denoiser(backbone.config)
        denoiser.backbone.load_state_dict(backbone.state_dict())
        return denoiser, history

    def forward(self, target: Tensor, mask: Tensor) -> tuple[Losses, AppearanceSamples]:
        sigma_min, sigma_max = SIGMA_RANGE
        level, choice = torch.rand(2, len(target), 1, device=target.device)
        sigma = torch.where(
            choice < PURE_NOISE_FRACTION, SIGMA_PURE_NOISE, sigma_min * (sigma_max / sigma_min) ** level
        )
        fill, scale = self.network(target, mask, target + sigma[..., None, None] * torch.randn_like(target), sigma)
        losses = {name: values.mean() for name, values in self.compute_pixel_losses(fill, scale, target, mask).items()}
        return losses, self.select_appearance_samples(fill, target, mask)

    def validate(self, network: Denoiser, target: Tensor, mask: Tensor) -> ValidationOutput:
        noise = torch.randn(target.shape, generator=torch.Generator().manual_seed(0)).to(target)
        (initial, _), (fill, scale) = (
            network(target, mask, target + sigma * noise, target.new_full((len(target), 1), sigma))
            for sigma in (SIGMA_PURE_NOISE, VALIDATION_SIGMA)
        )
        return score_inpainting(initial, GeneratorOutput(fill, scale, torch.zeros_like(fill)), target, mask)
