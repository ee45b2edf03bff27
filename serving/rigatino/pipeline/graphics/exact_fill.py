"""Inpaints the regions whose surroundings determine their content, before any model runs."""

from typing import Any

import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import Box, FloatArray, Mask
from rigatino.masks.components import ConnectedComponents
from rigatino.pipeline.canvas import Canvas, PixelUpdate
from rigatino.pipeline.graphics.flat_colors import LEVEL, find_background_colors
from rigatino.pipeline.graphics.layout import fill_layout
from rigatino.pipeline.graphics.periodic import (
    BAND_WIDTH,
    MAX_OFFSET,
    MIN_PATTERN_STD,
    PROBE_RADIUS,
    fill_periodic,
    has_fine_pattern,
)
from rigatino.pipeline.graphics.screening import screen_regions
from rigatino.pipeline.interpolation import dilate_square
from rigatino.schemas.options import Options
from rigatino.uncertainty.calibration import UncertaintyComponent

# The predicted error of an exact fill is never below the quantization step.
MIN_PREDICTED_ERROR = 0.5 * LEVEL
# These bound the analysis to a multiple of the masked area. The models inpaint the other regions.
MAX_BOX_AREA, MAX_BOX_RATIO, SMALL_BOX_AREA = 8_000_000, 12, 96**2
MAX_PATTERN_AREA = 2_000_000


def fill_exact_regions(
    canvas: Canvas, regions: ConnectedComponents, protected: Mask | None, options: Options, context: RequestContext
) -> list[int]:
    """Returns the indices of the inpainted regions. Their level becomes 0, so that the models treat them as known."""
    filled_indices = []
    rng = np.random.default_rng(options.seed)
    for index in np.flatnonzero(screen_regions(canvas, regions.boxes)).tolist():
        box, pixel_count = regions.boxes[index], regions.pixel_counts[index]
        if box.height * box.width > min(MAX_BOX_AREA, max(SMALL_BOX_AREA, MAX_BOX_RATIO * pixel_count)):
            continue
        context.raise_if_stopped()
        region = regions.crop_mask(index)
        if fill := _fill_region(canvas, box, region, protected, options.texture, rng):
            values, error = fill
            rows, columns = np.nonzero(region)
            slots = canvas.get_slots((rows + box.top) * canvas.bounds.width + columns + box.left)
            components = np.zeros((len(UncertaintyComponent), len(slots)), np.float32)
            components[UncertaintyComponent.PREDICTED_ERROR] = max(error, MIN_PREDICTED_ERROR)
            canvas.blend_pixels(PixelUpdate(slots, values.T, components, np.ones(len(slots), np.float32)))
            canvas.levels[box.slices][region] = 0
            filled_indices.append(index)
    return filled_indices


def _fill_region(
    canvas: Canvas, box: Box, box_region: Mask, protected: Mask | None, texture: float, rng: np.random.Generator
) -> tuple[FloatArray, float] | None:
    """Returns the (n, C) values of the region's pixels and their predicted error."""
    area, region = _pad_region(canvas, box, box_region, BAND_WIDTH)
    band = dilate_square(region, 2 * BAND_WIDTH + 1) & ~canvas.mask[area.slices]
    indices = np.flatnonzero(band)
    if not len(indices):
        return None
    samples = _convert_pixels(canvas, np.divmod(indices[:: len(indices) // 256 | 1], area.width), area)
    if (samples == samples[0]).all() and (_convert_pixels(canvas, band, area) == samples[0]).all():
        return np.tile(samples[0], (int(box_region.sum()), 1)), 0
    backgrounds = find_background_colors(samples)
    is_pattern = box.height * box.width <= MAX_PATTERN_AREA and float(samples.std(0).max()) >= MIN_PATTERN_STD
    if is_pattern:
        row, column = divmod(int(indices[len(indices) // 2]), area.width)
        probe = Box(row, column, row, column).translate(area.top, area.left).pad(PROBE_RADIUS, canvas.mask.shape)
        is_pattern = has_fine_pattern(_convert_pixels(canvas, np.s_[...], probe), canvas.mask[probe.slices])
    if not len(backgrounds) and not is_pattern:
        return None

    area, region = _pad_region(canvas, box, box_region, MAX_OFFSET + min(box.height, box.width, 4 * MAX_OFFSET) // 2)
    values, unknown = _convert_pixels(canvas, np.s_[...], area), canvas.mask[area.slices]
    np.copyto(values, 0, where=unknown[..., None])
    layout = fill_layout(values, region, unknown, backgrounds) if len(backgrounds) else None
    # A table is periodic too, but a copy would have its text.
    if is_pattern and not (layout and layout.has_text):
        excluded = unknown if protected is None else unknown | protected[area.slices]
        if pattern := fill_periodic(values, region, dilate_square(region, 2 * BAND_WIDTH + 1) & ~unknown, excluded):
            return pattern.values[region], pattern.error
    if layout is None:
        return None
    noise = np.float32(texture) * rng.choice(layout.noise, np.count_nonzero(region))
    return layout.values + noise, float(np.hypot(1, texture) * np.abs(layout.noise).mean())


def _pad_region(canvas: Canvas, box: Box, box_region: Mask, margin: int) -> tuple[Box, Mask]:
    area = box.pad(margin, canvas.mask.shape)
    region = np.zeros((area.height, area.width), bool)
    region[box.translate(-area.top, -area.left).slices] = box_region
    return area, region


def _convert_pixels(canvas: Canvas, index: Any, area: Box) -> FloatArray:
    """Returns the pixels at `index` in `area`, in [0, 1]."""
    return np.multiply(canvas.pixels[area.slices][index], 1 / canvas.max_value, dtype=np.float32)
