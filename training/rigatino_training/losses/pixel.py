"""Pixel losses. Each is averaged over a sample's mask first, so thin masks weigh as much as thick ones."""

import torch.nn.functional as F
from torch import Tensor


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """(B, C, H, W) → (B,)."""
    return (values * mask).mean((1, 2, 3)) / mask.mean((1, 2, 3)).clamp(min=1e-6)


def compute_laplace_loss(prediction: Tensor, scale: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Ma et al.'s Eq. 5, as (B,): `scale` learns the expected absolute error.

    The paper's L/U + λ log U equals λ (L/scale + log scale) plus a constant, with scale = λU. In that
    form λ weights the iteration and does not shrink its error scale.
    """
    return compute_masked_mean((prediction - target).abs().mean(1, keepdim=True) / scale + scale.log(), mask)


def compute_log_rmse(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Returns (B,), proportional to the negative PSNR inside the mask."""
    return 0.5 * (compute_masked_mean((prediction - target).square(), mask) + 2e-5).log()


def compute_total_variation(image: Tensor, mask: Tensor) -> Tensor:
    """Ma et al.'s Eq. 10, over the mask dilated by one pixel."""
    region = F.max_pool2d(mask, 3, 1, 1)
    horizontal = image.diff(dim=3).abs() * region[..., 1:] * region[..., :-1]
    vertical = image.diff(dim=2).abs() * region[..., 1:, :] * region[..., :-1, :]
    return horizontal.mean() + vertical.mean()
