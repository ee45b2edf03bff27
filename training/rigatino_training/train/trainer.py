"""One optimization step, and the state that it changes."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from rigatino_training.networks.registry import Network
from rigatino_training.train.appearance import AppearanceTrainer
from rigatino_training.train.config import TrainConfig
from rigatino_training.train.distributed import DeviceContext
from rigatino_training.train.objectives import OBJECTIVES
from rigatino_training.train.objectives.base import Losses
from rigatino_training.train.optimizer import Optimizer

EMA_DECAY = 0.997


class Trainer:
    def __init__(self, network: Network, config: TrainConfig, context: DeviceContext) -> None:
        self.network, self.context = network, context
        self.objective = context.move_module(OBJECTIVES[config.network](network, config))
        self.ema_model = copy.deepcopy(network).requires_grad_(False)
        self.optimizer = Optimizer(network, context.dtype)
        compile_function = partial(torch.compile, dynamic=False) if config.compile else lambda module: module
        self._compute_losses = compile_function(self.objective)
        self.appearance = AppearanceTrainer(config.losses, context, compile_function)
        # The keys are prefixes in the training state file.
        self._stateful: dict[str, Any] = {"network": network, "average": self.ema_model, "optimizer": self.optimizer}
        self._stateful |= self.appearance.stateful

    def train_step(self, batch: list[Tensor], step: int, learning_rate: float, use_appearance: bool) -> Losses:
        self.objective.prepare_step(step)
        with self.context.autocast():
            losses, samples = self._compute_losses(*batch)
        total = torch.stack(list(losses.values())).sum()
        if use_appearance and samples is not None:
            gradient, appearance_losses = self.appearance.train_step(samples, learning_rate)
            total = total + (samples.prediction * gradient).sum()
            losses = losses | appearance_losses
        self.optimizer.step(total, learning_rate)
        update_ema = get_ema_multi_avg_fn(min(EMA_DECAY, step / (step + 10)))
        update_ema(list(self.ema_model.parameters()), self.optimizer.parameters, None)
        return {name: value.detach() for name, value in losses.items()}

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{prefix}/{key}": value
            for prefix, component in self._stateful.items()
            for key, value in component.state_dict().items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """A discriminator that `state` lacks keeps its initial weights."""
        for name, component in self._stateful.items():
            prefix = f"{name}/"
            if tensors := {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}:
                component.load_state_dict(tensors)
