"""Lookup of a repository's inpainting models by name. A new kind of generator is one adapter in ADAPTERS."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError, SetupError
from rigatino.models import refiner
from rigatino.models.base import InpaintingModel, ModelSpec
from rigatino.models.diffusion import DiffusionModel
from rigatino.models.feedback import FeedbackModel
from rigatino.models.onnx_generator import OnnxGeneratorModel
from rigatino.runtimes.base import Runtime
from rigatino.runtimes.manifest import GeneratorEntry
from rigatino.runtimes.repository import Repository
from rigatino.schemas.options import Options

ADAPTERS: dict[str, Callable[[str, GeneratorEntry, Runtime], InpaintingModel]] = {
    "feedback": FeedbackModel,
    "diffusion": DiffusionModel,
    "onnx": OnnxGeneratorModel,
}


class ModelRegistry:
    def __init__(self, repository: Repository, runtime: Runtime) -> None:
        self.repository, self.runtime = repository, runtime
        self.refiner = refiner.Refiner(runtime)
        self._models = {}
        for name, entry in repository.manifest.generators.items():
            if entry.adapter not in ADAPTERS:
                raise SetupError(f"Model '{name}' requires the unknown adapter '{entry.adapter}'. Upgrade Rigatino.")
            try:
                self._models[name] = ADAPTERS[entry.adapter](name, entry, runtime)
            except ValidationError as error:
                raise SetupError(f"Model '{name}' has invalid parameters in {repository.directory}: {error}") from error

    def get_model(self, name: str) -> InpaintingModel:
        if name not in self._models:
            raise InvalidInputError(f"Unknown model '{name}'. The models are auto, {', '.join(self._models)}.")
        return self._models[name]

    def select_model(self, options: Options, thick: bool = False) -> InpaintingModel:
        """Returns the model for the request's thin or `thick` masks, which differ only for model=auto."""
        name = options.model
        if name == "auto":
            name = "large" if thick and "large" in self._models else "small"
        elif options.proposal == "diffusion" and self.get_model(name).spec.name not in ("small", "diffusion"):
            raise InvalidInputError(f"proposal=diffusion has its own network. Omit it, or omit model={name}.")
        model = self.get_model("diffusion" if options.proposal == "diffusion" else name)
        if len(model.spec.tile_sizes) > 1 and self.runtime.uses_gpu(model.spec.graph_names[0]):
            model = copy.copy(model)
            model.spec = replace(model.spec, tile_sizes=model.spec.tile_sizes[-1:])
        return model

    def get_version(self, options: Options) -> str:
        """Returns the response's `model_version`. The repository's version covers all but third-party models."""
        model = self._models.get(options.model)
        return model.spec.version if model and model.spec.is_third_party else self.repository.version

    def list_specs(self) -> list[ModelSpec]:
        return [model.spec for model in self._models.values()]

    def check_ready(self) -> None:
        """Raises SetupError or UnavailableError unless every model can run. An embedded runtime loads their graphs."""
        graph_names = [name for spec in self.list_specs() for name in spec.graph_names]
        self.runtime.check_ready(list(dict.fromkeys([*graph_names, refiner.GRAPH_NAME])))

    def warm_up(self) -> None:
        """Loads the graphs. On a GPU, also runs each batch size, because its first call plans every kernel."""
        self.check_ready()
        if not self.runtime.uses_gpu(refiner.GRAPH_NAME):
            return
        options, context = Options.parse({"steps": 2}), RequestContext()
        for model in self._models.values():
            size = model.spec.tile_sizes[-1]
            for batch_size in (1,) if model.spec.is_third_party else (1, 4, self.runtime.batch_size):
                image, mask = (np.zeros((batch_size, channels, size, size), np.float32) for channels in (3, 1))
                arguments = image, mask, options, context, [()] * batch_size
                if model.spec.is_third_party:
                    model.predict(*arguments)
                else:
                    self.refiner.predict_refined(model, *arguments, np.hypot)
