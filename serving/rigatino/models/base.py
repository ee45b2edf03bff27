"""The interface between the pipeline and an inpainting model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import FloatArray
from rigatino.models.signatures import TILE_SIZES
from rigatino.runtimes.base import Runtime, Tensors
from rigatino.schemas.options import Options

type SeedKeys = Sequence[Sequence[int]]


class Prediction(NamedTuple):
    inpainted_image: FloatArray  # (B, 3, H, W)
    detail: FloatArray  # (B, 3, H, W), added to `inpainted_image` in proportion to the `texture` option
    predicted_error: FloatArray  # (B, 1, H, W), the expected absolute error
    epistemic_std: FloatArray  # (B, 1, H, W)


@dataclass(frozen=True)
class ModelSpec:
    name: str
    version: str
    graph_names: tuple[str, ...]
    tile_sizes: tuple[int, ...] = TILE_SIZES  # valid heights and widths, in ascending order
    is_stochastic: bool = False  # each seed gives a different sample, so predictions must not be averaged
    max_native_radius: int = 32  # a mask with a larger half-thickness is filled at a reduced scale
    uses_texture_transfer: bool = True  # if False, texture is transferred only to downsampled regions
    relative_cost: float = 1.0  # the duration of one tile, as a multiple of the small generator's
    is_third_party: bool = False


class InpaintingModel(Protocol):
    spec: ModelSpec

    def predict(
        self, image: FloatArray, mask: FloatArray, options: Options, context: RequestContext, seed_keys: SeedKeys
    ) -> Prediction:
        """Inpaints (B, 3, H, W) tiles in [0, 1] where the (B, 1, H, W) `mask` is 1.

        `seed_keys[i]` identifies tile i in its image, so that its random numbers are independent of the batch.
        """

    def list_iteration_overrides(self, options: Options) -> list[dict[str, object]]:
        """Returns the option values for each column of the `iterations` map."""


def compute_deviation(image: FloatArray, reference: FloatArray) -> FloatArray:
    """Returns the (B, 1, H, W) absolute difference, averaged over the channels and 3×3 pixels."""
    differences = np.abs(image - reference).mean(1)
    return np.stack([cv2.blur(difference, (3, 3)) for difference in differences], dtype=np.float32)[:, None]


def run_graph(
    runtime: Runtime,
    graph_name: str,
    inputs: Tensors,
    output_names: Iterable[str],
    context: RequestContext,
    stage: str = "propose",
) -> Tensors:
    """Runs one batch, and records its duration and size on `context`."""
    with context.measure_stage(stage):
        context.batches.append((graph_name, len(next(iter(inputs.values())))))
        return runtime.run(graph_name, inputs, list(output_names), context)
