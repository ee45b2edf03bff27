"""Inpainting of a mesh's texture, on patches of its surface that are unfolded across the seams."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import UINT16_MAX, Box, FloatArray, Mask, compute_distance_transform
from rigatino.imaging.image import DecodedImage
from rigatino.masks.components import ConnectedComponents
from rigatino.meshes.loading import load_triangles
from rigatino.meshes.topology import Surface, build_surface
from rigatino.pipeline.interpolation import interpolate_unknown
from rigatino.pipeline.region_statistics import measure_mean_uncertainty
from rigatino.pipeline.results import InferenceResult, RegionStatistics
from rigatino.pipeline.revisions import find_region
from rigatino.pipeline.surface.unfolding import Patch, rasterize_triangles, unfold_patch
from rigatino.schemas.options import Options

_RADII = (128, 256, 512)
_MARGIN = 48  # pixels this close to the patch's border are context only
_CONTEXT_WIDTH = 96
_GUTTER_REACH = 32
_SCORES = ("style_consistency", "review_score")  # of the patches' regions, averaged over the texture's regions


def inpaint_surface(
    inpaint: Callable[..., InferenceResult],
    image: DecodedImage,
    mask: Mask,
    options: Options,
    context: RequestContext,
    protected: Mask | None = None,
) -> InferenceResult:
    """Overwrite the masked texels of `image`. `inpaint(image, mask, options, protected=)` does so for a flat image."""
    assert image.surface is not None
    if image.encoding.shape != image.shape or options.bands is not None or "iterations" in options.maps:
        raise InvalidInputError("extend, bands and maps=iterations do not apply to a mesh.")
    components = ConnectedComponents(mask)
    redo_seeds = {find_region(components, entry[:4]): entry[4] for entry in options.redo}
    reverted = np.zeros_like(mask)
    for entry in options.revert:
        reverted |= components.get_mask(find_region(components, entry))
    with context.measure_stage("unfold"):
        surface = build_surface(load_triangles(image.surface), image.shape)
        labels = rasterize_triangles(surface.corners, image.shape)
    map_names = [name for name in ("aleatoric", "epistemic") if name in options.maps]
    maps = {name: np.zeros(image.shape, np.uint16) for name in ("uncertainty", *_SCORES, *map_names)}
    options = options.model_copy(update={"redo": (), "revert": ()})
    original_values = image.pixels[reverted]
    texture = _Texture(inpaint, image, surface, labels, protected, maps, context)
    texture.fill(mask, options)
    for index, seed in redo_seeds.items():
        texture.fill(components.get_mask(index), options.model_copy(update={"seed": seed}))
    image.pixels[reverted] = original_values
    for values in maps.values():
        values[reverted] = 0
    uncertainty = maps.pop("uncertainty")
    means = [measure_mean_uncertainty(components, values).tolist() for values in (uncertainty, *map(maps.pop, _SCORES))]
    regions = [
        RegionStatistics(box, count, round(mean, 5), round(style, 4), round(score, 5), score > options.threshold)
        for box, count, mean, style, score in zip(components.boxes, components.pixel_counts, *means, strict=True)
        if mean
    ]
    return InferenceResult(mask & ~reverted, uncertainty, sorted(regions, key=lambda item: -item.uncertainty), maps, [])


@dataclass(frozen=True)
class _Texture:
    inpaint: Callable[..., InferenceResult]
    image: DecodedImage
    surface: Surface
    labels: np.ndarray  # from `rasterize_triangles`
    protected: Mask | None
    maps: dict[str, np.ndarray]  # (H, W) uint16, written with the pixels
    context: RequestContext

    def fill(self, mask: Mask, options: Options) -> None:
        unknown = mask.copy()
        seeds = np.flatnonzero(mask & (self.labels > 0))
        # A seed deep in the mask centers the patch on the damage.
        window = Box.from_mask(mask).pad(1, mask.shape)
        rows, columns = np.divmod(seeds, mask.shape[1])
        depths = compute_distance_transform(mask[window.slices])[rows - window.top, columns - window.left]
        seeds = seeds[np.argsort(-depths, kind="stable")]
        while len(seeds):
            with self.context.measure_stage("unfold"):
                patch, masked, targets = self._select_patch(int(seeds[0]), unknown)
            self._fill_patch(patch, masked, targets, unknown, options)
            seeds = seeds[1:][unknown.ravel()[seeds[1:]]]
        if unknown.any():
            self._pad_charts(unknown)

    def _select_patch(self, seed: int, unknown: Mask) -> tuple[Patch, Mask, Mask]:
        """Return a patch that holds the damage at the texel `seed`, its unknown pixels, and those to write back."""
        row, column = divmod(seed, self.image.width)
        for radius in _RADII:
            patch = unfold_patch(self.surface, self.labels[row, column] - 1, row, column, radius, self.image.shape)
            masked = ((patch.weights > 0) & unknown.ravel()[patch.texels]).any(axis=2) | ~patch.weights.any(axis=2)
            core = np.pad(np.ones((2 * (radius - _MARGIN),) * 2, bool), _MARGIN)
            component_labels = cv2.connectedComponents(masked.view(np.uint8))[1]
            is_seed_component = component_labels == component_labels[radius, radius]
            if not (is_seed_component & ~core).any():
                break
        # Distortion grows with the distance from the seed's chart, so damage far from it waits for its own patch.
        is_near = compute_distance_transform(~patch.is_seed_chart) < _RADII[0] - _MARGIN
        is_target = np.zeros(component_labels.max() + 1, bool)
        is_target[component_labels[masked & is_near]] = True
        is_target[component_labels[masked & ~core]] = False
        targets = (is_target[component_labels] | is_seed_component) & core & masked
        window = Box.from_mask(targets).pad(_CONTEXT_WIDTH, masked.shape).slices
        return patch.crop(window), np.ascontiguousarray(masked[window]), targets[window]

    def _fill_patch(self, patch: Patch, masked: Mask, targets: Mask, unknown: Mask, options: Options) -> None:
        """Inpaint `masked`, write the texels under `targets`, and clear those in `unknown`."""
        image = DecodedImage(patch.sample(self.image.pixels).round().astype(self.image.pixels.dtype), self.image.layout)
        if masked.all():
            self.context.add_warning("A part of the mesh is masked entirely, so it was filled with gray.")
            image.pixels[..., : image.layout.color_count] = image.max_value // 2
            maps = {
                name: np.full(masked.shape, 0 if name == "style_consistency" else UINT16_MAX // 2) for name in self.maps
            }
        else:
            protected = None if self.protected is None else (patch.sample(self.protected)[..., 0] > 0) & ~masked
            result = self.inpaint(image, masked, options, protected=protected)
            # Context that an earlier patch inpainted passes its uncertainty on.
            inherited = patch.sample(self.maps["uncertainty"])[..., 0]
            inherited = interpolate_unknown(inherited, ~masked) if inherited[~masked].any() else inherited * ~masked
            maps = {"uncertainty": np.hypot(result.uncertainty, inherited), **result.component_maps}
            for name in _SCORES:
                maps[name] = np.zeros(masked.shape, np.float32)
                for region in sorted(result.regions, key=lambda region: -region.pixel_count):
                    maps[name][region.box.slices] = getattr(region, name) * UINT16_MAX
        texels, positions = _find_writable_texels(patch, targets, unknown)
        rows, columns = np.divmod(texels, self.image.width)
        self.image.pixels[rows, columns] = _interpolate(image.pixels, positions).round()
        coverage = np.maximum(_interpolate(masked[..., None], positions), 1e-6)
        for name, values in self.maps.items():
            levels = _interpolate((maps[name] * masked)[..., None], positions) / coverage
            values[rows, columns] = levels[:, 0].round().clip(1, UINT16_MAX)
        unknown[rows, columns] = False

    def _pad_charts(self, unknown: Mask) -> None:
        """Masked texels between the charts repeat the nearest chart, because renderers filter across its border."""
        is_source = (self.labels > 0) & ~unknown
        window = Box.from_mask(unknown).pad(_GUTTER_REACH, unknown.shape).slices
        if not is_source[window].any():
            window = (slice(None), slice(None))
        is_source, unknown = is_source[window], unknown[window]
        if not is_source.any():
            raise InvalidInputError("No texel of the texture lies on a triangle. Check the mesh's UV coordinates.")
        nearest = cv2.distanceTransformWithLabels(
            (~is_source).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )[1]
        sources = np.divmod(np.flatnonzero(is_source)[nearest[unknown].astype(int) - 1], unknown.shape[1])
        self.image.pixels[window][unknown] = self.image.pixels[window][sources]
        for values in self.maps.values():
            values[window][unknown] = np.maximum(values[window][sources], 1)


def _find_writable_texels(patch: Patch, targets: Mask, unknown: Mask) -> tuple[np.ndarray, FloatArray]:
    """Return flat texel indices and their (N, 2) patch positions. Of several, the one nearest the seed counts."""
    order = np.argsort(patch.ranks[targets])
    texels, positions = patch.texels[targets][order].ravel(), patch.texel_positions[targets][order].reshape(-1, 2)
    candidates = np.flatnonzero(unknown.ravel()[texels] & np.isfinite(positions[:, 0]))
    texels, first_indices = np.unique(texels[candidates], return_index=True)
    return texels, positions[candidates[first_indices]]


def _interpolate(values: np.ndarray, positions: FloatArray) -> FloatArray:
    """Return (N, C) bilinear samples of (h, w, C) `values` at (N, 2) x and y."""
    limits = np.array(values.shape[1::-1]) - 1
    positions = positions.clip(0, limits)
    first = np.minimum(positions.astype(int), limits - 1)
    (left, top), (x_weight, y_weight) = first.T, (positions - first).T[..., None]
    upper = values[top, left] * (1 - x_weight) + values[top, left + 1] * x_weight
    lower = values[top + 1, left] * (1 - x_weight) + values[top + 1, left + 1] * x_weight
    return upper * (1 - y_weight) + lower * y_weight
