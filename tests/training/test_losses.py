import numpy as np
import pytest
import torch

from rigatino.pipeline.postprocessing import remove_checkerboard
from rigatino_training.losses import adversarial, pixel, spectral, variational
from rigatino_training.networks.backbones import Vgg
from rigatino_training.train.appearance import DistortionLosses
from rigatino_training.train.config import LossWeights
from rigatino_training.train.objectives.generator import apply_notch_filter


@pytest.fixture
def batch():
    torch.manual_seed(0)
    mask = torch.zeros(2, 1, 64, 64)
    mask[..., 16:40, 20:44] = 1
    return torch.rand(2, 3, 64, 64), mask


def test_laplace_loss_is_minimal_at_the_true_error(batch):
    target, mask = batch
    low, exact, high = (
        pixel.compute_laplace_loss(target + 0.1, torch.full_like(mask, scale), target, mask).mean()
        for scale in (0.05, 0.1, 0.2)
    )
    assert exact < min(low, high)


def test_kl_divergence_equals_torch_distributions():
    mean, log_variance = torch.randn(2, 1, 4, 1, 1, generator=torch.Generator().manual_seed(0))
    posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum()
    assert variational.compute_kl_divergence(mean, log_variance).item() == pytest.approx(expected.item())


def test_beta_is_cyclic():
    assert [variational.compute_cyclic_beta(step, 4) for step in range(6)] == [0.5, 1, 1, 1, 0.5, 1]


def test_gradient_penalty_of_a_linear_critic(batch):
    target, mask = batch
    loss = adversarial.compute_critic_loss(lambda image, _: 3 * image[:, 0, 0, 0], target, target, mask)
    assert loss.item() == pytest.approx(adversarial.GRADIENT_PENALTY * (3 - 1) ** 2)


def test_hinge_loss_counts_only_patches_that_overlap_the_mask(batch):
    _, mask = batch
    overlaps = torch.nn.functional.max_pool2d(mask, 8)
    real_logits = 4 * overlaps - 2
    assert adversarial.compute_hinge_loss([-real_logits], [real_logits], mask) == 0
    assert adversarial.compute_hinge_loss([0 * overlaps], [0 * overlaps], mask) == pytest.approx(1)


def test_matched_gradient_has_each_samples_reference_norm(batch):
    reference, mask = batch
    gradient = torch.randn_like(reference) * torch.tensor([1e-4, 1e3])[:, None, None, None]
    matched = adversarial.match_gradient_norm(gradient, reference, mask)
    assert torch.allclose((matched * mask).flatten(1).norm(dim=1), (reference * mask).flatten(1).norm(dim=1))
    assert torch.equal(matched.sign(), gradient.sign())


def test_distortion_losses_prefer_the_target_to_a_flat_fill(batch):
    target, mask = batch
    vgg = Vgg(5)
    for layer in vgg.features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    compute_losses = DistortionLosses(LossWeights(lpips=1, perceptual=1, style=1, patch_gram=1, total_variation=1), vgg)
    flat_fill = (target * (1 - mask) + mask * (0.5 + 0.01 * target)).requires_grad_()
    exact, flat = compute_losses(target, target, mask), compute_losses(flat_fill, target, mask)
    assert all(exact[name] < flat[name] for name in ("lpips", "perceptual", "style", "patch_gram"))
    assert exact["total_variation"] > flat["total_variation"]
    assert all(torch.autograd.grad(loss, flat_fill, retain_graph=True)[0].any() for loss in flat.values())


def test_spectrum_loss_prefers_gray_noise_to_stripes_color_noise_and_no_detail(batch):
    target, mask = batch
    residual, noise = 0.1 * torch.randn(2, 2, 1, 64, 64).expand(2, *target.shape)
    stripes = 0.1 * torch.sin(0.8 * (torch.arange(64)[:, None] + torch.arange(64))).expand_as(target)
    best, *others = (
        spectral.compute_spectrum_loss(spectral.DETAIL_POWER_FRACTION**0.5 * detail, residual, mask).mean()
        for detail in (noise, stripes, 0.1 * torch.randn_like(target), 0 * noise)
    )
    assert best < min(others)


def test_training_applies_the_notch_filter_of_serving(batch):
    detail, _ = batch
    assert np.allclose(apply_notch_filter(detail)[0], remove_checkerboard(detail[0].numpy()), atol=1e-6)
