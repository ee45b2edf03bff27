"""The return values of the engine."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigatino.geometry import UINT16_MAX, Box, FloatArray, Mask, UncertaintyMap
from rigatino.masks.components import ConnectedComponents
from rigatino.pipeline.canvas import Canvas
from rigatino.uncertainty.calibration import Interval, UncertaintyComponent


class FillResult(NamedTuple):
    canvas: Canvas
    strata: np.ndarray  # for each slot of the canvas
    regions: ConnectedComponents
    exact_indices: list[int]  # the regions that were inpainted without a model
    intervals: list[Interval]  # by `canvas.model_indices`
    texture: float

    def compute_uncertainty(
        self, names: tuple[UncertaintyComponent, ...] = tuple(UncertaintyComponent)
    ) -> UncertaintyMap:
        """Returns half-widths from the components in `names`: 0 outside the mask, and at least 1 inside."""
        canvas = self.canvas
        uncertainty = np.zeros(canvas.mask.shape, np.uint16)
        for slots in canvas.split_slots():
            components = {name: canvas.components[name, slots] for name in names}
            strata, is_thick = self.strata[slots], canvas.model_indices[slots] > 0
            half_widths = self.intervals[0].compute_half_widths(components, strata, self.texture)
            if self.intervals[1] != self.intervals[0] and is_thick.any():
                thick_half_widths = self.intervals[1].compute_half_widths(components, strata, self.texture)
                half_widths = np.where(is_thick, thick_half_widths, half_widths)
            uncertainty.reshape(-1)[canvas.flat_indices[slots]] = np.clip(np.ceil(half_widths), 1, UINT16_MAX)
        return uncertainty

    def copy_uncertainty(self, source: FillResult) -> None:
        """Takes over the components of a result whose mask is a subset of this one's."""
        slots = self.canvas.get_slots(source.canvas.flat_indices)
        self.canvas.components[:, slots], self.strata[slots] = source.canvas.components, source.strata
        self.canvas.model_indices[slots] = source.canvas.model_indices

    def sample_components(self, flat_indices: np.ndarray) -> tuple[FloatArray, np.ndarray]:
        """Returns the (N, 4) uncertainty components in [0, 1] and the (N,) strata of masked pixels."""
        slots = self.canvas.get_slots(flat_indices)
        components = np.divide(self.canvas.components[:, slots].T, UINT16_MAX, dtype=np.float32)
        return components, self.strata[slots]


class RegionStatistics(NamedTuple):
    """One connected component of the mask."""

    box: Box
    pixel_count: int
    uncertainty: float  # the mean half-width, in [0, 1]
    style_consistency: float  # in [0, 1]
    review_score: float  # in [0, 1]
    needs_review: bool  # whether `review_score` exceeds the `threshold` option


class IterationPreview(NamedTuple):
    """The model's prediction after some of its iterations, without refinement or texture."""

    image: NDArray[np.uint8]  # (h, w, 3) sRGB
    uncertainty: UncertaintyMap  # (h, w)


class InferenceResult(NamedTuple):
    mask: Mask  # the inpainted pixels: the request's mask without the reverted regions
    uncertainty: UncertaintyMap
    regions: list[RegionStatistics]  # in order of decreasing uncertainty
    component_maps: dict[str, UncertaintyMap]  # "aleatoric" and "epistemic", if `options.maps` has them
    iterations: list[IterationPreview]  # empty unless `options.maps` has "iterations"
    band_uncertainty: np.ndarray | None = None  # for each band of a multispectral image
