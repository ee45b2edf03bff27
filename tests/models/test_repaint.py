from itertools import pairwise

import numpy as np
import pytest
import torch
from diffusers import RePaintScheduler

from rigatino.models import repaint


def denoise(state, sigma):
    return np.tanh(np.roll(state, 1, 3) / (1 + sigma))


@pytest.mark.parametrize("step_count", [2, 3, 4, 7])
def test_sampler_matches_diffusers(step_count):
    image, mask = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0)), torch.zeros(1, 1, 8, 8)
    mask[..., 2:6, 3:] = 1
    sigmas = [30.0, *repaint.compute_sigmas(step_count)[1:]]
    rng = torch.Generator().manual_seed(1)

    def sample_noise():
        return torch.randn(image.shape, generator=rng).numpy()

    actual = repaint.sample_image(denoise, image.numpy(), mask.numpy(), sigmas, sample_noise)

    # diffusers numbers the levels in ascending order, and scales each state by √ᾱ = 1 / √(1 + σ²).
    sigmas.reverse()
    alpha_products = [1 / (1 + sigma**2) for sigma in sigmas]
    betas = np.array([1 - current / previous for previous, current in pairwise([1, *alpha_products])], np.float32)
    scheduler = RePaintScheduler(step_count, trained_betas=betas, eta=1.0, clip_sample=False)
    scheduler.set_timesteps(step_count, jump_length=repaint.JUMP_LENGTH, jump_n_sample=2)
    rng.manual_seed(1)
    state = torch.from_numpy(sample_noise()) * sigmas[-1] * alpha_products[-1] ** 0.5
    for previous_level, level in pairwise([step_count, *scheduler.timesteps.tolist()]):
        if level > previous_level:
            state = scheduler.undo_step(state, previous_level, rng)
            continue
        noisy = state / alpha_products[level] ** 0.5
        predicted_noise = (noisy - torch.from_numpy(denoise(noisy.numpy(), sigmas[level]))) / sigmas[level]
        state = scheduler.step(predicted_noise, level, state, image, 1 - mask, rng).prev_sample
    assert np.allclose(actual, state.numpy(), atol=1e-3)
