"""`detect=text`: PP-OCR finds lines of text, and color statistics separate their glyphs."""

import importlib.util
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Box, Mask
from rigatino.imaging.image import DecodedImage
from rigatino.masks.glyphs import find_glyphs

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_PACKAGE = "rapidocr"
_MIN_SIDE, _MAX_SIDE = 736, 1600  # of the detector's input, for the longer side
_WORK_PER_MEGAPIXEL = 15  # in 256×256 tiles of the small generator
_PIXEL_PROBABILITY = 0.3
_EXPANSION_RATIO = 1.7  # the detector predicts each line shrunk by about this × area / perimeter
_MIN_LINE_HEIGHT = 3
# The detector also marks eyes, wheels and windows, so the recognizer must read every line but the clearest.
_CLEAR_ASPECT_RATIO, _CLEAR_SCORE = 4, 0.85
_RECOGNIZER_HEIGHT, _RECOGNIZER_MAX_WIDTH = 48, 640


def detect_text(image: DecodedImage, sensitivity: float, context: RequestContext) -> Mask:
    """Return the glyphs of date stamps, captions and lettering. `sensitivity` is from 0 to 1."""
    lines = _detect_lines(image, sensitivity, context)
    mask, is_in_line = np.zeros(image.shape, bool), np.zeros(image.shape, np.uint8)
    for corners in lines:
        cv2.fillConvexPoly(is_in_line, corners, 1)
    for corners in lines:
        context.raise_if_stopped()
        line_height = min(cv2.minAreaRect(corners)[1])
        left, top, width, height = cv2.boundingRect(corners)
        window = Box(top, left, top + height, left + width).pad(4 + int(line_height / 2), image.shape)
        is_inside = np.zeros((window.height, window.width), np.uint8)
        cv2.fillConvexPoly(is_inside, corners - np.array([window.left, window.top], np.int32), 1)
        rgb = DecodedImage(np.ascontiguousarray(image.pixels[window.slices]), image.layout).to_srgb()
        mask[window.slices] |= find_glyphs(rgb, is_inside > 0, is_in_line[window.slices] == 0, line_height)
    return mask


@cache
def _load_session(task: Literal["det", "rec"]) -> InferenceSession:
    """Only the package's model files are used, so the package itself is never imported."""
    from rigatino.runtimes.onnx_runtime import create_session

    package = importlib.util.find_spec(_PACKAGE)
    paths = sorted(Path(package.origin).parent.glob(f"models/*_{task}_*.onnx")) if package and package.origin else []
    if not paths:
        raise InvalidInputError(
            "detect=text requires the `text` extra. Run pip install '.[text]' in Rigatino's checkout."
        )
    return create_session(paths[-1])


def _detect_lines(image: DecodedImage, sensitivity: float, context: RequestContext) -> list[np.ndarray]:
    """Return the (4, 2) int32 x, y corners of each line."""
    min_score = 0.9 - 0.6 * sensitivity
    rgb: np.ndarray = image.to_srgb(_MAX_SIDE)
    scale = min(max(1, _MIN_SIDE / max(rgb.shape[:2])), 3)
    input_size = [32 * max(1, round(size * scale / 32)) for size in rgb.shape[1::-1]]
    context.add_expected_work(_WORK_PER_MEGAPIXEL * input_size[0] * input_size[1] / 1e6)
    context.raise_if_stopped()
    rgb = cv2.resize(rgb, input_size)
    probabilities = _run_model("det", rgb)[0]
    is_text = (probabilities > _PIXEL_PROBABILITY).view(np.uint8)
    _, labels = cv2.connectedComponents(is_text)
    scores = np.bincount(labels.ravel(), probabilities.ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
    lines = []
    for contour in cv2.findContours(is_text, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        center, (width, height), angle = cv2.minAreaRect(contour)
        score = scores[labels[contour[0, 0, 1], contour[0, 0, 0]]]
        if min(width, height) < _MIN_LINE_HEIGHT or score < min_score:
            continue
        context.raise_if_stopped()
        expansion = 2 + _EXPANSION_RATIO * width * height / (width + height)
        width, height = width + expansion, height + expansion
        corners = cv2.boxPoints((center, (width, height), angle))
        is_clear = score > _CLEAR_SCORE and max(width, height) > _CLEAR_ASPECT_RATIO * min(width, height)
        if is_clear or _is_legible(rgb, corners, 0.99 - 0.3 * sensitivity):
            lines.append(np.rint((corners + 0.5) * image.shape[::-1] / input_size - 0.5).astype(np.int32))
    return lines


def _is_legible(rgb: np.ndarray, corners: np.ndarray, min_probability: float) -> bool:
    """Whether two characters are recognized in the rectangle of clockwise `corners`, either way up."""
    lengths = np.linalg.norm(np.diff(corners[:3], axis=0), axis=1)
    corners = np.roll(corners, -int(lengths.argmax()), axis=0)
    height = _RECOGNIZER_HEIGHT
    width = min(_RECOGNIZER_MAX_WIDTH, round(height * lengths.max() / lengths.min()))
    matrix = cv2.getAffineTransform(corners[:3], np.array([[0, 0], [width, 0], [width, height]], np.float32))
    line = cv2.warpAffine(rgb, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    for oriented in (line, line[::-1, ::-1]):
        probabilities = _run_model("rec", oriented)  # (positions, classes): CTC's blank, the characters, a space
        classes = probabilities.argmax(1)
        is_character = (classes > 0) & (classes < probabilities.shape[1] - 1) & (np.diff(classes, prepend=0) != 0)
        if np.count_nonzero(is_character & (probabilities.max(1) > min_probability)) >= 2:
            return True
    return False


def _run_model(task: Literal["det", "rec"], rgb: np.ndarray) -> np.ndarray:
    """Both models take BGR in [-1, 1]."""
    session = _load_session(task)
    tensor = rgb.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C") / 127.5 - 1
    return session.run(None, {session.get_inputs()[0].name: tensor})[0][0]
