"""Static int8 quantization of the spatial convolutions of a generator and of the refiner."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from skimage import data
from torch import Tensor, nn

from rigatino.models.signatures import MAX_TILE_SIZE
from rigatino_export.onnx_export import walk_scopes
from rigatino_training.checkpoints import get_stored_key
from rigatino_training.data.synthetic_masks import draw_random_mask
from rigatino_training.networks.generator import Generator
from rigatino_training.networks.refiner import Refiner

# AVX2 adds pairs of products in 16 bits, which saturate if the weights use all 8 bits.
MAX_WEIGHT_LEVEL = 63
# These generator layers carry the pixels next to the mask, and lose 0.01 to 0.06 dB each in int8.
_FLOAT_LAYERS = ("stem", "at_half", "to_quarter", "up_to_half.mix", "reconstruct", "fill_head")
_CLIPPED_FRACTION = 1e-5  # of the activations, at each end of their range
_CALIBRATION_IMAGES = (data.rocket, data.immunohistochemistry, data.camera, data.brick, data.page, data.coins)


class _Quantizer(NamedTuple):
    scale: np.float32
    zero_point: np.uint8

    @classmethod
    def fit(cls, ranges: list[tuple[float, float]]) -> _Quantizer:
        low, high = min(0, np.min(ranges)), max(1e-6, np.max(ranges))
        return cls(np.float32((high - low) / 255), np.uint8(round(-255 * low / (high - low))))


def quantize_graph(model: onnx.ModelProto, network: Generator | Refiner, generator: Generator) -> onnx.ModelProto:
    """Returns a copy of `network`'s fp32 graph. It derives the int8 weights from the checkpoint when it loads.

    A refiner's activation ranges are measured on the output of `generator`.
    """
    float_layers = _FLOAT_LAYERS if isinstance(network, Generator) else ()
    layers = {
        get_stored_key(f"{name}.weight"): layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1) and name not in float_layers
    }
    ranges = _measure_ranges(network, generator, list(layers.values()))
    model = copy.deepcopy(model)
    biases = {key.removesuffix("weight") + "bias" for key in layers}
    # Innermost first, because rewriting a scope copies its subgraphs.
    for scope in reversed(list(walk_scopes(model.graph))):
        nodes = []
        for node in scope.node:
            # In each scope, a weight is named after its checkpoint key and the scope's index.
            layer = layers.get(node.input[1].rpartition(".")[0]) if node.op_type == "Conv" else None
            if layer is None:
                nodes.append(node)
            else:
                quantizers = (_Quantizer.fit(ranges[layer, side]) for side in ("input", "output"))
                nodes.extend(_quantize_convolution(node, layer, *quantizers))
        del scope.node[:]
        # The casts of replaced biases are unused, and every node lengthens the loading.
        used_names = {name for node in nodes for name in node.input}
        scope.node.extend(
            node
            for node in nodes
            if node.op_type != "Cast" or node.output[0] in used_names or node.input[0] not in biases
        )
    return model


@torch.no_grad()
def _measure_ranges(
    network: Generator | Refiner, generator: Generator, layers: list[nn.Conv2d]
) -> dict[tuple[nn.Module, str], list]:
    """Returns the range of each layer's "input" and "output" for each call, on photographs and a document."""
    ranges = defaultdict(list)

    def record_ranges(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        for side, values in (("input", inputs[0]), ("output", output)):
            ranges[layer, side].append(np.quantile(values.numpy(), [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION]))

    hooks = [layer.register_forward_hook(record_ranges) for layer in layers]
    rng, shape = np.random.default_rng(0), (MAX_TILE_SIZE, MAX_TILE_SIZE)
    for load_image in _CALIBRATION_IMAGES:
        pixels = np.atleast_3d(cv2.resize(load_image(), shape, interpolation=cv2.INTER_AREA))
        image = torch.from_numpy(pixels).permute(2, 0, 1).expand(1, 3, *shape) / 255
        mask = torch.from_numpy(draw_random_mask(rng, shape))[None, None].float()
        if isinstance(network, Refiner):
            proposal = generator(image, mask)
            network.run_trunk(proposal.fill, proposal.scale, mask)
        else:
            network(image, mask)
    for hook in hooks:
        hook.remove()
    return ranges


def _quantize_convolution(
    node: onnx.NodeProto, layer: nn.Conv2d, source: _Quantizer, target: _Quantizer
) -> Iterator[onnx.NodeProto]:
    assert layer.bias is not None
    weight_scale = layer.weight.detach().abs().amax((1, 2, 3)).clamp(min=1e-8).numpy() / MAX_WEIGHT_LEVEL
    constants = {
        "input_scale": source.scale,
        "input_zero": source.zero_point,
        "weight_scale": weight_scale,
        "weight_zero": np.zeros(len(weight_scale), np.int8),
        "output_scale": target.scale,
        "output_zero": target.zero_point,
        "bias": np.rint(layer.bias.detach().numpy() / (weight_scale * source.scale)).astype(np.int32),
    }

    def qualify_names(*names: str) -> list[str]:
        return [f"{node.output[0]}/{name}" for name in names]

    for name, values in constants.items():
        yield helper.make_node("Constant", [], qualify_names(name), value=numpy_helper.from_array(np.asarray(values)))
    inputs = qualify_names("input", "input_scale", "input_zero", "weight", "weight_scale", "weight_zero")
    outputs = qualify_names("output", "output_scale", "output_zero")
    yield helper.make_node("QuantizeLinear", [node.input[1], *inputs[4:]], inputs[3:4], axis=0)
    yield helper.make_node("QuantizeLinear", [node.input[0], *inputs[1:3]], inputs[:1])
    convolution = helper.make_node("QLinearConv", [*inputs, *outputs[1:], *qualify_names("bias")], outputs[:1])
    convolution.attribute.extend(node.attribute)
    yield convolution
    yield helper.make_node("DequantizeLinear", outputs, node.output)
