"""The Bayesian patch refiner (Gia, Eq. 2, 4 and 5): a U-Net with MC dropout and a latent per 8×8 patch.

The U-Net's trunk runs once. Only the head on its bottleneck runs once per pass, and all its randomness
is passed as arguments, so an exported graph is still stochastic and a tile's output is independent of its batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rigatino.models.signatures import DROPOUT_UNITS, LATENT_SIZE, PATCH_SIZE
from rigatino_training.networks.adaptive_filter import CELL_SIZE, FILTER_COUNT, AdaptiveFilter, compute_log_power
from rigatino_training.networks.conditioning import FEATURE_COUNT, extract_features
from rigatino_training.networks.generator import MIN_SCALE
from rigatino_training.networks.layers import (
    Merge,
    Residual,
    apply_activation,
    create_conv,
    create_strided_conv,
    shuffle_to_pixels,
    upsample,
)


@dataclass(frozen=True)
class RefinerConfig:
    widths: tuple[int, int, int] = (32, 48, 64)  # at 1/2, 1/4 and 1/8 of the tile
    dropout: float = 0.2
    # If not 0, the U-Net controls an adaptive filter instead of predicting pixels, and has no layer at 1/2.
    filter_steps: int = 0


PRESETS = {
    "shipped": RefinerConfig(widths=(0, 32, 32), filter_steps=4),
    "pixels": RefinerConfig(),
    "tiny": RefinerConfig(widths=(0, 8, 8), filter_steps=2),
}


class TrunkOutput(NamedTuple):
    fill: Tensor  # (B, 3, H, W), before the passes' corrections
    scale: Tensor  # (B, 1, H, W), expected absolute error; also the unit of the corrections
    patches: Tensor  # (B, DROPOUT_UNITS / 2, H/8, W/8)


class RefinerOutput(NamedTuple):
    fill: Tensor  # mean over the passes
    scale: Tensor  # aleatoric: expected absolute error
    epistemic_std: Tensor  # standard deviation over the passes


class Refiner(nn.Module):
    def __init__(self, config: RefinerConfig) -> None:
        super().__init__()
        self.config = config
        half, quarter, eighth = config.widths
        units = DROPOUT_UNITS // 2
        if config.filter_steps:
            self.filter = AdaptiveFilter(config.filter_steps)
            self.stem = create_conv(FILTER_COUNT + 3, quarter, 1)
            self.at_quarter = Residual(quarter)
            self.to_eighth = create_strided_conv(quarter, eighth)
            self.bottleneck = nn.Sequential(Residual(eighth, 2))
            self.from_eighth = create_conv(eighth, quarter, 1, gain=0.5)
            self.to_precision = create_conv(quarter, FILTER_COUNT, 1, gain=0.3)
            self.scale_head = create_conv(quarter, 1, 1, gain=0.02)
        else:
            self.stem = create_strided_conv(FEATURE_COUNT + 1, half, 4)
            self.to_quarter = create_strided_conv(half, quarter)
            self.to_eighth = create_strided_conv(quarter, eighth)
            self.bottleneck = nn.Sequential(Residual(eighth, 2), Residual(eighth, 4))
            self.up_to_quarter = Merge(eighth, quarter)
            self.up_to_half = Merge(quarter, half)
            self.fill_head = create_conv(half, 4 * 4, gain=0.02)
        self.to_patches = create_conv(eighth, units, 1)
        self.from_patches = nn.Linear(units, units)
        self.from_latent = nn.Linear(LATENT_SIZE, units, bias=False)
        self.pass_head = nn.Linear(units, 3 * 2 * 2)
        nn.init.normal_(self.pass_head.weight, std=0.02)
        nn.init.zeros_(self.pass_head.bias)
        self.posterior_head = nn.Sequential(
            create_conv(units + 3 * 2 * 2, units, 1), nn.ReLU(), create_conv(units, 2 * LATENT_SIZE, 1, gain=0.3)
        )

    def run_trunk(self, proposal: Tensor, scale: Tensor, mask: Tensor) -> TrunkOutput:
        predict = self._predict_with_filter if self.config.filter_steps else self._predict_pixels
        correction, log_factor, eighth = predict(proposal, scale, mask)
        new_scale = (scale * log_factor.clamp(max=3.0).exp()).clamp(min=MIN_SCALE)
        return TrunkOutput(proposal + correction, new_scale, apply_activation(self.to_patches(eighth)))

    def _predict_with_filter(self, proposal: Tensor, scale: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the correction to `proposal`, the log of the factor on `scale`, and the bottleneck's features."""
        luminance = proposal.mean(1, keepdim=True)
        responses = self.filter.compute_responses(luminance)
        log_power, masked_fraction = compute_log_power(responses), F.avg_pool2d(mask, CELL_SIZE)
        level = log_power.mean(1, keepdim=True)
        log_scale = ((F.avg_pool2d(mask * scale, CELL_SIZE) + MIN_SCALE) / (masked_fraction + 0.1)).log()
        # The constants bring each feature to about zero mean and unit range.
        features = [log_power - level, 3 * masked_fraction - 1, 0.3 * level + 2.5, 0.5 * log_scale - 0.25 * level]
        quarter = apply_activation(self.stem(torch.cat(features, 1).to(self.stem.weight.dtype)))
        eighth = self.bottleneck(apply_activation(self.to_eighth(quarter)))
        quarter = self.at_quarter(quarter + F.interpolate(self.from_eighth(eighth), scale_factor=2.0))
        correction = self.filter(luminance, responses, self.to_precision(quarter), mask) - luminance
        return correction, upsample(self.scale_head(quarter).float(), float(CELL_SIZE)), eighth

    def _predict_pixels(self, proposal: Tensor, scale: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, contrast = extract_features(proposal, mask)
        features = torch.cat([features, 3 * mask * scale / contrast], 1)
        half = self.stem(features.to(self.stem.weight.dtype))
        quarter = apply_activation(self.to_quarter(apply_activation(half)))
        eighth = self.bottleneck(self.to_eighth(quarter))
        output = shuffle_to_pixels(self.fill_head(self.up_to_half(self.up_to_quarter(eighth, quarter), half)))
        return mask * scale * output[:, :3], output[:, 3:], eighth

    def run_passes(self, patches: Tensor, dropout: Tensor, latent: Tensor) -> Tensor:
        """Each pass's correction as (B, S, 12, patches): a 2×2 block of colors per patch.

        `dropout` is (B, S, DROPOUT_UNITS), uniform in [0, 1); `latent` is (B, S, LATENT_SIZE, H/8, W/8).
        """
        rate = self.config.dropout
        keep = ((dropout >= rate).to(self.pass_head.weight.dtype) / (1 - rate))[:, :, None]
        first, second = keep.chunk(2, -1)
        # Dropping a unit's outgoing weights is the same as dropping the unit, and writes far less memory.
        hidden = (self.from_patches.weight * first) @ patches.flatten(2)[:, None]
        hidden = hidden + self.from_latent.weight @ latent.flatten(3).to(keep.dtype)
        hidden = apply_activation(hidden + self.from_patches.bias[:, None])
        return ((self.pass_head.weight * second) @ hidden + self.pass_head.bias[:, None]).float()

    def infer_posterior(self, trunk: TrunkOutput, target: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log variance of q(z | target). The prior is the standard normal. Training only."""
        residual = F.avg_pool2d((mask * (target - trunk.fill) / trunk.scale).detach(), PATCH_SIZE // 2)
        features = torch.cat([trunk.patches.float(), F.pixel_unshuffle(residual, 2)], 1)
        mean, log_variance = self.posterior_head(features).float().chunk(2, 1)
        return mean, log_variance.clamp(-8.0, 4.0)

    def upsample_blocks(self, blocks: Tensor, mask: Tensor) -> Tensor:
        """(B, 4C, patches) → (B, C, H, W)."""
        grid = blocks.reshape(-1, blocks.shape[1], mask.shape[2] // PATCH_SIZE, mask.shape[3] // PATCH_SIZE)
        return upsample(F.pixel_shuffle(grid, 2), PATCH_SIZE / 2)

    def summarize_passes(self, trunk: TrunkOutput, corrections: Tensor, mask: Tensor) -> RefinerOutput:
        """Eq. 4 and 5, taken at the passes' own resolution and then upsampled."""
        passes = corrections.flatten(2)
        # A product, because ONNX Runtime reduces a middle axis slowly.
        weights = torch.ones_like(passes[:, None, :, 0]) / passes.shape[1]
        mean = weights @ passes
        variance = (weights @ (passes - mean).square()).reshape(-1, 3, 4, corrections.shape[3]).mean(1)
        mean = mean.reshape(-1, 3 * 4, corrections.shape[3])
        moments = self.upsample_blocks(torch.cat([mean, variance.add(1e-12).sqrt()], 1), mask)
        moments = moments * (mask * trunk.scale.detach())
        return RefinerOutput(trunk.fill + moments[:, :3], trunk.scale, moments[:, 3:])

    def forward(self, proposal: Tensor, scale: Tensor, mask: Tensor, dropout: Tensor, latent: Tensor) -> RefinerOutput:
        trunk = self.run_trunk(proposal, scale, mask)
        return self.summarize_passes(trunk, self.run_passes(trunk.patches, dropout, latent), mask)
