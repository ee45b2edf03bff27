"""`detect=defects`: runs the defect detector on overlapping tiles, at native resolution."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.geometry import Box, Mask
from rigatino.imaging.image import DecodedImage
from rigatino.runtimes.base import Runtime

DETECTOR_GRAPH = "detector"
_MAX_TILE_SIDE = 768  # without the overlap
_OVERLAP = 32
_SIDE_MULTIPLE = 32
_WORK_PER_MEGAPIXEL = 5  # in 256×256 tiles of the small generator

# Hysteresis: a defect needs one pixel above the seed logit, and extends over its neighbors above the edge logit.
# These are the values at a sensitivity of 0.5; each falls by its range from 0 to 1.
_SEED_LOGIT, _SEED_LOGIT_RANGE = 2.5, 6.0
_EDGE_LOGIT, _EDGE_LOGIT_RANGE = 0.9, 2.0


def detect_defects(image: DecodedImage, sensitivity: float, runtime: Runtime, context: RequestContext) -> Mask:
    """Return the pixels that dust, hairs, scratches and cracks cover. `sensitivity` is from 0 to 1."""
    context.add_expected_work(_WORK_PER_MEGAPIXEL * image.height * image.width / 1e6)
    mask = np.zeros(image.shape, bool)

    def detect_in_tile(tile: Box) -> None:
        window = tile.pad(_OVERLAP, image.shape)
        detected = threshold_logits(compute_logits(image, window, runtime, context), sensitivity)
        mask[tile.slices] = detected[tile.translate(-window.top, -window.left).slices]

    rows, columns = (pairwise(_split_evenly(size)) for size in image.shape)
    tiles = [Box(top, left, bottom, right) for (top, bottom), (left, right) in product(rows, columns)]
    context.raise_if_stopped()
    with ThreadPoolExecutor(runtime.max_concurrency) as executor:
        for _ in executor.map(detect_in_tile, tiles, buffersize=runtime.max_concurrency):
            context.raise_if_stopped()
    return mask


def compute_logits(image: DecodedImage, window: Box, runtime: Runtime, context: RequestContext) -> np.ndarray:
    """Return the detector's (h, w) logits for `window` of `image`."""
    rgb = DecodedImage(np.ascontiguousarray(image.pixels[window.slices]), image.layout).to_srgb()
    padding = [(0, -size % _SIDE_MULTIPLE) for size in rgb.shape[:2]]
    tensor = np.pad(rgb.transpose(2, 0, 1), [(0, 0), *padding], mode="symmetric").astype(np.float32, order="C")
    tensor *= 1 / 255
    logits = runtime.run(DETECTOR_GRAPH, {"image": tensor[None]}, ["logits"], context)["logits"]
    return logits[0, 0, : window.height, : window.width]


def threshold_logits(logits: np.ndarray, sensitivity: float) -> Mask:
    is_seed = logits > _SEED_LOGIT - _SEED_LOGIT_RANGE * (sensitivity - 0.5)
    is_candidate = is_seed | (logits > _EDGE_LOGIT - _EDGE_LOGIT_RANGE * (sensitivity - 0.5))
    label_count, label_image = cv2.connectedComponents(is_candidate.view(np.uint8))
    labels = np.asarray(label_image, np.int32)
    has_seed = np.zeros(label_count, bool)
    has_seed[labels[is_seed]] = True
    # The faintest pixels of an edge are undetectable, but a fill would continue their color.
    return cv2.dilate(has_seed.take(labels).view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0


def _split_evenly(size: int) -> list[int]:
    """Return the tile boundaries along an axis of `size` pixels."""
    tile_count = math.ceil(size / _MAX_TILE_SIDE)
    tile_side = math.ceil(size / tile_count / _SIDE_MULTIPLE) * _SIDE_MULTIPLE
    return [*range(0, size, tile_side), size]
