"""Coarse-to-fine search for the source patches that best reconstruct the masked cells of a window.

The model's prediction is the guide. Patches are matched on color and roughness, and the guide determines the
low frequencies of the result, so that patches leave no seams and stay close to the prediction.
"""

from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import Box, FloatArray, Mask, compute_distance_transform, downsample_mask
from rigatino.pipeline.interpolation import dilate_square, interpolate_unknown
from rigatino.pipeline.texture.patchmatch import (
    FEATURE_COUNT,
    PATCH_SIZE,
    STRIDE,
    Lattice,
    Sweep,
    update_offsets,
    vote_patches,
)

ROUGHNESS_WEIGHT = 7.0
# At distance d from the mask boundary, the guide determines all structure larger than about d / DEPTH_RATIO.
DEPTH_RATIO = 4.0
# This many octaves above the coarsest matching scale, the guide determines the result at any distance.
GUIDE_OCTAVES = 2
SWEEP_COUNT = 5
# Matching starts at the scale where the mask's half-thickness is at most this, so that a patch spans it.
COARSEST_DEPTH = 12
HALFTONE_DEPTH = 32
SEAM_SIGMA = 3.5
_MIN_SOURCE_COUNT = 16
_COLOR_MEAN = np.array([[1, 1, 1, 0]]) / 3


class Guide(NamedTuple):
    colors: FloatArray  # (h, w, C)
    matching_channels: list[int]  # the three channels of `colors` that patches are compared on
    cell_std: FloatArray  # (h, w): the standard deviation of the pixels within each cell
    predicted_error: FloatArray  # (h, w)
    is_halftone: bool  # if so, the guide has the right tone but not the dots, and only its low frequencies count


class Synthesis(NamedTuple):
    box: Box  # the cells that the arrays cover, which can exceed the window at the bottom and right
    offsets: np.ndarray  # see `patchmatch`
    correction: FloatArray  # (h, w, C), to add to the voted colors
    texture_residual: FloatArray  # (h, w): the distance of the result from the guide
    valid: Mask  # (h, w): the cells for which `offsets` is defined


def synthesize_texture(guide: Guide, target: Mask, excluded: Mask, rng: np.random.Generator) -> Synthesis | None:
    """Reconstructs the `target` cells from those that are not `excluded`. Returns None if there are too few."""
    finest = _Level(_compute_features(guide, excluded), guide.predicted_error, target, excluded)
    if not finest.has_sources:
        return None
    levels = [finest]
    while len(levels) < 2 or levels[-1].max_depth > COARSEST_DEPTH:
        coarser = levels[-1].downsample()
        if not coarser.has_sources:
            break
        levels.append(coarser)
    offsets = levels[-1].initialize_offsets(rng)
    for octave, level in enumerate(reversed(levels)):
        if octave:
            offsets = level.upsample_offsets(offsets, levels[-octave].box)
        # The finest level is the most expensive, and only needs to adjust the offsets that it inherits.
        is_inherited = level is finest and octave and not guide.is_halftone
        sweep_count, search_radius = (1, 4) if is_inherited else (SWEEP_COUNT, 32)
        if guide.is_halftone:
            level.depth += HALFTONE_DEPTH / 2 ** (len(levels) - 1 - octave)
        level.refine_offsets(offsets, sweep_count, search_radius, octave + GUIDE_OCTAVES, rng)

    colors = finest.pad(guide.colors)
    voted = finest.vote(colors, offsets)
    if guide.is_halftone:  # any correction would turn paper and ink gray
        residual = _box_blur(_average_channels(np.abs(colors[finest.box.slices] - voted)), 3)
        return Synthesis(finest.box, offsets, np.zeros_like(voted), residual, finest.valid)
    seam_correction = finest.compute_seam_correction(colors, voted, offsets)
    difference = colors[finest.box.slices] - voted - seam_correction
    guide_correction = finest.compute_guide_correction(difference, len(levels) - 1 + GUIDE_OCTAVES)
    residual = _average_channels(np.abs(guide_correction - difference))
    if guide.cell_std.any():
        residual = np.hypot(residual, 0.8 * finest.vote(finest.pad(guide.cell_std[..., None]), offsets)[..., 0])
    return Synthesis(finest.box, offsets, seam_correction + guide_correction, _box_blur(residual, 3), finest.valid)


def _compute_features(guide: Guide, excluded: Mask) -> FloatArray:
    """Returns three color channels and the roughness, which is interpolated in the mask: the guide is smooth."""
    gray = _average_channels(guide.colors)
    # The square root keeps faint texture significant beside strong edges.
    roughness = _box_blur(
        cv2.sqrt(cv2.addWeighted(cv2.absdiff(gray, _box_blur(gray, 3)), 0.02, guide.cell_std, 0.01, 0)), 5
    )
    roughness = ROUGHNESS_WEIGHT * interpolate_unknown(roughness, ~dilate_square(excluded, 5))
    channels = cv2.split(guide.colors)
    return np.asarray(cv2.merge([*(channels[index] for index in guide.matching_channels), roughness]), np.float32)


class _Level:
    """One level of the image pyramid. Only the sources cover the window; all other work is on the crop `box`."""

    def __init__(self, features: FloatArray, predicted_error: FloatArray, target: Mask, excluded: Mask) -> None:
        # The lattice must end exactly at the border.
        self._padding = [max(PATCH_SIZE - side, side % STRIDE) for side in target.shape]
        self.features, self._predicted_error = self.pad(features), self.pad(predicted_error)
        self._window_target, self._excluded = self._pad_mask(target, False), self._pad_mask(excluded, True)
        self.box = Box.from_mask(target).pad(PATCH_SIZE + STRIDE, self._excluded.shape).downsample(STRIDE).scale(STRIDE)
        self.target = np.ascontiguousarray(self._window_target[self.box.slices])
        self.valid, self.covered = dilate_square(self.target, 3), dilate_square(self.target, 5)
        is_source = ~_find_overlapping_patches(self._excluded)
        active = np.ascontiguousarray(_find_overlapping_patches(self.valid)[::STRIDE, ::STRIDE])
        self.lattice = Lattice(self.box.top, self.box.left, active, is_source, np.flatnonzero(is_source))
        self.has_sources = len(self.lattice.source_indices) >= _MIN_SOURCE_COUNT
        self.depth = compute_distance_transform(self.target)
        self._guide_weights: list[tuple[FloatArray, FloatArray]] = []
        self.max_depth = float(self.depth.max())

    def pad(self, values: FloatArray) -> FloatArray:
        if not any(self._padding):
            return values
        padded = cv2.copyMakeBorder(values, 0, self._padding[0], 0, self._padding[1], cv2.BORDER_REPLICATE)
        return np.asarray(padded, np.float32).reshape(*padded.shape[:2], *values.shape[2:])

    def _pad_mask(self, mask: Mask, value: bool) -> Mask:
        padded = np.full(self.features.shape[:2], value)
        padded[: mask.shape[0], : mask.shape[1]] = mask
        return padded

    def vote(self, source: FloatArray, offsets: np.ndarray) -> FloatArray:
        return vote_patches(source, self.lattice, self.covered, offsets)

    def downsample(self) -> _Level:
        features, predicted_error = (
            np.asarray(cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.float32)
            for values in (self.features, self._predicted_error)
        )
        target, excluded = (downsample_mask(mask, 2) for mask in (self._window_target, self._excluded))
        return _Level(features, predicted_error, target, excluded)

    def initialize_offsets(self, rng: np.random.Generator) -> np.ndarray:
        offsets = np.zeros((*self.lattice.active.shape, 2), np.int32)
        # The sources are blurred too, or the smooth guide would favor smooth ones.
        blurred = _box_blur(self.features, 3)
        target = np.ascontiguousarray(blurred[self.box.slices])
        for index in range(SWEEP_COUNT):
            update_offsets(target, blurred, self.lattice, offsets, _create_sweep(max(blurred.shape[:2]), index, rng))
        return offsets

    def upsample_offsets(self, coarse_offsets: np.ndarray, coarse_box: Box) -> np.ndarray:
        rows, columns = (
            (np.arange(length) + self.box[axis] // STRIDE - 1) // 2 - coarse_box[axis] // STRIDE
            for axis, length in enumerate(self.lattice.active.shape)
        )
        return 2 * coarse_offsets.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    def refine_offsets(
        self, offsets: np.ndarray, sweep_count: int, search_radius: int, octave_count: int, rng: np.random.Generator
    ) -> None:
        """Alternates voting and search.

        The search target stays within the predicted error of the guide. Otherwise one bad match in a smooth region
        grows into a copy of a whole object.
        """
        guide, target = np.ascontiguousarray(self.features[self.box.slices]), self.target.astype(np.float32)
        tolerance = _box_blur(self._predicted_error[self.box.slices] * target, 5) * target
        for index in range(sweep_count):
            difference = guide - self.vote(self.features, offsets)
            difference -= self.compute_guide_correction(difference, octave_count)
            deviation = _box_blur(cv2.transform(np.abs(difference), _COLOR_MEAN) * target, 5)
            difference *= cv2.merge([np.minimum(1, tolerance / (deviation + 1e-6))] * FEATURE_COUNT)
            sweep = _create_sweep(search_radius, index, rng)
            update_offsets(guide - difference, self.features, self.lattice, offsets, sweep)

    def compute_seam_correction(self, colors: FloatArray, voted: FloatArray, offsets: np.ndarray) -> FloatArray:
        """Turns color steps between copied areas into ramps. Within one area, blurring and voting commute."""
        composite = colors.copy()
        cv2.copyTo(voted, self.target.view(np.uint8), composite[self.box.slices])
        kernel_size = (4 * round(SEAM_SIGMA) + 1,) * 2
        blurred = np.asarray(cv2.GaussianBlur(composite, kernel_size, SEAM_SIGMA), np.float32).reshape(colors.shape)
        return blurred[self.box.slices] - self.vote(blurred, offsets)

    def compute_guide_correction(self, difference: FloatArray, octave_count: int) -> FloatArray:
        """Low-pass filters `difference` (guide − vote), with a cutoff frequency that rises toward the mask boundary."""
        sums = [difference]
        for _ in range(octave_count):
            sums.append(_downsample(sums[-1]))
        if not self._guide_weights:
            self._compute_guide_weights(octave_count)
        correction = sums[-1] * self._guide_weights[-1][0]
        for octave in reversed(range(octave_count)):
            upsampled = cv2.pyrUp(correction, dstsize=sums[octave].shape[1::-1])
            correction = np.asarray(upsampled, np.float32).reshape(sums[octave].shape)
            if octave:
                normalization, weight = self._guide_weights[octave - 1]
                correction += weight * (sums[octave] * normalization - correction)
        return correction

    def _compute_guide_weights(self, octave_count: int) -> None:
        """Stores the reciprocal of the covered fraction, and the weight of the guide, from the first octave on."""
        covered, depth = self.covered.astype(np.float32), self.depth
        for octave in range(1, octave_count + 1):
            covered, depth = _downsample(covered), _downsample(depth)
            weight = np.clip(1.5 - depth / (DEPTH_RATIO * 2**octave), 0, 1)
            self._guide_weights.append((np.reciprocal(np.maximum(covered, 1e-6))[..., None], weight[..., None]))


def _create_sweep(search_radius: int, index: int, rng: np.random.Generator) -> Sweep:
    return Sweep(search_radius, backward=index % 2 == 1, seed=int(rng.integers(2**31)))


def _downsample(values: FloatArray) -> FloatArray:
    downsampled = np.asarray(cv2.pyrDown(values), np.float32)
    return np.atleast_3d(downsampled) if values.ndim == 3 else downsampled


def _box_blur(values: np.ndarray, size: int) -> FloatArray:
    return np.asarray(cv2.blur(values, (size, size)), np.float32)


def _average_channels(values: FloatArray) -> FloatArray:
    """Several times as fast as NumPy's mean over a short last axis."""
    return np.asarray(cv2.transform(values, np.full((1, values.shape[2]), 1 / values.shape[2])), np.float32)


def _find_overlapping_patches(mask: Mask) -> Mask:
    """Returns, by top left corner, whether each patch has a true pixel."""
    overlaps = cv2.dilate(mask.view(np.uint8), np.ones((PATCH_SIZE, PATCH_SIZE), np.uint8), anchor=(0, 0))
    return overlaps[: len(mask) - PATCH_SIZE + 1, : mask.shape[1] - PATCH_SIZE + 1] > 0
