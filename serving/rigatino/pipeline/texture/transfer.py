"""Copies the image's own texture into wide masks, at its full resolution and bit depth."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import UINT16_MAX, Box, FloatArray, Mask, compute_distance_transform, downsample_mask
from rigatino.models.base import ModelSpec
from rigatino.pipeline.canvas import Canvas, Window
from rigatino.pipeline.channels import MATCHING_CHANNELS
from rigatino.pipeline.extension import find_objects
from rigatino.pipeline.graphics.flat_colors import (
    LEVEL,
    compute_color_distance,
    find_flat_colors,
    sample_known_values,
)
from rigatino.pipeline.graphics.glyphs import Glyphs, find_page_glyphs
from rigatino.pipeline.graphics.periodic import PROBE_RADIUS, has_halftone
from rigatino.pipeline.scale_levels import WIDE, find_level_boxes, get_min_radius, unite_boxes
from rigatino.schemas.options import Options
from rigatino.uncertainty.calibration import UncertaintyComponent

# A window with more cells is matched at a coarser scale, and still copied at full resolution.
MAX_CELL_COUNT = 350_000
# A mask of a smaller half-thickness keeps the generator's detail layer only: patches do not lower its LPIPS.
MIN_RADIUS = {"fast": 24, "refined": 20}
# Patches replace the generator's detail between these distances in pixels from the mask boundary.
FADE_START, FADE_END = 1, 11
# They replace it at any distance where this fraction of the expected error is detail lost to downsampling.
LOST_DETAIL_FRACTION = 0.3
# On an extended canvas, patches stay within this fraction of the predicted error, which is large there.
EXTENSION_TOLERANCE = 0.4
HALFTONE_TOLERANCE = 2.0


@dataclass(frozen=True)
class TextureTransfer:
    canvas: Canvas
    spec: ModelSpec  # of the model that inpainted the wide masks
    protected: Mask | None  # never a source
    original_box: Box | None  # the input's position on an extended canvas
    options: Options

    @property
    def min_level(self) -> int:
        """A model whose own detail is realistic needs texture only where it worked at a reduced scale."""
        return WIDE if self.spec.uses_texture_transfer else WIDE + 1

    def texture_canvas(self, context: RequestContext) -> None:
        rng = np.random.default_rng(self.options.seed)
        for block, level in self._split_blocks():
            context.raise_if_stopped()
            if level > WIDE or self.spec.is_stochastic or self._needs_patches(block):
                self._texture_block(block, level, rng)

    def _needs_patches(self, block: Box) -> bool:
        box = block.pad(PROBE_RADIUS, self.canvas.mask.shape)
        wide = self.canvas.levels[box.slices] >= WIDE
        if compute_distance_transform(wide).max() >= MIN_RADIUS[self.options.mode]:
            return True
        return self.options.mode == "refined" and has_halftone(self.canvas.read_window(box, 1, 0).values, wide, wide)

    def _split_blocks(self) -> Iterator[tuple[Box, int]]:
        """Yields disjoint boxes whose size is bounded by their mask's thickness, each with its maximum level."""
        levels = self.canvas.levels
        boxes = find_level_boxes(levels, self.min_level)
        while boxes:
            box = boxes.pop()
            selected = levels[box.slices] >= self.min_level
            if not selected.any():
                continue
            box = Box.from_mask(selected).translate(box.top, box.left)
            level = int(levels[box.slices].max())
            if max(box.height, box.width) <= max(448, 16 * get_min_radius(level, self.spec.max_native_radius)):
                yield box, level
            elif box.height > box.width:
                middle = box.top + box.height // 2
                boxes += [box._replace(bottom=middle), box._replace(top=middle)]
            else:
                middle = box.left + box.width // 2
                boxes += [box._replace(right=middle), box._replace(left=middle)]

    def _texture_block(self, block: Box, level: int, rng: np.random.Generator) -> None:
        # These import Numba, which takes longer than a small request.
        from rigatino.pipeline.texture.patchmatch import PATCH_SIZE, RenderTarget, render_patches
        from rigatino.pipeline.texture.synthesis import Guide, synthesize_texture

        canvas, layout = self.canvas, self.canvas.layout
        area = block.pad(max(48, 4 * get_min_radius(level, self.spec.max_native_radius)), canvas.mask.shape)
        cell_size = 2 if self.options.mode == "fast" and level > WIDE else 1
        while area.height * area.width > MAX_CELL_COUNT * cell_size**2:
            cell_size *= 2
        cells = area.downsample(cell_size)
        area = cells.scale(cell_size)
        window = canvas.read_window(cells, cell_size, max_masked_level=0)
        window = window._replace(mask=downsample_mask(canvas.levels[area.slices] >= WIDE, cell_size))
        slots = canvas.find_slots(block)
        slots = slots[canvas.get_levels(slots) >= self.min_level]
        rows, columns = canvas.get_coordinates(slots)
        cell_indices = (rows - area.top) // cell_size * cells.width + (columns - area.left) // cell_size
        target, model_error, lost_detail = np.zeros((3, cells.height, cells.width), np.float32)
        target.reshape(-1)[cell_indices] = 1
        for array, name in (
            (model_error, UncertaintyComponent.PREDICTED_ERROR),
            (lost_detail, UncertaintyComponent.HIGH_FREQUENCY_DETAIL),
        ):
            array.reshape(-1)[cell_indices] = canvas.components[name][slots] / np.float32(UINT16_MAX)

        samples = sample_known_values(window.values, window.mask)
        if not len(samples):
            return
        predicted_error = np.asarray(cv2.magnitude(model_error, lost_detail), np.float32)
        glyphs = find_page_glyphs(window)
        is_halftone = cell_size == 1 and glyphs is None and has_halftone(window.values, window.mask, target > 0)
        if is_halftone:
            opacity = np.full(window.mask.shape, self.options.texture, np.float32)
            predicted_error *= HALFTONE_TOLERANCE
        else:
            opacity = self._compute_opacity(window, samples, cell_size, lost_detail / (predicted_error + 1e-5))
        if not (opacity * target).any():
            return
        colors = np.ascontiguousarray(window.values[..., : layout.color_count])
        excluded = self._find_excluded_cells(window, glyphs, area, cell_size)
        if self.original_box and unite_boxes([block, self.original_box]) != self.original_box:
            excluded |= find_objects(colors, window.mask)
            predicted_error *= EXTENSION_TOLERANCE
        guide = Guide(colors, MATCHING_CHANNELS[layout.color_space], window.cell_std, predicted_error, is_halftone)
        synthesis = synthesize_texture(guide, target > 0, excluded, rng)
        if synthesis is None:
            return
        opacity = np.pad(opacity, (0, PATCH_SIZE), "edge")[synthesis.box.slices]
        cell_values = np.dstack([synthesis.correction, opacity * synthesis.valid, synthesis.texture_residual])
        origin = synthesis.box.scale(cell_size).translate(area.top, area.left)
        render_target = RenderTarget(canvas.pixels, canvas.max_value, origin.top, origin.left, rows, columns)
        residuals = UINT16_MAX * render_patches(render_target, synthesis.offsets, cell_size, cell_values)
        stored = canvas.components[UncertaintyComponent.TEXTURE_RESIDUAL]
        stored[slots] = np.minimum(np.hypot(stored[slots], residuals), UINT16_MAX)

    def _compute_opacity(
        self, window: Window, samples: FloatArray, cell_size: int, lost_fraction: np.ndarray
    ) -> FloatArray:
        opacity = np.full(window.mask.shape, self.options.texture, np.float32)
        if not self.spec.is_stochastic:
            # The generator's detail continues the mask boundary better than a copy does, unless it was downsampled.
            fade = (cell_size * compute_distance_transform(window.mask) - FADE_START) / (FADE_END - FADE_START)
            opacity *= np.maximum(fade, lost_fraction / LOST_DETAIL_FRACTION).clip(0, 1)
        for color in find_flat_colors(samples)[0]:
            # A flat area has no texture, and neither have the rules and outlines on it.
            is_flat = (compute_color_distance(window.values, color) < 0.5 * LEVEL).view(np.uint8)
            flat_area = cv2.dilate(cv2.erode(is_flat, np.ones((11, 11), np.uint8)), np.ones((17, 17), np.uint8))
            opacity[flat_area > 0] = 0
        return opacity

    def _find_excluded_cells(self, window: Window, glyphs: Glyphs | None, area: Box, cell_size: int) -> Mask:
        """Returns the cells that are no source: inpainted, protected or transparent ones, and glyphs."""
        excluded = window.mask.copy() if glyphs is None else window.mask | glyphs.mask
        if self.protected is not None:
            excluded |= downsample_mask(self.protected[area.slices], cell_size)
        if self.canvas.layout.has_extra_channel:
            excluded |= window.values[..., -1] == 0
        return excluded
