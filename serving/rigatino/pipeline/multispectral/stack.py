"""The stages for a stack: project the bands to colors, inpaint those, and reconstruct the bands."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import (
    UINT16_MAX,
    Box,
    FloatArray,
    Mask,
    compute_distance_transform,
    downsample_mask,
    find_clusters,
)
from rigatino.imaging.composite import check_band_indices
from rigatino.imaging.image import RGB, DecodedImage
from rigatino.pipeline.multispectral.projection import Projection, is_valid
from rigatino.pipeline.multispectral.reconstruction import CONTEXT_WIDTH, Neighborhood, sample_points
from rigatino.pipeline.region_statistics import update_region_statistics
from rigatino.pipeline.results import InferenceResult
from rigatino.schemas.options import Options

_CLUSTER_DISTANCE = 64
_BOUNDARY_WIDTH = 3
_SAMPLE_COUNT = 4096
_CELL_SIZE = 32
_MIN_REACH_CELLS = 8
# Float samples whose largest value lies in this range are reflectances, with a full range of 1.
_REFLECTANCE_PEAKS = (0.05, 2)


class _Cluster(NamedTuple):
    window: tuple[slice, slice]
    boundary: Mask
    context: Mask


def inpaint_stack(
    inpaint: Callable[[DecodedImage, Mask], InferenceResult],
    image: DecodedImage,
    mask: Mask,
    options: Options,
    context: RequestContext,
    band_factors: Sequence[float] = (),
) -> InferenceResult:
    """Overwrite the masked pixels of the bands in `options.bands`. `inpaint` does the same for an RGB image.

    `band_factors` multiply the half-widths if there is one for each band and all bands are damaged.
    """
    pixels, band_count = image.pixels, image.pixels.shape[2]
    damaged_bands = sorted(set(options.bands or range(band_count)))
    check_band_indices(damaged_bands, image, "bands")
    if len(damaged_bands) < band_count and image.encoding.shape not in (None, image.shape):
        raise InvalidInputError("bands cannot be combined with extend, because no band exists in the new margins.")
    with context.measure_stage("bands"):
        clusters = [_create_cluster(pixels, mask, box) for box in find_clusters(mask, _CLUSTER_DISTANCE)]
        samples = _collect_samples(pixels, clusters)
        if len(damaged_bands) < band_count:  # the guide bands can reveal a material that only occurs elsewhere
            samples = np.concatenate([samples, _sample_image(pixels, mask, _SAMPLE_COUNT // 2)])
        samples = np.random.default_rng(0).permutation(samples)
        projection = Projection.fit(samples, damaged_bands)
        colors = _project_context(projection, pixels, mask, context)
    result = inpaint(DecodedImage(colors, RGB), mask)

    is_float = pixels.dtype.kind == "f"
    value_range = (0 if samples.min() >= 0 else -np.inf, np.inf) if is_float else (0, image.max_value)
    levels_per_unit = UINT16_MAX / (_find_float_range(pixels, mask) if is_float else image.max_value)
    factors = np.array(band_factors if len(band_factors) == len(damaged_bands) == band_count else 1, np.float32)
    band_uncertainty = np.zeros(pixels.shape, np.float32 if is_float else np.uint16)
    uncertainty = np.zeros(mask.shape, np.uint16)
    for window, boundary, known in clusters:
        if not (filled := result.mask[window]).any():
            continue
        with context.measure_stage("bands"):
            neighborhood = Neighborhood(projection, pixels[window], colors[window], filled, boundary, known)
            spectra = neighborhood.reconstruct_spectra(*value_range)
            half_widths = neighborhood.compute_half_widths(result.uncertainty[window]) * factors
            levels = np.ceil(half_widths * levels_per_unit).clip(1, UINT16_MAX)
            _write_bands(pixels[window], filled, damaged_bands, spectra if is_float else spectra.round())
            _write_bands(band_uncertainty[window], filled, damaged_bands, half_widths if is_float else levels)
            uncertainty[window][filled] = levels.max(axis=1)
    for component_map in result.component_maps.values():
        ratios = uncertainty[result.mask] / np.maximum(result.uncertainty[result.mask], 1)
        component_map[result.mask] = np.minimum(component_map[result.mask] * ratios, UINT16_MAX)
    regions = update_region_statistics(result.regions, mask, uncertainty, options.threshold)
    return result._replace(uncertainty=uncertainty, regions=regions, band_uncertainty=band_uncertainty)


def _create_cluster(pixels: np.ndarray, mask: Mask, box: Box) -> _Cluster:
    window = box.pad(CONTEXT_WIDTH, mask.shape).slices
    distance = compute_distance_transform(~mask[window])
    known = ~mask[window] & (distance <= CONTEXT_WIDTH)
    if pixels.dtype.kind == "f":
        known[known] = is_valid(pixels[window][known]).all(axis=1)
    return _Cluster(window, known & (distance <= _BOUNDARY_WIDTH), known)


def _collect_samples(pixels: np.ndarray, clusters: list[_Cluster]) -> FloatArray:
    """Return (N, C) spectra from the context of all clusters."""
    counts = [int(np.count_nonzero(cluster.context)) for cluster in clusters]
    if not any(counts):
        raise InvalidInputError(
            f"Every pixel within {CONTEXT_WIDTH} pixels of the mask has a NaN or an infinite band. "
            "Add those pixels to the mask, or remove that band."
        )
    samples = [
        pixels[cluster.window][sample_points(cluster.context, 1 + _SAMPLE_COUNT * count // sum(counts))]
        for cluster, count in zip(clusters, counts, strict=True)
    ]
    return np.concatenate(samples, dtype=np.float32)


def _sample_image(pixels: np.ndarray, mask: Mask, count: int) -> FloatArray:
    """Return at most `count` valid spectra from anywhere outside the mask."""
    rows, columns = np.random.default_rng(0).integers(mask.shape, size=(count, 2)).T
    spectra = pixels[rows, columns][~mask[rows, columns]].astype(np.float32)
    return spectra[is_valid(spectra).all(axis=1)]


def _project_context(projection: Projection, pixels: np.ndarray, mask: Mask, context: RequestContext) -> np.ndarray:
    """Return (H, W, 3) uint16 colors. Pixels that are too far from the mask for any model to see stay 0."""
    cells = downsample_mask(mask, _CELL_SIZE)
    # A thick mask is inpainted at a reduced size, so its tiles reach farther.
    reach = _MIN_REACH_CELLS * (1 + min(float(compute_distance_transform(cells).max()), max(cells.shape)))
    is_needed = compute_distance_transform(~cells) <= reach
    colors = np.zeros((*mask.shape, 3), np.uint16)
    for row in np.flatnonzero(is_needed.any(axis=1)).tolist():
        context.raise_if_stopped()
        columns = np.flatnonzero(is_needed[row]).tolist()
        strip = Box(row, columns[0], row + 1, columns[-1] + 1).scale(_CELL_SIZE).slices
        residuals = projection.compute_residuals(pixels[strip].reshape(-1, pixels.shape[2]))
        colors[strip] = projection.encode_colors(residuals).reshape(colors[strip].shape)
    return colors


def _find_float_range(pixels: np.ndarray, mask: Mask) -> float:
    peak = float(np.abs(_sample_image(pixels, mask, _SAMPLE_COUNT)).max(initial=0))
    return 1 if peak == 0 or _REFLECTANCE_PEAKS[0] <= peak <= _REFLECTANCE_PEAKS[1] else peak


def _write_bands(target: np.ndarray, mask: Mask, bands: list[int], values: np.ndarray) -> None:
    spectra = target[mask]
    spectra[:, bands] = values
    target[mask] = spectra
