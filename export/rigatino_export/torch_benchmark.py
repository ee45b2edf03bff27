"""Times the networks in torch, eagerly and as CUDA graphs, and compares fp16 with fp32.

It imports neither ONNX Runtime nor the serving stack: `python -m rigatino_export.torch_benchmark [CHECKPOINT]`.
"""

import copy
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rigatino.models.signatures import DROPOUT_UNITS, LATENT_SIZE, MAX_TILE_SIZE, PATCH_SIZE
from rigatino_training.checkpoints import get_pretrained_path, load_network
from rigatino_training.networks.generator import Generator
from rigatino_training.networks.refiner import Refiner

SAMPLE_COUNT = 20


def measure_median_ms(function: Callable[[], object], repeat_count: int) -> float:
    """`function` must wait for its device. The first call is a warm-up."""
    durations = []
    for _ in range(1 + repeat_count):
        start = time.perf_counter()
        function()
        durations.append(1000 * (time.perf_counter() - start))
    return statistics.median(durations[1:])


def _create_inputs(batch_size: int) -> list[Tensor]:
    """Textured tiles with a rectangular mask, and the refiner's random inputs."""
    rng, size = torch.Generator().manual_seed(0), MAX_TILE_SIZE
    colors = F.interpolate(torch.rand(batch_size, 3, 8, 8, generator=rng), size, mode="bilinear")
    image = 0.9 * colors + 0.1 * torch.rand(colors.shape, generator=rng)
    mask = torch.zeros(batch_size, 1, size, size)
    mask[..., 64:192, 96:160] = 1
    dropout = torch.rand(batch_size, SAMPLE_COUNT, DROPOUT_UNITS, generator=rng)
    latent = torch.randn(batch_size, SAMPLE_COUNT, LATENT_SIZE, size // PATCH_SIZE, size // PATCH_SIZE, generator=rng)
    return [image, mask, dropout, latent]


class _Runner:
    """The generator and an optional refiner, with device-resident inputs and pinned host buffers."""

    def __init__(self, generator: Generator, refiner: Refiner | None, batch_size: int) -> None:
        self.generator, self.refiner = generator, refiner
        self.device = next(generator.parameters()).device
        self.is_cuda = self.device.type == "cuda"
        self.graph: torch.cuda.CUDAGraph | None = None
        inputs = _create_inputs(batch_size)[: 2 if refiner is None else 4]
        self.host_inputs = [tensor.pin_memory() if self.is_cuda else tensor for tensor in inputs]
        self.inputs = [tensor.to(self.device, copy=True) for tensor in inputs]
        self.outputs = self._forward()
        self.host_outputs = [torch.empty(tensor.shape, pin_memory=self.is_cuda) for tensor in self.outputs]

    def _forward(self) -> Sequence[Tensor]:
        image, mask, *noise = self.inputs
        with self.device:  # a CUDA graph cannot capture a copy of a tensor that was created on the CPU
            fill, scale, detail = self.generator(image, mask)
            if self.refiner is None:
                return fill, scale, detail
            return *self.refiner(fill, scale, mask, *noise), detail

    def capture_graph(self) -> None:
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.outputs = self._forward()

    def run(self) -> None:
        if self.graph is None:
            self.outputs = self._forward()
        else:
            self.graph.replay()
        self._synchronize()

    def run_with_copies(self) -> None:
        for device_input, host_input in zip(self.inputs, self.host_inputs, strict=True):
            device_input.copy_(host_input, non_blocking=True)
        self.run()
        for host_output, output in zip(self.host_outputs, self.outputs, strict=True):
            host_output.copy_(output, non_blocking=True)
        self._synchronize()

    def _synchronize(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize()


def _convert_network[N: (Generator, Refiner)](network: N, device: str, dtype: torch.dtype) -> N:
    converted: Any = copy.deepcopy(network)  # the type stubs of `Module.to` lack `memory_format`
    return converted.to(device, dtype, memory_format=torch.channels_last)


@torch.no_grad()
def run_benchmark(generator_path: Path, refiner_path: Path, batch_sizes: Sequence[int], repeat_count: int) -> float:
    """Prints one line for each measurement. Returns the maximum absolute difference of fp16 from fp32 on the CPU."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    generator, refiner = load_network(generator_path, Generator)[0], load_network(refiner_path, Refiner)[0]
    expected = _Runner(generator, refiner, 1).outputs
    half_generator = _convert_network(generator, device, torch.float16)
    half_refiner = _convert_network(refiner, device, torch.float16)
    runner = _Runner(half_generator, half_refiner, 1)
    if runner.is_cuda:
        runner.capture_graph()
        runner.run()
        generator, refiner = half_generator, half_refiner
    differences = [(actual.cpu() - target).abs().max() for actual, target in zip(runner.outputs, expected, strict=True)]
    max_difference = float(torch.stack(differences).max())
    description = f"{torch.cuda.get_device_name()} in fp16" if runner.is_cuda else "the CPU in fp32"
    print(f"torch {torch.__version__} on {description}; fp16 differs from fp32 by {max_difference:.1e}")
    for name, optional_refiner in (("generator", None), ("generator and refiner", refiner)):
        for batch_size in batch_sizes:
            runner = _Runner(generator, optional_refiner, batch_size)
            durations = {"eager": measure_median_ms(runner.run, repeat_count)}
            if runner.is_cuda:
                runner.capture_graph()
                durations["CUDA graph"] = measure_median_ms(runner.run, repeat_count)
                durations["CUDA graph with copies"] = measure_median_ms(runner.run_with_copies, repeat_count)
            columns = [f"{mode} {ms:.2f} ms ({1000 * batch_size / ms:.0f} tiles/s)" for mode, ms in durations.items()]
            print(f"  {name}, batch {batch_size}: {'; '.join(columns)}", flush=True)
    return max_difference


if __name__ == "__main__":
    checkpoint_path = Path(sys.argv[1]) if len(sys.argv) > 1 else get_pretrained_path("generator")
    run_benchmark(checkpoint_path, get_pretrained_path("refiner"), batch_sizes=(1, 8, 16, 64), repeat_count=20)
