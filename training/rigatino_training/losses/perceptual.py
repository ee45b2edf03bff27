"""Losses on VGG-16 features."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rigatino_training.losses.pixel import compute_masked_mean


def compute_lpips(predicted: list[Tensor], target: list[Tensor], channel_weights: Sequence[Tensor]) -> Tensor:
    """LPIPS v0.1 (Zhang et al. 2018) as (B,), from five stages of features and their (1, C, 1, 1) weights."""
    distances = [
        ((_normalize_channels(a, 1e-10) - _normalize_channels(b, 1e-10)).square() * weight).sum(1).mean((1, 2))
        for a, b, weight in zip(predicted, target, channel_weights, strict=True)
    ]
    return torch.stack(distances).sum(0)


def compute_perceptual_loss(predicted: list[Tensor], target: list[Tensor], mask: Tensor) -> Tensor:
    """Ma et al.'s Eq. 8, on unit-length features, so that faint texture weighs as much as strong edges."""
    distances = []
    for a, b in zip(predicted, target, strict=True):
        distance = (_normalize_channels(a) - _normalize_channels(b)).square().sum(1, keepdim=True)
        distances.append(distance.mean((1, 2, 3)) / mask.mean((1, 2, 3)).clamp(min=0.1))
    return torch.stack(distances).mean()


def compute_style_loss(predicted: list[Tensor], target: list[Tensor]) -> Tensor:
    """Ma et al.'s Eq. 9."""
    pairs = zip(predicted, target, strict=True)
    errors = [(_compute_gram(a.flatten(2)) - _compute_gram(b.flatten(2))).abs().mean() for a, b in pairs]
    return torch.stack(errors).mean()


def compute_patch_gram_loss(features: Tensor, mask: Tensor, patch_size: int = 8) -> Tensor:
    """Gia's Eq. 6: each masked patch's Gram matrix against that of the most similar unmasked patch."""
    patches = F.unfold(_normalize_channels(features), patch_size, stride=patch_size).transpose(1, 2)
    grams = _compute_gram(patches.unflatten(2, (features.shape[1], patch_size**2))).flatten(2) * features.shape[1]
    masked_fraction = F.avg_pool2d(mask, patch_size * mask.shape[2] // features.shape[2]).flatten(1)
    with torch.no_grad():
        # The penalty exceeds any distance, so a masked patch is chosen only when every patch is masked.
        nearest = (torch.cdist(grams, grams) + 100 * masked_fraction[:, None]).argmin(2)
    error = (grams - grams.detach().take_along_dim(nearest[..., None], 1)).square().sum(2)
    return compute_masked_mean(error[:, None, None], masked_fraction[:, None, None]).mean()


def _normalize_channels(features: Tensor, epsilon: float = 1e-4) -> Tensor:
    features = features.float()
    return features * features.square().sum(1, keepdim=True).add(epsilon).rsqrt()


def _compute_gram(features: Tensor) -> Tensor:
    """(..., C, N) → (..., C, C)."""
    channel_count, position_count = features.shape[-2:]
    return ((features / position_count) @ features.transpose(-1, -2)).float() / channel_count
