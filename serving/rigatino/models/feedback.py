"""Adapter for the uncertainty-aware feedback generator."""

import numpy as np
from pydantic import BaseModel

from rigatino.context import RequestContext
from rigatino.geometry import FloatArray
from rigatino.models.base import ModelSpec, Prediction, SeedKeys, run_graph
from rigatino.models.signatures import SIGNATURES
from rigatino.runtimes.base import GraphCall, Runtime
from rigatino.runtimes.manifest import GeneratorEntry
from rigatino.schemas.options import Options


class FeedbackParameters(BaseModel):
    """The `parameters` of a manifest entry, which are fields of its ModelSpec."""

    max_native_radius: int = ModelSpec.max_native_radius
    uses_texture_transfer: bool = ModelSpec.uses_texture_transfer
    relative_cost: float = ModelSpec.relative_cost


class FeedbackModel:
    def __init__(self, name: str, entry: GeneratorEntry, runtime: Runtime) -> None:
        parameters = FeedbackParameters.model_validate(entry.parameters)
        self.spec = ModelSpec(name, entry.version, (entry.graph,), **parameters.model_dump())
        self.runtime = runtime

    def predict(
        self, image: FloatArray, mask: FloatArray, options: Options, context: RequestContext, seed_keys: SeedKeys
    ) -> Prediction:
        outputs = run_graph(self.runtime, *self.create_call(image, mask, options), context)
        return Prediction(outputs["fill"], outputs["detail"], outputs["scale"], np.zeros_like(mask))

    def create_call(self, image: FloatArray, mask: FloatArray, options: Options) -> GraphCall:
        inputs = {"picture": image, "hole": mask, "iterations": np.full((len(image), 1), options.iterations, np.int32)}
        return GraphCall(self.spec.graph_names[0], inputs, list(SIGNATURES["generator"].outputs))

    def list_iteration_overrides(self, options: Options) -> list[dict[str, object]]:
        return [{"iterations": count} for count in range(1, options.iterations + 1)]
