"""ONNX graphs through `torch.export`. A graph holds no weights: it reads them from a checkpoint, by offset."""

import copy
import json
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxscript.optimizer
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.export import Dim

from rigatino.models.signatures import PATCH_SIZE, Signature, TensorSpec
from rigatino.runtimes.base import Tensors
from rigatino.runtimes.manifest import Precision
from rigatino.schemas.options import MAX_ITERATIONS
from rigatino_export.onnx_control_flow import skip_unused_iterations
from rigatino_training.checkpoints import get_stored_key
from rigatino_training.networks.generator import Generator
from rigatino_training.networks.registry import Network

# ONNX Runtime 1.19, in Triton 24.10, loads these versions.
OPSET_VERSION, IR_VERSION = 18, 10
_SIZE_MULTIPLE = 32


class _UnrolledGenerator(nn.Module):
    """Runs every iteration, and keeps each tile's state from its last one.

    `skip_unused_iterations` turns the extra outputs into `If` nodes. `torch.cond` is much slower to export.
    """

    def __init__(self, network: Generator) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, mask: Tensor, iterations: Tensor) -> tuple[Tensor, ...]:
        encoded = self.network.encode(image, mask)
        state = self.network.iterate(encoded, self.network.create_state(encoded.shallow), 0)
        hidden_states, conditions = [state.hidden], []
        for step in range(1, MAX_ITERATIONS):
            state = self.network.iterate(encoded, state, step)
            is_active = (iterations > step).to(state.hidden.dtype)[..., None, None]
            hidden_states.append(hidden_states[-1] + is_active * (state.hidden - hidden_states[-1]))
            conditions.append(iterations.max() > step)
        return *self.network.decode(encoded, hidden_states[-1], mask), *conditions, *hidden_states


def trace_network(network: Network, signature: Signature, example: Tensors) -> onnx.ModelProto:
    """Returns an unoptimized fp16 graph, whose initializers have the checkpoint's keys as names."""
    network = copy.deepcopy(network).half().requires_grad_(False)
    rows, columns = Dim("rows", min=2), Dim("columns", min=2)
    axes: dict[int | str, Dim] = {"batch": Dim("batch"), "passes": Dim("passes")}
    axes |= {"height": _SIZE_MULTIPLE * rows, "patch_rows": _SIZE_MULTIPLE // PATCH_SIZE * rows}
    axes |= {"width": _SIZE_MULTIPLE * columns, "patch_columns": _SIZE_MULTIPLE // PATCH_SIZE * columns}
    dynamic_shapes = [[axes.get(n, Dim.STATIC) for n in ("batch", *spec.shape)] for spec in signature.inputs.values()]
    program = torch.export.export(
        _UnrolledGenerator(network) if isinstance(network, Generator) else network,
        tuple(torch.from_numpy(example[name]) for name in signature.inputs),
        dynamic_shapes=dynamic_shapes,
    )
    exported = torch.onnx.export(
        program,
        input_names=list(signature.inputs),
        output_names=list(signature.outputs),
        opset_version=OPSET_VERSION,
        optimize=False,
        verbose=False,
    )
    assert exported is not None
    for name, weight in list(exported.model.graph.initializers.items()):
        weight.name = get_stored_key(name.removeprefix("network."))
    return exported.model_proto


def build_graph(traced: onnx.ModelProto, signature: Signature, precision: Precision) -> onnx.ModelProto:
    """Optimizes a result of `trace_network`. In fp16, the inputs, the outputs and the prefill remain float32."""
    model = copy.deepcopy(traced)
    graph = model.graph
    # As graph inputs, the weights are not folded into constants, so any checkpoint of this architecture fits.
    del graph.initializer[:]
    weights = {weight.name: weight for weight in traced.graph.initializer}
    graph.input.extend(helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in weights.values())
    if precision == "fp32":
        _convert_to_float32(graph)
    model = onnxscript.optimizer.optimize(model)
    graph = model.graph
    used_weights = sorted(weights.keys() & {name for node in graph.node for name in node.input})
    graph.initializer.extend(
        TensorProto(name=name, data_type=TensorProto.FLOAT16, dims=weights[name].dims) for name in used_weights
    )
    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with local paths
    extra_outputs = [output.name for output in graph.output[len(signature.outputs) :]]
    for field in (graph.input, graph.output, graph.value_info, graph.metadata_props):
        del field[:]
    # Triton compares the declared shapes with its configuration.
    graph.input.extend(_describe_tensor(name, spec) for name, spec in signature.inputs.items())
    graph.output.extend(_describe_tensor(name, spec) for name, spec in signature.outputs.items())
    if extra_outputs:
        dtype = TensorProto.FLOAT if precision == "fp32" else TensorProto.FLOAT16
        skip_unused_iterations(graph, extra_outputs[:-MAX_ITERATIONS], extra_outputs[-MAX_ITERATIONS:], dtype)
    if precision == "fp32":
        _cast_weights(graph, set(used_weights))
    model.ir_version = IR_VERSION
    return model


def link_weights(model: onnx.ModelProto, checkpoint_path: Path) -> None:
    """Points `model`'s weights at their bytes in a safetensors file, which must be in the graph's directory."""
    with checkpoint_path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_offset = file.tell()
    for weight in model.graph.initializer:
        if weight.name in header:
            start, end = header[weight.name]["data_offsets"]
            fields = {"location": checkpoint_path.name, "offset": data_offset + start, "length": end - start}
            weight.data_location = TensorProto.EXTERNAL
            del weight.external_data[:]
            for key, value in fields.items():
                weight.external_data.add(key=key, value=str(value))


def _describe_tensor(name: str, spec: TensorSpec) -> onnx.ValueInfoProto:
    dtype = TensorProto.INT32 if spec.dtype == "int32" else TensorProto.FLOAT
    return helper.make_tensor_value_info(name, dtype, ["batch", *spec.shape])


def _convert_to_float32(graph: onnx.GraphProto) -> None:
    """Exact before optimization, when every fp16 constant is still a cast from float32."""
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT


def _cast_weights(graph: onnx.GraphProto, weight_names: set[str]) -> None:
    """Casts in each scope: ONNX Runtime uses its fastest layout only for convolutions with local weights."""
    for index, scope in enumerate(list(walk_scopes(graph))):
        used_names = weight_names & {name for node in scope.node for name in node.input}
        for node in scope.node:
            node.input[:] = [f"{name}.{index}" if name in used_names else name for name in node.input]
        for name in sorted(used_names):
            scope.node.insert(0, helper.make_node("Cast", [name], [f"{name}.{index}"], to=TensorProto.FLOAT))


def walk_scopes(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk_scopes(attribute.g)
