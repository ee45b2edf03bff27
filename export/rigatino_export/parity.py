"""Compares exported graphs with eager torch on photographs."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike
from skimage import data

from rigatino.errors import SetupError
from rigatino.models.refiner import sample_refiner_noise
from rigatino.models.repaint import SIGMA_MAX, SIGMA_MIN, SIGMA_PURE_NOISE
from rigatino.models.signatures import SIGNATURES
from rigatino.runtimes.base import Tensors
from rigatino.runtimes.manifest import Precision
from rigatino.schemas.options import MAX_ITERATIONS, Options
from rigatino_training.data.synthetic_masks import draw_blobs, draw_cracks, draw_strokes
from rigatino_training.networks.registry import Network, get_network_name

# The maximum absolute difference, as a fraction of the outputs' range. One 8-bit level is 0.004.
TOLERANCES: dict[Precision, float] = {"fp32": 2e-4, "fp16": 0.02, "int8": 0.2}
# The checked shapes differ from the traced one, which proves that the axes are dynamic.
TRACE_SHAPE, TILE_SHAPES = (96, 160), [(64, 96), (256, 192)]


class ReferenceCase(NamedTuple):
    inputs: Tensors
    expected_outputs: list[np.ndarray]


def create_inputs(network_name: str, shape: tuple[int, int]) -> Tensors:
    """Returns a batch of three tiles of `shape`, in the order of the network's signature."""
    rng = np.random.default_rng(0)
    photos = [load() for load in (data.astronaut, data.coffee, data.chelsea)]
    pixels = np.stack([cv2.resize(photo, shape[::-1], interpolation=cv2.INTER_AREA) for photo in photos])
    image = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 255
    mask = np.stack([draw(rng, shape) for draw in (draw_strokes, draw_blobs, draw_cracks)], dtype=np.float32)[:, None]
    sigma = np.array([[SIGMA_PURE_NOISE], [SIGMA_MAX], [SIGMA_MIN]], np.float32)
    tensors: Tensors = {
        **dict.fromkeys(("picture", "image", "proposal"), image),
        "hole": mask,
        "iterations": np.array([[MAX_ITERATIONS], [1], [2]], np.int32),
        "noisy": image + sigma[..., None, None] * rng.standard_normal(image.shape, np.float32),
        "sigma": sigma,
        "proposal_scale": 0.01 + 0.05 * mask,
        **sample_refiner_noise(0, 0, Options.parse({}).samples, image.shape),
    }
    return {name: tensors[name] for name in SIGNATURES[network_name].inputs}


@torch.no_grad()
def run_eager(network: Network, inputs: Tensors, precision: Precision = "fp32") -> list[np.ndarray]:
    """Runs each tile alone, so a graph that matches the result is independent of its batch."""
    if precision == "fp16":
        network = copy.deepcopy(network).half()
    results = []
    for tile in zip(*inputs.values(), strict=True):
        arguments = [int(array[0]) if array.dtype == np.int32 else torch.from_numpy(array[None]) for array in tile]
        outputs = network(*arguments)
        results.append(outputs if isinstance(outputs, tuple) else [outputs])
    return [torch.cat(tiles).numpy() for tiles in zip(*results, strict=True)]


def create_reference_case(network: Network, shape: tuple[int, int]) -> ReferenceCase:
    inputs = create_inputs(get_network_name(type(network)), shape)
    return ReferenceCase(inputs, run_eager(network, inputs))


def compute_difference(outputs: Sequence[ArrayLike], case: ReferenceCase) -> float:
    """The maximum absolute difference. An output whose magnitude exceeds 1, such as logits, is scaled to 1."""
    pairs = zip(outputs, case.expected_outputs, strict=True)
    return float(np.max([np.abs(np.asarray(a) - b).max() / max(1, np.abs(b).max()) for a, b in pairs]))


def check_outputs(name: str, outputs: Sequence[ArrayLike], case: ReferenceCase, precision: Precision) -> float:
    """Returns `compute_difference`. Raises SetupError if it exceeds the tolerance of `precision`, or is NaN."""
    difference = compute_difference(outputs, case)
    if not difference <= TOLERANCES[precision]:
        raise SetupError(
            f"{name} differs from eager torch by {difference:.2g}; the tolerance is {TOLERANCES[precision]}. "
            "Nothing was written."
        )
    return difference
