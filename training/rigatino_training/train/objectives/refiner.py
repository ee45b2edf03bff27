"""The refiner's objective: Gia's β-ELBO (Eq. 2), plus the error of the mean that is served (Eq. 4)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from numpy.random import Generator as Random
from torch import Tensor

from rigatino.models.signatures import DROPOUT_UNITS, LATENT_SIZE, PATCH_SIZE
from rigatino_training import checkpoints
from rigatino_training.data.crops import CropSampler
from rigatino_training.data.dataset import Sample
from rigatino_training.data.synthetic_masks import draw_cracks, draw_flaking
from rigatino_training.losses import pixel, variational
from rigatino_training.networks.generator import Generator, GeneratorOutput
from rigatino_training.networks.refiner import Refiner
from rigatino_training.train.config import TrainConfig
from rigatino_training.train.objectives.base import (
    AppearanceSamples,
    Losses,
    Objective,
    ValidationOutput,
    compute_sample_weights,
    score_inpainting,
)

TRAINING_PASSES = 4
VALIDATION_PASSES = 20
ELBO_WEIGHT = 0.2
# Errors within a patch are correlated, so its pixels count as this many observations in the ELBO.
OBSERVATIONS_PER_PATCH = 4
# The refiner changes only the pixels near a mask's boundary, so this fraction of the samples has thin masks.
THIN_MASK_FRACTION = 0.5


@dataclass(frozen=True)
class _ThinMaskSampler:
    crops: CropSampler
    create_other_sample: Callable[[Random, int], Sample]

    def __call__(self, rng: Random, size: int) -> Sample:
        if rng.random() >= THIN_MASK_FRACTION:
            return self.create_other_sample(rng, size)
        draw_mask = draw_cracks if rng.random() < 0.7 else draw_flaking
        return self.crops.sample_crop(rng, size), draw_mask(rng, (size, size))


class RefinerObjective(Objective):
    beta: Tensor

    def __init__(self, network: Refiner, config: TrainConfig) -> None:
        super().__init__(network, config)
        generator, _ = checkpoints.load_network(
            checkpoints.resolve_checkpoint(config.generator, "generator"), Generator
        )
        self.generator = generator.requires_grad_(False)
        self.register_buffer("beta", torch.zeros(()))

    def create_sampler(self, crops: CropSampler) -> Callable[[Random, int], Sample]:
        return _ThinMaskSampler(crops, super().create_sampler(crops))

    def prepare_step(self, step: int) -> None:
        self.beta.fill_(self.weights.beta * variational.compute_cyclic_beta(step, self.weights.beta_period))

    def forward(self, target: Tensor, mask: Tensor) -> tuple[Losses, AppearanceSamples]:
        with torch.no_grad():
            fill, scale, _ = self.generator(target, mask)
        # The adaptive filter needs float32, and the rest of the refiner costs little beside the generator.
        with torch.autocast(target.device.type, enabled=False):
            self._refine_some_proposals(fill, scale, mask)
            return self._compute_losses(fill, scale, target, mask)

    def _compute_losses(
        self, proposal: Tensor, scale: Tensor, target: Tensor, mask: Tensor
    ) -> tuple[Losses, AppearanceSamples]:
        network = self.network
        trunk = network.run_trunk(proposal, scale, mask)
        dropout, latent = sample_noise(mask, TRAINING_PASSES)
        served = network.summarize_passes(trunk, network.run_passes(trunk.patches, dropout, latent), mask)
        losses = self.compute_pixel_losses(served.fill, served.scale, target, mask)

        mean, log_variance = network.infer_posterior(trunk, target, mask)
        posterior_latent = mean[:, None] + (0.5 * log_variance).exp()[:, None] * latent[:, :1]
        corrections = network.run_passes(trunk.patches, dropout[:, :1], posterior_latent)
        sample = network.summarize_passes(trunk, corrections, mask).fill
        reconstruction = pixel.compute_laplace_loss(sample, trunk.scale.detach(), target, mask)
        divergence = variational.compute_kl_divergence(mean, log_variance)
        divergence = pixel.compute_masked_mean(divergence, F.avg_pool2d(mask, PATCH_SIZE))
        weight = ELBO_WEIGHT * compute_sample_weights(pixel.compute_log_rmse(served.fill, target, mask))
        losses["elbo"] = weight * (reconstruction + self.beta * divergence / OBSERVATIONS_PER_PATCH)
        means = {name: values.mean() for name, values in losses.items()}
        return means, self.select_appearance_samples(served.fill, target, mask)

    @torch.no_grad()
    def _refine_some_proposals(self, fill: Tensor, scale: Tensor, mask: Tensor) -> None:
        """Refines part of the batch once or twice in place, as in the later rounds of Algorithm 1."""
        for divisor in (8, 24):
            rows = slice(len(mask) // divisor)
            if not rows.stop:
                break
            noise = sample_noise(mask[rows], TRAINING_PASSES)
            fill[rows], scale[rows], _ = self.network(fill[rows], scale[rows], mask[rows], *noise)

    def validate(self, network: Refiner, target: Tensor, mask: Tensor) -> ValidationOutput:
        initial, scale, detail = self.generator(target, mask)
        fill, scale, _ = network(initial, scale, mask, *sample_noise(mask, VALIDATION_PASSES))
        return score_inpainting(initial, GeneratorOutput(fill, scale, detail), target, mask)


def sample_noise(mask: Tensor, pass_count: int) -> tuple[Tensor, Tensor]:
    """Dropout and latent noise for an even `pass_count`. The latents are antithetic pairs, as in serving."""
    batch_size, _, height, width = mask.shape
    shape = (batch_size, pass_count // 2, LATENT_SIZE, height // PATCH_SIZE, width // PATCH_SIZE)
    latent = torch.randn(shape, device=mask.device)
    return torch.rand(batch_size, pass_count, DROPOUT_UNITS, device=mask.device), torch.cat([latent, -latent], 1)
