"""Network inputs: a push-pull prefill, normalized by the tile's mean color and contrast.

These functions have no weights and always run in float32: half precision would round away faint texture.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from rigatino_training.networks.layers import upsample

FEATURE_COUNT = 8


def compute_prefill(image: Tensor, mask: Tensor) -> Tensor:
    """Replaces masked pixels with averages of the nearest unmasked ones. H and W must be multiples of 32."""
    unmasked = 1 - mask
    pyramid = [torch.cat([image * unmasked, unmasked], 1)]
    for _ in range(5):
        pyramid.append(F.avg_pool2d(pyramid[-1], 2))
    tile_mean = pyramid[-1].mean((2, 3), keepdim=True)
    prefill = tile_mean[:, :3] / tile_mean[:, 3:].clamp(min=1e-6)
    for level in range(5, 0, -1):
        color_sum, unmasked_fraction = pyramid[level][:, :3], pyramid[level][:, 3:]
        weight = (2 * unmasked_fraction).clamp(max=1.0)
        prefill = upsample(color_sum * (weight / unmasked_fraction.clamp(min=1e-6)) + (1 - weight) * prefill, 2.0)
    return pyramid[0][:, :3] + mask * prefill


def extract_features(prefill: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Returns (B, FEATURE_COUNT, H, W) network inputs, and the (B, 1, 1, 1) contrast that is their unit."""
    coarse = F.avg_pool2d(torch.cat([prefill, mask], 1), 4)
    mean = coarse[:, :3].mean((2, 3), keepdim=True)
    contrast = (coarse[:, :3] - mean).square().mean((1, 2, 3), keepdim=True).add(1e-3).sqrt()
    blurred = upsample(coarse, 4.0)
    color = (prefill - mean) * (0.7 / contrast)
    high_pass = (prefill - blurred[:, :3]) * (3 / contrast)
    return torch.cat([color, high_pass, mask, blurred[:, 3:]], 1), contrast
