"""The KL term of the refiner's ELBO, and its weight schedule."""

from torch import Tensor


def compute_kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """From the standard normal: (B, Z, h, w) → (B, 1, h, w) nats per patch.

    In closed form, because torch.compile cannot trace `torch.distributions.kl_divergence`.
    """
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(1, keepdim=True)


def compute_cyclic_beta(step: int, period: int) -> float:
    """Rises to 1 over the first half of each period, which prevents posterior collapse."""
    return min(1.0, 2 * (step % period + 1) / period)
