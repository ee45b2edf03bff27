"""Adapter for third-party ONNX generators, such as LaMa and MI-GAN, whose conventions the manifest describes."""

from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from rigatino.context import RequestContext
from rigatino.geometry import FloatArray
from rigatino.models.base import ModelSpec, Prediction, SeedKeys, compute_deviation, run_graph
from rigatino.models.signatures import MAX_TILE_SIZE, SIGNATURES, TILE_SIZES
from rigatino.runtimes.base import Runtime, Tensors
from rigatino.runtimes.manifest import GeneratorEntry
from rigatino.schemas.options import FAST_ITERATIONS, Options

# The graph of the small generator, which estimates the error that a third-party generator does not report.
REFERENCE_GRAPH = "generator"


class OnnxParameters(BaseModel):
    """The `parameters` of a manifest entry. Tensors are NCHW, and images are RGB."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    image_input: str
    mask_input: str  # equal to `image_input` if the mask is a fourth channel of the image
    mask_channel: Literal[0, 3] = 3  # its index in that case
    output: str
    dtype: Literal["float32", "float16", "uint8"]  # of the inputs
    input_range: tuple[float, float]  # black, white
    output_range: tuple[float, float]
    mask_values: tuple[float, float]  # unmasked, masked
    tile_size: int = Field(ge=TILE_SIZES[0], le=2048)

    @field_validator("input_range", "output_range", "mask_values")
    @classmethod
    def _check_distinct(cls, values: tuple[float, float]) -> tuple[float, float]:
        if values[0] == values[1]:
            raise ValueError(f"the two values must differ, but both are {values[0]:g}")
        return values

    def encode_inputs(self, image: FloatArray, mask: FloatArray) -> Tensors:
        """Converts an image in [0, 1] and a mask whose masked pixels are 1. Those pixels become 0 in the image."""
        image = _map_to_range(image, self.input_range) * (1 - mask)
        mask = _map_to_range(mask, self.mask_values)
        if self.dtype == "uint8":
            image = np.rint(image)
        if self.mask_input != self.image_input:
            return {self.image_input: image.astype(self.dtype), self.mask_input: mask.astype(self.dtype)}
        channels = [mask, image] if self.mask_channel == 0 else [image, mask]
        return {self.image_input: np.concatenate(channels, 1).astype(self.dtype)}

    def decode_output(self, output: np.ndarray) -> FloatArray:
        black, white = self.output_range
        return np.clip((output.astype(np.float32) - black) / (white - black), 0, 1)


class OnnxGeneratorModel:
    def __init__(self, name: str, entry: GeneratorEntry, runtime: Runtime) -> None:
        self.parameters, self.runtime = OnnxParameters.model_validate(entry.parameters), runtime
        tile_size = self.parameters.tile_size
        self.spec = ModelSpec(
            name,
            entry.version,
            (entry.graph, REFERENCE_GRAPH),
            tile_sizes=(tile_size,),
            max_native_radius=2 ** (tile_size.bit_length() - 1) // 4,
            uses_texture_transfer=False,
            relative_cost=15 * (tile_size / 512) ** 2,
            is_third_party=True,
        )

    def predict(
        self, image: FloatArray, mask: FloatArray, options: Options, context: RequestContext, seed_keys: SeedKeys
    ) -> Prediction:
        """`predicted_error` is the small generator's, and `epistemic_std` is the deviation from its prediction."""
        tiles, output_name = [], self.parameters.output
        # Published graphs have a fixed batch size of 1, or crop around the mask of the whole batch.
        for index in range(len(image)):
            inputs = self.parameters.encode_inputs(image[[index]], mask[[index]])
            outputs = run_graph(self.runtime, self.spec.graph_names[0], inputs, [output_name], context)
            tiles.append(self.parameters.decode_output(outputs[output_name]))
        inpainted_image = np.where(mask > 0, np.concatenate(tiles), image)
        reference_image, predicted_error = self._predict_reference(image, mask, context)
        deviation = compute_deviation(inpainted_image, np.where(mask > 0, reference_image, image))
        return Prediction(inpainted_image, np.zeros_like(image), predicted_error, deviation)

    def _predict_reference(
        self, image: FloatArray, mask: FloatArray, context: RequestContext
    ) -> tuple[FloatArray, FloatArray]:
        inputs = {
            "picture": _resize_tiles(image * (1 - mask), MAX_TILE_SIZE),
            "hole": (_resize_tiles(mask, MAX_TILE_SIZE) > 0).astype(np.float32),
            "iterations": np.full((len(image), 1), FAST_ITERATIONS, np.int32),
        }
        outputs = run_graph(self.runtime, REFERENCE_GRAPH, inputs, SIGNATURES["generator"].outputs, context)
        return _resize_tiles(outputs["fill"], image.shape[-1]), _resize_tiles(outputs["scale"], image.shape[-1])

    def list_iteration_overrides(self, options: Options) -> list[dict[str, object]]:
        return [{}]


def _map_to_range(values: FloatArray, limits: tuple[float, float]) -> FloatArray:
    return limits[0] + values * (limits[1] - limits[0])


def _resize_tiles(tiles: FloatArray, size: int) -> FloatArray:
    interpolation = cv2.INTER_AREA if size < tiles.shape[-1] else cv2.INTER_LINEAR
    return np.array([[cv2.resize(channel, (size, size), interpolation=interpolation) for channel in t] for t in tiles])
