"""The RePaint sampler (Lugmayr et al. 2022). A state at level σ is the image plus noise of standard deviation σ."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rigatino.geometry import FloatArray

# The state at this level carries no signal, so the denoiser predicts the posterior mean.
SIGMA_PURE_NOISE = 1000.0
SIGMA_MAX, SIGMA_MIN = 1.0, 0.1
JUMP_LENGTH = 2  # levels that a resampling jump goes back


def compute_sigmas(step_count: int) -> list[float]:
    """Returns the noise levels in descending order."""
    return [SIGMA_PURE_NOISE, *np.geomspace(SIGMA_MAX, SIGMA_MIN, step_count - 1).tolist()]


def generate_transitions(step_count: int) -> Iterator[tuple[int, int]]:
    """Yields (source, target) level indices, repeating every JUMP_LENGTH levels. Level `step_count` is noise-free."""
    for level in range(step_count):
        yield level, level + 1
        if level >= JUMP_LENGTH and (step_count - 1 - level) % JUMP_LENGTH == 0:
            repeated_levels = range(level + 1 - JUMP_LENGTH, level + 1)
            yield from ((index + 1, index) for index in reversed(repeated_levels))
            yield from ((index, index + 1) for index in repeated_levels)


def sample_image(
    denoise: Callable[[FloatArray, float], FloatArray],
    image: FloatArray,
    mask: FloatArray,
    sigmas: Sequence[float],
    sample_noise: Callable[[], FloatArray],
) -> FloatArray:
    """DDPM sampling. `denoise(state, σ)` predicts the clean image; `sample_noise()` draws standard normals."""
    levels = [*sigmas, 0.0]
    state = levels[0] * sample_noise()
    for source, target in generate_transitions(len(sigmas)):
        sigma, next_sigma = levels[source], levels[target]
        if next_sigma > sigma:
            state = state + (next_sigma**2 - sigma**2) ** 0.5 * sample_noise()
            continue
        denoised, noise = denoise(state, sigma), sample_noise()
        retained_fraction = (next_sigma / sigma) ** 2
        noise_std = next_sigma * (1 - retained_fraction) ** 0.5
        generated = denoised + retained_fraction * (state - denoised) + noise_std * noise
        state = np.where(mask > 0, generated, image + next_sigma * noise)
    return state
