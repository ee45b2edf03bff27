"""Inpaints a periodic pattern, such as screentone or hatching, by copying along its own translations."""

from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import Box, FloatArray, Mask
from rigatino.pipeline.graphics.flat_colors import LEVEL
from rigatino.pipeline.interpolation import dilate_square

MAX_OFFSET = 48
OFFSET_COUNT = 24
# Each pixel is the median of this many sources, which rejects a glyph or a line on one of them.
VOTE_COUNT = 3
# The mean squared difference under a translation, as a fraction of that between unrelated pixels.
MAX_MISMATCH = 0.15
# The largest local error when the pixels around the mask are predicted, as a fraction of the pattern's contrast.
MAX_LOCAL_ERROR = 0.4
MIN_PATTERN_STD = 10 * LEVEL
MAX_COARSE_STD_RATIO = 0.3
MAX_MIDTONE_FRACTION = 0.25
PROBE_RADIUS = 24
_PROBE_BLOCK = (17, 17)
_TEMPLATE_RADIUS = 48
BAND_WIDTH = 6


class PeriodicFill(NamedTuple):
    values: FloatArray  # (h, w, C), defined inside the region
    error: float  # the mean absolute error of the same prediction around the region


def has_fine_pattern(values: FloatArray, unknown: Mask) -> bool:
    """A cheap precondition on a small (h, w, C) window: a high contrast that averages out over a short distance."""
    known = (~unknown).view(np.uint8)
    gray = values[..., values.shape[2] // 3] * known
    counts = cv2.boxFilter(known, cv2.CV_32F, _PROBE_BLOCK, normalize=False)
    means = cv2.boxFilter(gray, -1, _PROBE_BLOCK, normalize=False) / np.maximum(counts, 1)
    is_full = (counts > 0.4 * np.prod(_PROBE_BLOCK)).view(np.uint8)
    std, coarse_std = (cv2.meanStdDev(array, mask=mask)[1].item() for array, mask in ((gray, known), (means, is_full)))
    return std >= MIN_PATTERN_STD and coarse_std < MAX_COARSE_STD_RATIO * std


def has_halftone(values: FloatArray, unknown: Mask, region: Mask) -> bool:
    """Returns whether the surroundings of `region` have two tones, and a fine pattern on some side."""
    indices = np.flatnonzero(dilate_square(region, 2 * BAND_WIDTH + 1) & ~unknown)
    gray = values[..., values.shape[2] // 3].take(indices[:: len(indices) // 256 | 1])
    if not len(gray) or (contrast := np.ptp(gray)) < 0.5:
        return False
    if np.mean(np.abs(gray - gray.min() - contrast / 2) < contrast / 4) > MAX_MIDTONE_FRACTION:
        return False
    rows, columns = np.divmod(indices[np.linspace(0, len(indices) - 1, 8).astype(int)], region.shape[1])
    probes = (Box(y, x, y, x).pad(PROBE_RADIUS, region.shape).slices for y, x in zip(rows, columns, strict=True))
    return any(has_fine_pattern(values[probe], unknown[probe]) for probe in probes)


def fill_periodic(values: FloatArray, region: Mask, band: Mask, excluded: Mask) -> PeriodicFill | None:
    """Returns None unless the pattern predicts the `band` of known pixels around `region`."""
    gray = np.asarray(cv2.transform(values, np.full((1, values.shape[2]), 1 / values.shape[2])), np.float32)
    offsets = _find_translations(gray, band, ~excluded)
    # A single edge also matches itself, but in one direction only.
    if len(offsets) < 2 * VOTE_COUNT or np.linalg.eigvalsh(np.cov(offsets.T))[0] < BAND_WIDTH**2:
        return None
    sources = _trace_sources(gray, band, ~excluded & ~band, offsets)
    if sources is None:
        return None
    errors = np.abs(gray.take(sources) - gray) * band
    if cv2.blur(errors, (5, 5)).max() > MAX_LOCAL_ERROR * np.ptp(gray[band]):
        return None
    sources = _trace_sources(gray, region, ~excluded, offsets)
    if sources is None:
        return None
    return PeriodicFill(values.reshape(-1, values.shape[2]).take(sources, 0), float(errors[band].mean()))


def _find_translations(gray: FloatArray, band: Mask, is_source: Mask) -> np.ndarray:
    """Returns the (n, 2) offsets that map the `band` onto itself best, in order of increasing mismatch."""
    row, column = divmod(int(np.argmax(band)), band.shape[1])
    box = Box(row, column, row, column).pad(_TEMPLATE_RADIUS, band.shape)
    variance = float(gray[box.slices][band[box.slices]].var())
    if variance < MIN_PATTERN_STD**2:
        return np.zeros((0, 2), int)
    search = np.s_[box.top : box.bottom + 2 * MAX_OFFSET, box.left : box.right + 2 * MAX_OFFSET]
    weight = np.pad(is_source, MAX_OFFSET)[search].astype(np.float32)
    image = np.pad(gray, MAX_OFFSET)[search] * weight
    template_weight = band[box.slices].astype(np.float32)
    template = gray[box.slices] * template_weight

    def correlate(first: FloatArray, second: FloatArray) -> FloatArray:
        return np.asarray(cv2.matchTemplate(first, second, cv2.TM_CCORR), np.float32)

    counts = correlate(weight, template_weight)
    squares = correlate(image**2, template_weight) - 2 * correlate(image, template) + correlate(weight, template**2)
    mismatch = squares / (2 * variance * np.maximum(counts, 1))
    mismatch[counts < 0.3 * template_weight.sum()] = 1
    mismatch[MAX_OFFSET, MAX_OFFSET] = 0
    is_match = (mismatch < MAX_MISMATCH) & (mismatch <= cv2.erode(mismatch, np.ones((3, 3), np.uint8)) + 1e-3)
    offsets = np.argwhere(is_match) - MAX_OFFSET
    # Among equally good offsets, the longest reach deepest into the mask.
    lengths = np.hypot(*offsets.T)
    order = np.argsort(mismatch[is_match] - 1e-4 * lengths, stable=True)
    offsets = offsets[order[lengths[order] >= BAND_WIDTH]][: OFFSET_COUNT // 2]
    return np.unique(np.concatenate([offsets, -offsets]), axis=0)


def _trace_sources(gray: FloatArray, target: Mask, is_source: Mask, offsets: np.ndarray) -> np.ndarray | None:
    """Returns the (h, w) flat index of each pixel's source, or None if the offsets do not reach the whole `target`."""
    height, width = gray.shape
    sources = np.where(is_source, np.arange(gray.size, dtype=np.int32).reshape(gray.shape), -1)
    sources = np.pad(sources, MAX_OFFSET, constant_values=-1)
    flat_sources, steps = sources.reshape(-1), offsets @ (sources.shape[1], 1)
    pending = np.flatnonzero(np.pad(target, MAX_OFFSET))
    while len(pending):
        votes, counts = np.zeros((len(pending), VOTE_COUNT), np.int32), np.zeros(len(pending), np.intp)
        for step in steps:
            candidates = flat_sources[pending + step]
            accepted = np.flatnonzero((candidates >= 0) & (counts < VOTE_COUNT))
            votes[accepted, counts[accepted]] = candidates[accepted]
            counts[accepted] += 1
        if not counts.any():
            return None
        is_complete = counts == counts.max()
        votes = votes[is_complete, : counts.max()]
        median = np.argsort(gray.take(votes), axis=1)[:, votes.shape[1] // 2]
        flat_sources[pending[is_complete]] = votes[np.arange(len(votes)), median]
        pending = pending[~is_complete]
    return sources[MAX_OFFSET : MAX_OFFSET + height, MAX_OFFSET : MAX_OFFSET + width].clip(min=0)
