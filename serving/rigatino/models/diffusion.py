"""Adapter for the denoiser, sampled with RePaint."""

import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import FloatArray
from rigatino.models import repaint
from rigatino.models.base import ModelSpec, Prediction, SeedKeys, compute_deviation, run_graph
from rigatino.models.signatures import SIGNATURES
from rigatino.runtimes.base import Runtime, Tensors
from rigatino.runtimes.manifest import GeneratorEntry
from rigatino.schemas.options import Options


class DiffusionModel:
    def __init__(self, name: str, entry: GeneratorEntry, runtime: Runtime) -> None:
        self.spec = ModelSpec(name, entry.version, (entry.graph,), is_stochastic=True, relative_cost=4)
        self.runtime = runtime

    def predict(
        self, image: FloatArray, mask: FloatArray, options: Options, context: RequestContext, seed_keys: SeedKeys
    ) -> Prediction:
        """The first step predicts the posterior mean. `epistemic_std` is the sample's distance from that mean."""
        generators = [np.random.default_rng([options.seed, *key]) for key in seed_keys]
        first_outputs: Tensors = {}

        def sample_noise() -> FloatArray:
            return np.stack([generator.standard_normal(image.shape[1:], np.float32) for generator in generators])

        def denoise(noisy: FloatArray, sigma: float) -> FloatArray:
            sigmas = np.full((len(noisy), 1), sigma, np.float32)
            inputs = {"picture": image, "hole": mask, "noisy": noisy, "sigma": sigmas}
            outputs = run_graph(self.runtime, self.spec.graph_names[0], inputs, SIGNATURES["denoiser"].outputs, context)
            if sigma == repaint.SIGMA_PURE_NOISE:
                first_outputs.update(outputs)
            return outputs["fill"]

        sample = repaint.sample_image(denoise, image, mask, repaint.compute_sigmas(options.steps), sample_noise)
        epistemic_std = compute_deviation(sample, first_outputs["fill"])
        return Prediction(sample, np.zeros_like(sample), first_outputs["scale"], epistemic_std)

    def list_iteration_overrides(self, options: Options) -> list[dict[str, object]]:
        return [{"steps": round(steps)} for steps in np.linspace(options.steps, 2, options.iterations)[::-1]]
