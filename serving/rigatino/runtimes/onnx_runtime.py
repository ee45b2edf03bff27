"""ONNX Runtime in this process: fp16 on CUDA, int8 or fp32 on the CPU. No other module imports `onnxruntime`."""

import logging
import os
import platform
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

# The library reads this variable on import. disable_telemetry_events() leaves its uploader running.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from rigatino.context import RequestContext
from rigatino.errors import SetupError
from rigatino.runtimes.base import GraphCall, Tensors
from rigatino.runtimes.manifest import Precision
from rigatino.runtimes.repository import Repository

logger = logging.getLogger("rigatino")

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
# The CUDA provider plans every convolution again when a session's input shape changes, so each size has a session.
CUDA_BATCH_SIZES = (1, 4, 16)
GPU_DEVICE_TYPE = "cuda"
# The gain from int8 is measured only on x86-64. A graph without an int8 file runs in fp32.
CPU_PRECISION: Precision = "int8" if platform.machine() in ("x86_64", "AMD64") else "fp32"


class OnnxRuntime:
    # With a single call in flight, small layers and the work between calls leave cores idle.
    max_concurrency = 2

    def __init__(self, repository: Repository, device: str, thread_count: int | None) -> None:
        if repository.manifest.graph_format != "onnx":
            raise SetupError(f"{repository.directory} holds TorchScript, which only Triton serves. Export it as ONNX.")
        self._repository, self._device, self._thread_count = repository, device, thread_count
        self._sessions: dict[tuple[str, int], onnxruntime.InferenceSession] = {}
        self._locks: dict[tuple[str, int], threading.Lock] = {}
        self._uses_cuda = device == "cuda" or (device == "auto" and has_cuda_provider())

    @property
    def batch_size(self) -> int:
        # One tile already occupies a CPU's cores, and a larger batch exceeds its cache.
        return CUDA_BATCH_SIZES[-1] if self._uses_cuda else 1

    @property
    def description(self) -> str:
        return "ONNX Runtime on CUDA" if self._uses_cuda else "ONNX Runtime on the CPU"

    def run(self, graph_name: str, inputs: Tensors, output_names: Sequence[str], context: RequestContext) -> Tensors:
        if not self.uses_gpu(graph_name):
            return dict(zip(output_names, self._get_session(graph_name).run(output_names, inputs), strict=True))

        def run_batch(batch_size: int, batch: Tensors) -> list[np.ndarray]:
            return self._get_session(graph_name, batch_size).run(output_names, batch)

        return dict(zip(output_names, _run_in_fixed_batches(run_batch, inputs), strict=True))

    def run_chain(self, first: GraphCall, second: GraphCall, links: Mapping[str, str]) -> tuple[Tensors, Tensors]:
        def run_batch(batch_size: int, first_batch: Tensors, second_batch: Tensors) -> list[np.ndarray]:
            session = self._get_session(first.graph_name, batch_size)
            devices = dict.fromkeys(first.output_names, "cpu") | dict.fromkeys(links.values(), GPU_DEVICE_TYPE)
            values = _run_with_binding(session, first_batch, {}, devices)
            session = self._get_session(second.graph_name, batch_size)
            linked = {name: values[source] for name, source in links.items()}
            results = _run_with_binding(session, second_batch, linked, dict.fromkeys(second.output_names, "cpu"))
            return [value.numpy() for value in (*(values[name] for name in first.output_names), *results.values())]

        outputs, count = _run_in_fixed_batches(run_batch, first.inputs, second.inputs), len(first.output_names)
        return (
            dict(zip(first.output_names, outputs[:count], strict=True)),
            dict(zip(second.output_names, outputs[count:], strict=True)),
        )

    def check_ready(self, graph_names: Sequence[str]) -> None:
        for graph_name in graph_names:
            self._get_session(graph_name)

    def uses_gpu(self, graph_name: str) -> bool:
        if self._uses_cuda:
            self._get_session(graph_name)  # may fall back to the CPU
        return self._uses_cuda

    def _get_session(self, graph_name: str, batch_size: int = 1) -> onnxruntime.InferenceSession:
        key = graph_name, batch_size
        # Each key has its own lock, so a graph that takes seconds to load delays no other.
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._sessions:
                self._sessions[key] = self._load_graph(graph_name)
            return self._sessions[key]

    def _load_graph(self, graph_name: str) -> onnxruntime.InferenceSession:
        path = self._repository.get_graph_path(graph_name, "fp16" if self._uses_cuda else CPU_PRECISION)
        try:
            return create_session(path, CUDA_PROVIDER if self._uses_cuda else CPU_PROVIDER, self._thread_count)
        except SetupError as error:
            if not self._uses_cuda or self._device == "cuda" or self._sessions:
                raise
            logger.warning("%s Using the CPU; set RIGATINO_DEVICE=cuda to make this an error.", error)
            self._uses_cuda = False
            return self._load_graph(graph_name)


def _run_in_fixed_batches(run_batch: Callable[..., list[np.ndarray]], *inputs: Tensors) -> list[np.ndarray]:
    """Calls `run_batch(batch_size, *batches)` with one of CUDA_BATCH_SIZES at a time, repeating tiles to reach it."""
    total_count, chunks = len(next(iter(inputs[0].values()))), []
    for start in range(0, total_count, CUDA_BATCH_SIZES[-1]):
        count = min(CUDA_BATCH_SIZES[-1], total_count - start)
        size = next(size for size in CUDA_BATCH_SIZES if size >= count)
        rows = slice(start, start + count) if size == count else start + np.arange(size) % count
        batches = [{name: array[rows] for name, array in tensors.items()} for tensors in inputs]
        chunks.append([output[:count] for output in run_batch(size, *batches)])
    return chunks[0] if len(chunks) == 1 else [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


def _run_with_binding(
    session: onnxruntime.InferenceSession,
    host_inputs: Tensors,
    device_inputs: Mapping[str, onnxruntime.OrtValue],
    output_devices: Mapping[str, str],
) -> dict[str, onnxruntime.OrtValue]:
    binding = session.io_binding()
    for name, array in host_inputs.items():
        binding.bind_cpu_input(name, array)
    for name, value in device_inputs.items():
        binding.bind_ortvalue_input(name, value)
    for name, device_type in output_devices.items():
        binding.bind_output(name, device_type)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    return dict(zip(output_devices, binding.get_outputs(), strict=True))


def has_cuda_provider() -> bool:
    return CUDA_PROVIDER in onnxruntime.get_available_providers()


def create_session(
    path: Path, provider: str = CPU_PROVIDER, thread_count: int | None = None
) -> onnxruntime.InferenceSession:
    """Raises SetupError if the graph at `path` does not load on `provider`."""
    if provider == CUDA_PROVIDER:
        if not has_cuda_provider():
            raise SetupError(
                "CUDA requires the onnxruntime-gpu package instead of onnxruntime: run `make install-gpu`."
            )
        onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
    options = onnxruntime.SessionOptions()
    # With 0, ONNX Runtime pins its threads to cores, and a new request thread often starts on one of those.
    options.intra_op_num_threads = thread_count or os.process_cpu_count() or 1
    options.log_severity_level = 3
    # Spinning threads take cores from other tiles and requests.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(path, options, providers=[provider])
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class
        raise SetupError(f"ONNX Runtime cannot load {path}: {error}") from error
    if session.get_providers()[0] != provider:
        raise SetupError("ONNX Runtime could not start CUDA. Check the driver, and the CUDA and cuDNN libraries.")
    session.disable_fallback()
    return session
