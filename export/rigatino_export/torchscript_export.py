"""TorchScript for Triton's PyTorch backend. No other module uses `torch.jit`, which torch 2.16 removed."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rigatino.errors import SetupError
from rigatino.runtimes.base import Tensors
from rigatino.runtimes.manifest import Precision
from rigatino.schemas.options import MAX_ITERATIONS
from rigatino_training.networks.generator import EncoderOutput, FeedbackState, Generator
from rigatino_training.networks.registry import Network, get_network_name

if not hasattr(torch.jit, "trace"):
    raise SetupError(f"torch {torch.__version__} has no TorchScript. Install the `torchscript` extra, or export ONNX.")


class _Traceable(nn.Module):
    """Wraps a function of `network` in a module that returns a plain tuple, as the PyTorch backend requires."""

    def __init__(self, network: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(*inputs))


def _trace_function(network: nn.Module, function: Callable[..., Any], *example: Tensor) -> Any:
    module = torch.jit.trace(_Traceable(network, function), example, check_trace=False)
    # A trace records the device of each tensor that it creates. Replace it with the device of the first input.
    for submodule in module.modules():
        for method_name in submodule._c._method_names():
            graph = submodule._c._get_method(method_name).graph
            for constant in graph.findAllNodes("prim::Constant"):
                if constant.output().type() == torch.DeviceObjType.get():
                    source = next(value for value in graph.inputs() if isinstance(value.type(), torch.TensorType))
                    device = graph.create("prim::device", [source]).insertBefore(constant).output()
                    constant.output().replaceAllUsesWith(device.setType(torch.DeviceObjType.get()))
                    constant.destroy()
    return module


# The backend matches inputs to the argument names of `forward`, so those are the tensor names of SIGNATURES.


class _ServedGenerator(nn.Module):
    """Skips each iteration that no tile in the batch requests."""

    def __init__(self, network: Generator, image: Tensor, mask: Tensor, iterations: Tensor) -> None:
        super().__init__()

        def iterate(step: int, *tensors: Tensor) -> FeedbackState:
            return network.iterate(EncoderOutput(*tensors[3:]), FeedbackState(*tensors[:3]), step)

        def decode(hidden: Tensor, mask: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
            return network.decode(EncoderOutput(*tensors), hidden, mask)

        encoded = network.encode(image, mask)
        state = network.create_state(encoded.shallow)
        self.encode = _trace_function(network, network.encode, image, mask)
        self.steps = nn.ModuleList()
        for step in range(MAX_ITERATIONS):
            # The tracer merges inputs that are the same tensor.
            self.steps.append(_trace_function(network, partial(iterate, step), *map(torch.clone, state), *encoded))
            state = network.iterate(encoded, state, step)
        self.decode = _trace_function(network, decode, state.hidden, mask, *encoded)

    def forward(self, picture: Tensor, hole: Tensor, iterations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        encoded = self.encode(picture, hole)
        hidden = eighth = sixteenth = encoded[3]
        for step, iterate in enumerate(self.steps):
            if step == 0 or bool(iterations.max() > step):
                next_hidden, eighth, sixteenth = iterate(hidden, eighth, sixteenth, *encoded)
                hidden = torch.where(iterations.reshape(-1, 1, 1, 1) > step, next_hidden, hidden)
        return self.decode(hidden, hole, *encoded)


class _ServedNetwork(nn.Module):
    def __init__(self, network: nn.Module, *example: Tensor) -> None:
        super().__init__()
        self.traced = _trace_function(network, network.forward, *example)


class _ServedDenoiser(_ServedNetwork):
    def forward(self, picture: Tensor, hole: Tensor, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        return self.traced(picture, hole, noisy, sigma)


class _ServedRefiner(_ServedNetwork):
    def forward(
        self, proposal: Tensor, proposal_scale: Tensor, hole: Tensor, dropout: Tensor, latent: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.traced(proposal, proposal_scale, hole, dropout, latent)


class _ServedDetector(nn.Module):
    def __init__(self, network: nn.Module, image: Tensor) -> None:
        super().__init__()
        self.traced = _trace_function(network, lambda image: [network(image)], image)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return self.traced(image)


_SERVED_CLASSES: dict[str, Callable[..., nn.Module]] = {
    "generator": _ServedGenerator,
    "denoiser": _ServedDenoiser,
    "refiner": _ServedRefiner,
    "detector": _ServedDetector,
}


def write_torchscript(network: Network, example: Tensors, precision: Precision, path: Path) -> None:
    network = copy.deepcopy(network).requires_grad_(False)
    if precision == "fp16":
        network.half()
    served = _SERVED_CLASSES[get_network_name(type(network))](network, *map(torch.from_numpy, example.values()))
    torch.jit.save(torch.jit.script(served), path)


@torch.no_grad()
def run_torchscript(path: Path, inputs: Tensors) -> list[Tensor]:
    return list(torch.jit.load(path)(**{name: torch.from_numpy(values) for name, values in inputs.items()}))
