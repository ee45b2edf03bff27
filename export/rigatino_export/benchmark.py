"""`rigatino benchmark`: times the graphs on the configured device or Triton, and checks fp16 against fp32."""

import argparse
from functools import partial

import numpy as np

from rigatino.context import RequestContext
from rigatino.models.signatures import MAX_TILE_SIZE, SIGNATURES
from rigatino.runtimes import create_runtime
from rigatino.runtimes.base import Runtime, Tensors
from rigatino.runtimes.onnx_runtime import create_session
from rigatino.runtimes.repository import Repository
from rigatino.settings import Settings
from rigatino_export import parity, torch_benchmark
from rigatino_export.repository_writer import NETWORK_NAMES

_GPU_BATCH_SIZES, _CPU_BATCH_SIZES = (1, 4, 16), (1,)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repeats", type=int, default=20, help="timed calls for each figure (default: 20)")
    parser.add_argument("--torch", action="store_true", help="also time torch, with CUDA graph replay on a GPU")


def run(arguments: argparse.Namespace) -> int:
    """Returns 1 if an fp16 graph exceeds the export's tolerance."""
    settings, repeat_count = Settings.load(), max(1, arguments.repeats)
    repository = Repository.open(settings.model_repository)
    runtime = create_runtime(repository, settings)
    uses_gpu = runtime.uses_gpu("generator")
    batch_sizes = _GPU_BATCH_SIZES if uses_gpu else _CPU_BATCH_SIZES
    print(f"Model {repository.version} on {runtime.description}, in {'fp16' if uses_gpu else 'fp32 or int8'}.")
    print(f"Median time of a batch of {MAX_TILE_SIZE}×{MAX_TILE_SIZE} tiles, including copies:")
    differences = []
    for name in filter(repository.has_graph, NETWORK_NAMES):
        inputs = parity.create_inputs(NETWORK_NAMES[name], (MAX_TILE_SIZE, MAX_TILE_SIZE))
        for batch_size in batch_sizes:
            batch = {key: array[:1].repeat(batch_size, 0) for key, array in inputs.items()}
            duration_ms = torch_benchmark.measure_median_ms(partial(_run_graph, runtime, name, batch), repeat_count)
            print(f"  {name}, batch {batch_size}: {duration_ms:.2f} ms ({1000 * batch_size / duration_ms:.0f} tiles/s)")
        if repository.manifest.graph_format == "onnx":
            differences.append(_compare_precisions(repository, runtime, name, inputs))
            print(f"  {name}: fp16 differs from fp32 by {differences[-1]:.1e}", flush=True)
    if arguments.torch:
        for name in filter(repository.has_graph, ("generator", "generator_large")):
            print(f"{name}:")
            paths = repository.get_checkpoint_path(name), repository.get_checkpoint_path("refiner")
            differences.append(torch_benchmark.run_benchmark(*paths, batch_sizes, repeat_count))
    is_accurate = all(difference <= parity.TOLERANCES["fp16"] for difference in differences)
    if differences:
        print(f"fp16 is {'within' if is_accurate else 'NOT within'} the tolerance of {parity.TOLERANCES['fp16']}.")
    return 0 if is_accurate else 1


def _run_graph(runtime: Runtime, graph_name: str, inputs: Tensors) -> list[np.ndarray]:
    output_names = list(SIGNATURES[NETWORK_NAMES[graph_name]].outputs)
    return list(runtime.run(graph_name, inputs, output_names, RequestContext()).values())


def _compare_precisions(repository: Repository, runtime: Runtime, graph_name: str, inputs: Tensors) -> float:
    """Compares fp16, on the GPU if there is one, with fp32 on the CPU."""
    case = parity.ReferenceCase(inputs, create_session(repository.get_graph_path(graph_name)).run(None, inputs))
    if runtime.uses_gpu(graph_name):
        return parity.compute_difference(_run_graph(runtime, graph_name, inputs), case)
    session = create_session(repository.get_graph_path(graph_name, "fp16"))
    return parity.compute_difference(session.run(None, inputs), case)
