"""Discriminators of the adversarial losses. Training only."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from rigatino_training.networks.backbones import DINO_LAYERS, DINO_WIDTH
from rigatino_training.networks.layers import create_conv, create_strided_conv


class Critic(nn.Module):
    """The patch critic of the WGAN-GP loss."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128)) -> None:
        super().__init__()
        # No normalization layers: the gradient penalty is per sample.
        stages = [nn.Sequential(create_strided_conv(a, b, 4), nn.LeakyReLU(0.2)) for a, b in pairwise((4, *widths))]
        self.layers = nn.Sequential(*stages, create_conv(widths[-1], 1))

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        """Returns (B,) scores; higher is more realistic."""
        return self.layers(torch.cat([2 * image - 1, mask], 1)).float().mean((1, 2, 3))


def _create_block(in_channels: int, out_channels: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(in_channels, out_channels, size, stride, (size - 1) // 2)
    return nn.Sequential(spectral_norm(layer), nn.LeakyReLU(0.2))


class PixelDiscriminator(nn.Module):
    """Returns patch logits at 1/8 and 1/16 of the image's size."""

    def __init__(self) -> None:
        super().__init__()
        self.shallow = nn.Sequential(*(_create_block(a, b, 4, 2) for a, b in pairwise((8, 48, 96, 192))))
        self.deep = nn.Sequential(_create_block(192, 256, 4, 2), _create_block(256, 256, 3))
        self.shallow_head, self.deep_head = create_conv(192, 1), create_conv(256, 1)

    def forward(self, image: Tensor, mask: Tensor) -> list[Tensor]:
        # The amplified high-pass input exposes faint periodic artifacts. The constant channel marks the padding.
        high_pass = 16 * (image - F.avg_pool2d(image, 3, 1, 1, count_include_pad=False))
        inputs = torch.cat([4 * image - 2, high_pass, mask, torch.ones_like(mask)], 1)
        features = self.shallow(inputs.contiguous(memory_format=torch.channels_last))
        return [self.shallow_head(features).float(), self.deep_head(self.deep(features)).float()]


class FeatureDiscriminator(nn.Module):
    """Returns patch logits for each of `Dino`'s feature maps."""

    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(_create_block(DINO_WIDTH, 192, 1), _create_block(192, 192, 3), create_conv(192, 1, 1))
            for _ in DINO_LAYERS
        )

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        return [branch(x).float() for branch, x in zip(self.branches, features, strict=True)]
