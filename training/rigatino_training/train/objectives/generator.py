"""The generator's objective: Ma et al.'s Eq. 12."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rigatino.pipeline.postprocessing import NOTCH_KERNEL
from rigatino.schemas.options import FAST_ITERATIONS, MAX_ITERATIONS
from rigatino_training.checkpoints import History
from rigatino_training.losses import pixel
from rigatino_training.losses.spectral import compute_spectrum_loss
from rigatino_training.networks.generator import EncoderOutput, Generator
from rigatino_training.train.config import TrainConfig
from rigatino_training.train.objectives.base import (
    AppearanceSamples,
    Losses,
    Objective,
    ValidationOutput,
    compute_sample_weights,
    score_inpainting,
)

AUXILIARY_WEIGHT = 0.2  # of the uncertainty loss's weight
_NOTCH_TAPS = NOTCH_KERNEL.tolist()
# Zero-based iterations in the order of the decoded batch. The two that are served by default are adjacent, so that
# one slice gives the appearance losses samples of both.
_DECODE_ORDER = sorted(range(MAX_ITERATIONS), key=lambda step: step + 1 in (FAST_ITERATIONS, MAX_ITERATIONS))


class GeneratorObjective(Objective):
    """Every iteration is scored by its auxiliary prediction.

    The last is decoded for the whole batch and each earlier one for a twelfth of it, which trains the decoder on all
    of them at a third of the cost.
    """

    @classmethod
    def create_network(cls, config: TrainConfig) -> tuple[Generator, History]:
        network, history = super().create_network(config)
        return (network.copy_with_stages(config.stages) if config.stages else network), history

    def forward(self, target: Tensor, mask: Tensor) -> tuple[Losses, AppearanceSamples | None]:
        network, batch_size = self.network, len(target)
        encoded = network.encode(target, mask)
        state, hidden_states = network.create_state(encoded.shallow), []
        for step in range(MAX_ITERATIONS):
            state = network.iterate(encoded, state, step)
            hidden_states.append(state.hidden)
        auxiliary_loss = self._compute_auxiliary_loss(encoded, hidden_states, target, mask)

        early_count = max(1, batch_size // 12)

        def stack_iterations(batches: list[Tensor]) -> Tensor:
            early = [_slice_batch(batches[step], batch_size - early_count, batch_size) for step in _DECODE_ORDER[:-1]]
            return torch.cat([*early, batches[-1]])

        hidden = stack_iterations(hidden_states)
        target, mask, *encoder_outputs = (stack_iterations([x] * MAX_ITERATIONS) for x in (target, mask, *encoded))
        encoded = EncoderOutput(*encoder_outputs)
        fill, scale, features = network.decode_smooth(encoded, hidden, mask)
        counts = [early_count] * (MAX_ITERATIONS - 1) + [batch_size]
        pixel_losses = self.compute_pixel_losses(fill, scale, target, mask)
        losses = {name: self._average_iterations(values.split(counts)) for name, values in pixel_losses.items()}
        losses["auxiliary"] = auxiliary_loss
        if not self.weights.has_appearance_loss:
            return losses, None

        count = self.config.count_appearance_samples(batch_size)
        start = len(fill) - batch_size - min(early_count, count // 4)
        hidden, features, contrast, fill, target, mask = (
            _slice_batch(x, start, start + count) for x in (hidden, features, encoded.contrast, fill, target, mask)
        )
        detail = mask * apply_notch_filter(network.decode_detail(hidden, features, mask, contrast))
        # Detached, so that the appearance losses do not reduce the smooth prediction's accuracy.
        smooth = fill.detach()
        log_rmse = pixel.compute_log_rmse(smooth + detail, target, mask)
        losses["detail_error"] = self.weights.detail_error * (compute_sample_weights(log_rmse) * log_rmse).mean()
        if self.weights.spectrum:
            losses["spectrum"] = self.weights.spectrum * compute_spectrum_loss(detail, target - smooth, mask).mean()
        return losses, AppearanceSamples(smooth + detail, target, mask)

    def _compute_auxiliary_loss(
        self, encoded: EncoderOutput, hidden_states: list[Tensor], target: Tensor, mask: Tensor
    ) -> Tensor:
        coarse_mask = F.avg_pool2d(mask, 4)
        coarse_residual = F.avg_pool2d(target - encoded.prefill, 4) / coarse_mask.clamp(min=1 / 16)
        weight = compute_sample_weights(pixel.compute_log_rmse(encoded.prefill, target, mask))
        lambdas, losses = self.weights.iteration_lambdas, []
        for hidden, iteration_lambda in zip(hidden_states, lambdas, strict=True):
            correction, scale = self.network.predict_auxiliary(encoded, hidden)
            laplace_loss = pixel.compute_laplace_loss(correction, scale, coarse_residual, coarse_mask)
            losses.append(iteration_lambda / sum(lambdas) * (weight * laplace_loss).mean())
        return AUXILIARY_WEIGHT * self.weights.uncertainty * torch.stack(losses).sum()

    def _average_iterations(self, losses: tuple[Tensor, ...]) -> Tensor:
        """An iteration's weight also grows with its sample count, or a few samples would dominate the gradient."""
        lambdas = [self.weights.iteration_lambdas[step] for step in _DECODE_ORDER]
        weights = [value * len(loss) ** 0.5 for value, loss in zip(lambdas, losses, strict=True)]
        terms = [weight * loss.mean() for weight, loss in zip(weights, losses, strict=True)]
        return torch.stack(terms).sum() / sum(weights)

    def validate(self, network: Generator, target: Tensor, mask: Tensor) -> ValidationOutput:
        output = network(target, mask)
        output = output._replace(detail=mask * apply_notch_filter(output.detail))
        return score_inpainting(network(target, mask, 1).fill, output, target, mask)


def apply_notch_filter(detail: Tensor) -> Tensor:
    """The filter that serving applies to the detail layer, so that the losses see the detail that is served."""
    padded = F.pad(detail, [len(_NOTCH_TAPS) // 2] * 4, "reflect")
    for axis in (2, 3):
        taps = [padded.narrow(axis, index, detail.shape[axis]) * tap for index, tap in enumerate(_NOTCH_TAPS)]
        padded = sum(taps[1:], taps[0])
    return padded


def _slice_batch(batch: Tensor, start: int, stop: int) -> Tensor:
    """`batch[start:stop]`, with a gradient in the batch's own memory layout: adding across layouts is slow."""
    if batch.is_contiguous():
        return batch[start:stop]
    return batch.permute(0, 2, 3, 1)[start:stop].permute(0, 3, 1, 2)
