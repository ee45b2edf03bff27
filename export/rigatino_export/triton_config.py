"""Triton model configurations, generated from the graphs' signatures."""

import numpy as np
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig, ModelInstanceGroup
from tritonclient.utils import np_to_triton_dtype

from rigatino.models.signatures import MAX_BATCH_SIZE, MAX_TILE_SIZE, PATCH_SIZE, Signature, TensorSpec
from rigatino.runtimes.repository import Repository
from rigatino.schemas.options import MAX_ITERATIONS, Options
from rigatino.storage import write_atomically

_BACKENDS = {"onnx": "onnxruntime", "torchscript": "pytorch"}
_WARMUP_SIZES: dict[int | str, int] = {
    "passes": Options.parse({}).samples,
    "height": MAX_TILE_SIZE,
    "width": MAX_TILE_SIZE,
    "patch_rows": MAX_TILE_SIZE // PATCH_SIZE,
    "patch_columns": MAX_TILE_SIZE // PATCH_SIZE,
}


def write_triton_configs(repository: Repository, graph_name: str, signature: Signature, is_batched: bool) -> None:
    """Writes `config.pbtxt` for the CPU, and the file that `tritonserver --model-config-name=gpu` selects.

    Unless `is_batched`, the shapes in `signature` are complete, and the graph gets no dynamic batching or warm-up.
    """
    directory = repository.directory / graph_name
    for file_name, uses_gpu in (("config.pbtxt", False), ("configs/gpu.pbtxt", True)):
        config = _create_config(repository, graph_name, signature, uses_gpu)
        if is_batched:
            _enable_batching(config, signature, (1, 4, 8, MAX_BATCH_SIZE) if uses_gpu else (1,))
        text = text_format.MessageToString(config, use_short_repeated_primitives=True)
        write_atomically(directory / file_name, text.encode())
    if "iterations" in signature.inputs:
        # Zero would skip the later iterations during the warm-up.
        write_atomically(directory / "warmup/iterations", MAX_ITERATIONS.to_bytes(4, "little"))


def _create_config(repository: Repository, graph_name: str, signature: Signature, uses_gpu: bool) -> ModelConfig:
    backend = _BACKENDS[repository.manifest.graph_format]
    file_name = repository.get_graph_path(graph_name, "fp16" if uses_gpu else "int8").name
    config = ModelConfig(name=graph_name, backend=backend, default_model_filename=file_name)
    config.version_policy.all.SetInParent()
    for name, spec in signature.inputs.items():
        config.input.add(name=name, **_describe_tensor(spec))
    for index, (name, spec) in enumerate(signature.outputs.items()):
        # The PyTorch backend identifies an output by its index in the returned tuple.
        config.output.add(name=f"{name}__{index}" if backend == "pytorch" else name, **_describe_tensor(spec))
    if uses_gpu:
        config.instance_group.add(kind=ModelInstanceGroup.KIND_GPU, count=2)
        # The default, 0, benchmarks every cuDNN algorithm for each new batch size.
        if backend == "onnxruntime":
            config.parameters["cudnn_conv_algo_search"].string_value = "1"
    else:
        config.instance_group.add(kind=ModelInstanceGroup.KIND_CPU, count=1)
    return config


def _enable_batching(config: ModelConfig, signature: Signature, warmup_batch_sizes: tuple[int, ...]) -> None:
    config.max_batch_size = MAX_BATCH_SIZE
    config.dynamic_batching.max_queue_delay_microseconds = 500
    for batch_size in warmup_batch_sizes:
        warmup = config.model_warmup.add(name=f"batch of {batch_size}", batch_size=batch_size)
        for name, spec in signature.inputs.items():
            shape = tuple(_WARMUP_SIZES.get(size, size) for size in spec.shape)
            source = {"input_data_file": name} if name == "iterations" else {"zero_data": True}
            warmup.inputs[name].CopyFrom(warmup.Input(**_describe_tensor(spec._replace(shape=shape)), **source))


def _describe_tensor(spec: TensorSpec) -> dict[str, object]:
    data_type = DataType.Value(f"TYPE_{np_to_triton_dtype(np.dtype(spec.dtype))}")
    return {"data_type": data_type, "dims": [size if isinstance(size, int) else -1 for size in spec.shape]}
