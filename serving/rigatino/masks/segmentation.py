"""Object selection by points and a box, with SAM 2.1."""

import hashlib
import threading
from collections import OrderedDict

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Mask
from rigatino.imaging.image import DecodedImage
from rigatino.masks.shapes import resolve_box
from rigatino.runtimes.base import Runtime, Tensors
from rigatino.schemas.options import Options

ENCODER_GRAPH, DECODER_GRAPH = "sam_encoder", "sam_decoder"
EMBEDDING_NAMES = ("fine_embedding", "medium_embedding", "coarse_embedding")
INPUT_SIDE = 1024
MAX_EMBEDDINGS = 8  # 16 MB each
MAX_EMBEDDINGS_PER_CLIENT = 4

_EXCLUDED, _INCLUDED, _BOX_START, _BOX_END = range(4)  # SAM's point labels
_ENCODER_WORK = 60  # in 256×256 tiles of the small generator
_MAX_SCORE_DEFICIT = 0.25  # a larger candidate is preferred within this much predicted IoU of the best
_MIN_STABILITY = 0.55
# A click on a hand or a door gives the person or the car a low score, but a sharp outline.
_SHARP_STABILITY, _MIN_SHARP_SCORE = 0.85, 0.03
_MAX_OBJECT_FRACTION = 0.5
_MIN_FRAGMENT_FRACTION = 0.03


class EmbeddingCache:
    """A thread-safe LRU cache. Clients share no entry, so that latency does not reveal another client's images."""

    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[str, bytes], Tensors] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, client_id: str, digest: bytes) -> Tensors | None:
        with self._lock:
            if (client_id, digest) in self._entries:
                self._entries.move_to_end((client_id, digest))
            return self._entries.get((client_id, digest))

    def put(self, client_id: str, digest: bytes, embeddings: Tensors) -> None:
        with self._lock:
            self._entries[client_id, digest] = embeddings
            client_keys = [key for key in self._entries if key[0] == client_id]
            if len(client_keys) > MAX_EMBEDDINGS_PER_CLIENT:
                del self._entries[client_keys[0]]
            elif len(self._entries) > MAX_EMBEDDINGS:
                self._entries.popitem(last=False)


def build_prompt(options: Options, shape: tuple[int, int]) -> Tensors:
    """Return SAM's (1, N, 2) points and (1, N) labels. Raises InvalidInputError for a prompt outside the image."""
    height, width = shape
    points: list[tuple[float, float]] = []
    labels: list[int] = []
    if options.select_box:
        top, left, bottom, right = resolve_box(options.select_box, shape, "select_box")
        points += [(left, top), (right - 1, bottom - 1)]
        labels += [_BOX_START, _BOX_END]
    for field, label in (("select_points", _INCLUDED), ("exclude_points", _EXCLUDED)):
        for x, y in getattr(options, field):
            if not (0 <= x < width and 0 <= y < height):
                raise InvalidInputError(f"{field} has the point {x:g},{y:g}, outside the {width}×{height} image.")
            points.append((x, y))
            labels.append(label)
    scaled_points = (np.array([points]) + 0.5) * INPUT_SIDE / (width, height) - 0.5
    return {"points": scaled_points.astype(np.float32), "labels": np.array([labels], np.int32)}


def select_object(
    image: DecodedImage, prompt: Tensors, runtime: Runtime, cache: EmbeddingCache, context: RequestContext
) -> Mask:
    """Return the object that `prompt` identifies. Raises InvalidInputError if there is none."""
    embeddings = _get_embeddings(image, runtime, cache, context)
    context.raise_if_stopped()
    outputs = runtime.run(DECODER_GRAPH, embeddings | prompt, ("logits", "scores"), context)
    logits, scores = outputs["logits"][0], outputs["scores"][0]
    index = _select_candidate(logits, scores) if prompt["labels"].size == 1 else 0
    included_points = prompt["points"][prompt["labels"] == _INCLUDED] * len(logits[index]) / INPUT_SIDE
    logits = _remove_fragments(logits[index], included_points.astype(int).clip(0, len(logits[index]) - 1))
    # Quantized before the resize, so that a large image needs one byte for each pixel.
    levels = np.clip(128 + 8 * logits, 0, 255).astype(np.uint8)
    mask = cv2.resize(levels, image.shape[::-1], interpolation=cv2.INTER_LINEAR) > 128
    if not mask.any():
        raise InvalidInputError(
            "The selection is empty: select_points and select_box identify no object. "
            "Add a point on the object, or remove one from exclude_points."
        )
    return mask


def _get_embeddings(image: DecodedImage, runtime: Runtime, cache: EmbeddingCache, context: RequestContext) -> Tensors:
    hasher = hashlib.sha256(repr((image.pixels.shape, image.layout)).encode())
    hasher.update(image.pixels.data)
    digest = hasher.digest()
    embeddings = cache.get(context.client_id, digest)
    if embeddings is None:
        context.add_expected_work(_ENCODER_WORK)
        context.raise_if_stopped()
        resized = cv2.resize(image.to_srgb(INPUT_SIDE), (INPUT_SIDE, INPUT_SIDE), interpolation=cv2.INTER_LINEAR)
        tensor = resized.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 255
        embeddings = runtime.run(ENCODER_GRAPH, {"image": tensor}, EMBEDDING_NAMES, context)
        cache.put(context.client_id, digest, embeddings)
    return embeddings


def _select_candidate(logits: np.ndarray, scores: np.ndarray) -> int:
    """One point is ambiguous between a part and the whole. Removal means the whole, so prefer the largest."""
    fractions = (logits > 0).mean((1, 2))
    stability = (logits > 1).sum((1, 2)) / np.maximum((logits > -1).sum((1, 2)), 1)
    best = 1 + int(scores[1:].argmax())
    is_plausible = (scores > scores[best] - _MAX_SCORE_DEFICIT) & (stability > _MIN_STABILITY)
    is_plausible |= (scores > _MIN_SHARP_SCORE) & (stability > _SHARP_STABILITY)
    is_plausible &= fractions < _MAX_OBJECT_FRACTION
    is_plausible[0], is_plausible[best] = False, True  # mask 0 is for prompts of several points
    return int((fractions * is_plausible).argmax())


def _remove_fragments(logits: np.ndarray, included_points: np.ndarray) -> np.ndarray:
    """Remove small islands that hold none of the (N, 2) x, y `included_points`, and fill small holes."""
    logits = logits.copy()
    min_area = _MIN_FRAGMENT_FRACTION * np.count_nonzero(logits > 0)
    for sign, area_limit in ((1, min_area), (-1, min_area / 3)):
        _, labels, statistics, _ = cv2.connectedComponentsWithStats((sign * logits > 0).view(np.uint8))
        is_fragment = statistics[:, cv2.CC_STAT_AREA] < area_limit
        is_fragment[0] = False
        if sign > 0:
            is_fragment[labels[included_points[:, 1], included_points[:, 0]]] = False
        logits[is_fragment[labels]] = -sign
    return logits
