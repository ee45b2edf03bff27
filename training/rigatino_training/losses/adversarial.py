"""Adversarial losses: WGAN-GP (Ma et al.'s Eq. 11), and the hinge loss of patch discriminators."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

GRADIENT_PENALTY = 10.0


def compute_critic_loss(
    critic: Callable[[Tensor, Tensor], Tensor], prediction: Tensor, target: Tensor, mask: Tensor
) -> Tensor:
    prediction = prediction.detach()
    interpolated = torch.lerp(target, prediction, torch.rand_like(prediction[:, :1, :1, :1])).requires_grad_()
    (gradient,) = torch.autograd.grad(critic(interpolated, mask).sum(), interpolated, create_graph=True)
    penalty = (gradient.flatten(1).norm(dim=1) - 1).square().mean()
    return critic(prediction, mask).mean() - critic(target, mask).mean() + GRADIENT_PENALTY * penalty


def average_patches(values: list[Tensor], mask: Tensor) -> Tensor:
    """The mean of (B, 1, h, w) maps over the patches that overlap the mask."""
    means = []
    for value in values:
        weight = (3 * F.adaptive_avg_pool2d(mask, (value.shape[2], value.shape[3]))).clamp(max=1)
        means.append((value * weight).sum() / weight.sum())
    return torch.stack(means).mean()


def compute_hinge_loss(fake_logits: list[Tensor], real_logits: list[Tensor], mask: Tensor) -> Tensor:
    """Returns 1 for a discriminator at chance, and 0 for one that separates the two by a margin."""
    pairs = zip(fake_logits, real_logits, strict=True)
    return average_patches([(F.relu(1 + fake) + F.relu(1 - real)) / 2 for fake, real in pairs], mask)


def match_gradient_norm(gradient: Tensor, reference: Tensor, mask: Tensor) -> Tensor:
    """Scales each sample's `gradient` to the norm that `reference` has inside the mask."""
    norm, reference_norm = (
        torch.linalg.vector_norm(x * mask, dim=(1, 2, 3), keepdim=True) for x in (gradient, reference)
    )
    return gradient * (reference_norm / norm.clamp(min=1e-12))
