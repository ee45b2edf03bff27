"""Adapter for the MC-dropout refiner, with uncertainty-guided refinement rounds (Gia, Algorithm 1)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import FloatArray
from rigatino.models.base import InpaintingModel, Prediction, SeedKeys, run_graph
from rigatino.models.feedback import FeedbackModel
from rigatino.models.signatures import DROPOUT_UNITS, LATENT_SIZE, PATCH_SIZE, SIGNATURES
from rigatino.runtimes.base import ChainingRuntime, GraphCall, Runtime, Tensors
from rigatino.schemas.options import Options

GRAPH_NAME = "refiner"
# A tile with fewer pixels above the threshold gets no further round.
MIN_UNCERTAIN_PIXELS = 64
# A pixel's update weight rises from 0 to 1 over this range above the threshold, which avoids a visible seam.
THRESHOLD_RAMP = 0.02
# Refiner input → generator output.
_PROPOSAL_LINKS = {"proposal": "fill", "proposal_scale": "scale"}


def sample_refiner_noise(seed: int, round_index: int, sample_count: int, shape: tuple[int, ...]) -> Tensors:
    """Returns the random inputs for tiles of `shape` (B, C, H, W), identical for every tile of the batch."""
    batch_size, _, height, width = shape
    noise = _sample_tile_noise(seed, round_index, sample_count, height, width)
    return {name: np.repeat(values[None], batch_size, 0) for name, values in noise.items()}


@lru_cache(maxsize=16)
def _sample_tile_noise(seed: int, round_index: int, sample_count: int, height: int, width: int) -> Tensors:
    rng = np.random.default_rng([seed, round_index])
    dropout = rng.random((sample_count, DROPOUT_UNITS), np.float32)
    # Antithetic pairs cancel most of the sampling noise in the mean over the passes.
    latent_shape = ((sample_count + 1) // 2, LATENT_SIZE, height // PATCH_SIZE, width // PATCH_SIZE)
    latent = rng.standard_normal(latent_shape, np.float32)
    return {"dropout": dropout, "latent": np.concatenate([latent, -latent])[:sample_count]}


@dataclass
class Refiner:
    runtime: Runtime

    def predict_refined(
        self,
        model: InpaintingModel,
        image: FloatArray,
        mask: FloatArray,
        options: Options,
        context: RequestContext,
        seed_keys: SeedKeys,
        compute_half_width: Callable[[FloatArray, FloatArray], np.ndarray],
    ) -> Prediction:
        """Runs `model`, then the refinement rounds.

        The first round covers every masked pixel. Later rounds cover those where
        `compute_half_width(predicted_error, epistemic_std)` exceeds `options.threshold`.
        """
        runtime = self.runtime
        if isinstance(model, FeedbackModel) and isinstance(runtime, ChainingRuntime) and runtime.uses_gpu(GRAPH_NAME):
            generator_call = model.create_call(image, mask, options)._replace(output_names=["detail"])
            with context.measure_stage("propose"):
                context.batches += [(generator_call.graph_name, len(mask)), (GRAPH_NAME, len(mask))]
                proposed, outputs = runtime.run_chain(generator_call, _create_call(0, mask, options), _PROPOSAL_LINKS)
            detail, proposal_std = proposed["detail"], np.zeros_like(mask)
        else:
            image, detail, predicted_error, proposal_std = model.predict(image, mask, options, context, seed_keys)
            outputs = self._run_round(0, image, predicted_error, mask, options, context)
        image, predicted_error, epistemic_std = buffers = _add_proposal_variance(outputs, proposal_std)
        indices = np.arange(len(mask))
        for round_index in range(1, options.rounds):
            excess = compute_half_width(predicted_error[indices], epistemic_std[indices]) - options.threshold
            weights = mask[indices] * np.clip(excess / THRESHOLD_RAMP, 0, 1)
            is_uncertain = np.count_nonzero(weights, axis=(1, 2, 3)) >= MIN_UNCERTAIN_PIXELS
            indices, weights = indices[is_uncertain], weights[is_uncertain]
            if not len(indices):
                break
            tiles = image[indices], predicted_error[indices], mask[indices]
            outputs = self._run_round(round_index, *tiles, options, context)
            for values, output in zip(buffers, _add_proposal_variance(outputs, proposal_std[indices]), strict=True):
                # A running mean over the rounds: at full weight, the refiner's bias would accumulate.
                values[indices] += weights * ((output - values[indices]) / (round_index + 1))
        return Prediction(image, detail, predicted_error, epistemic_std)

    def _run_round(
        self,
        round_index: int,
        image: FloatArray,
        predicted_error: FloatArray,
        mask: FloatArray,
        options: Options,
        context: RequestContext,
    ) -> Tensors:
        call = _create_call(round_index, mask, options)
        inputs = {"proposal": image, "proposal_scale": predicted_error} | call.inputs
        return run_graph(self.runtime, GRAPH_NAME, inputs, call.output_names, context, "refine")


def _create_call(round_index: int, mask: FloatArray, options: Options) -> GraphCall:
    """The call lacks the inputs in _PROPOSAL_LINKS."""
    inputs = {"hole": mask} | sample_refiner_noise(options.seed, round_index, options.samples, mask.shape)
    return GraphCall(GRAPH_NAME, inputs, list(SIGNATURES[GRAPH_NAME].outputs))


def _add_proposal_variance(outputs: Tensors, proposal_std: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Returns the refined image, predicted error and epistemic standard deviation."""
    return outputs["fill"], outputs["scale"], np.sqrt(outputs["spread"] ** 2 + proposal_std**2)
