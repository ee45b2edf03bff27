"""Muon for hidden weight matrices and AdamW for the other parameters, with no host synchronization in a step."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from rigatino_training.train.distributed import all_reduce_mean

MUON_RATE_FACTOR = 2  # of AdamW's learning rate
# The networks have almost no normalization, so only weight decay keeps each layer's gain near 1.
# With much less, activations exceed fp16's range and dominate the skip connections.
MUON_WEIGHT_DECAY = 0.1
MOMENTUM = 0.95


class _Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024), batched over matrices of one shape. torch's always uses bf16, slow on most CPUs."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate, dtype = self.param_groups[0]["lr"], self.defaults["dtype"]
        groups = defaultdict(list)
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None:
                groups[weight.shape].append(weight)
                if not self.state[weight]:
                    self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        for (row_count, column_count), weights in groups.items():
            gradients = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum_buffer"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            nesterov = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)
            updates = _orthogonalize(nesterov.to(dtype)).float().contiguous()
            torch._foreach_mul_(weights, 1 - rate * MUON_WEIGHT_DECAY)
            torch._foreach_sub_(weights, updates.unbind(), alpha=rate * max(1, row_count / column_count) ** 0.5)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations that bring every singular value of (N, rows, columns) `matrices` near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices


def is_hidden_matrix(name: str, parameter: Tensor) -> bool:
    """Whether Muon updates this parameter. Stored state depends on it: output layers must keep `head` in their name."""
    return name.endswith("weight") and parameter.ndim > 1 and min(parameter.shape[:2]) >= 8 and "head" not in name


class Optimizer:
    """`network` must already be on its device, in channels-last layout."""

    def __init__(self, network: nn.Module, dtype: torch.dtype, is_discriminator: bool = False) -> None:
        """A hinge discriminator uses Adam without momentum throughout, because its objective keeps moving."""
        self.parameters = list(network.parameters())
        hidden = {name: value for name, value in network.named_parameters() if is_hidden_matrix(name, value)}
        if is_discriminator:
            hidden.clear()
        others = [value for name, value in network.named_parameters() if name not in hidden]
        # Muon takes only matrices, so it updates each kernel through a view of the same memory.
        self._views = [(weight, _view_as_matrix(weight.detach())) for weight in hidden.values()]
        muon_dtype = dtype if dtype == torch.bfloat16 else torch.float32
        self._optimizers: list[torch.optim.Optimizer] = [
            _Muon([{"params": [view for _, view in self._views]}], {"dtype": muon_dtype}),
            torch.optim.AdamW(others, betas=(0.0 if is_discriminator else 0.9, 0.99), weight_decay=0.0),
        ]
        self._scaler = torch.GradScaler(self.parameters[0].device.type, enabled=dtype == torch.float16)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        self.backward(loss)
        self.update(learning_rate)

    def backward(self, loss: Tensor, retain_graph: bool = False) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        self._scaler.scale(loss).backward(inputs=self.parameters, retain_graph=retain_graph)

    def update(self, learning_rate: float) -> None:
        """Averages the gradients over ranks, clips their norm to 1, and updates the weights."""
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        all_reduce_mean(gradients)
        for weight, view in self._views:
            view.grad = None if weight.grad is None else _view_as_matrix(weight.grad)
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        for gradient in gradients:
            gradient.nan_to_num_(0)  # clipping turned a non-finite gradient into zeros and NaNs
        for optimizer, rate in zip(self._optimizers, (MUON_RATE_FACTOR * learning_rate, learning_rate), strict=True):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        self._scaler.update()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{optimizer_index}.{parameter_index}.{name}": value
            for optimizer_index, optimizer in enumerate(self._optimizers)
            for parameter_index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        states = [optimizer.state_dict() for optimizer in self._optimizers]
        for key, value in tensors.items():
            optimizer_index, parameter_index, name = key.split(".")
            states[int(optimizer_index)]["state"].setdefault(int(parameter_index), {})[name] = value
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(state)


def _view_as_matrix(weight: Tensor) -> Tensor:
    return weight.permute(0, 2, 3, 1).view(len(weight), -1) if weight.ndim == 4 else weight
