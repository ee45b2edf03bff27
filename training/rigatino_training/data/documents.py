"""Synthetic documents, tables, screenshots and comics.

The target has no glyph inside the mask, so a network learns to erase text and never to invent it. Rules, outlines,
panels and screentone continue through the mask.
"""

from functools import cache, lru_cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator as Random
from PIL import Image, ImageDraw, ImageFont

from rigatino.geometry import Mask
from rigatino_training.data import synthetic_masks

type Color = list[int]

_FONT_PATTERNS = ("DejaVuSans.ttf", "DejaVuSans[-M]*", "DejaVuSerif[.-]*", "STIXGeneral*", "cm[brst]10*", "cmss10*")
_ALPHABETS = ("eeettaaooiinnsshrdlcumwfgypbvk,.", "EEETTAAOOIINNSSHRDLCUMWFGYPBVK!?", "0123456789.,-")


def create_document(rng: Random, photograph: np.ndarray) -> tuple[np.ndarray, Mask]:
    """Returns a target and a mask of the size of the square uint8 `photograph`, which is one kind of background."""
    size = len(photograph)
    paper, ink = _choose_colors(rng)
    background = np.full_like(photograph, paper)
    line_height = int(10 * 4.5 ** rng.random())
    kind = rng.choice(["page", "table", "screenshot", "comic", "caption"], p=[0.25, 0.2, 0.17, 0.3, 0.08])
    if kind == "table":
        line_height = _draw_table(rng, background, ink, line_height)
    elif kind == "screenshot":
        _draw_panels(rng, background, photograph, paper, ink)
    elif kind == "comic":
        _draw_comic(rng, background, paper, ink)
    elif kind == "caption":
        background = photograph
    text_density = 0.9 if kind == "page" else float(rng.choice([0, 0.3, 0.8]))
    glyphs = _render_text(rng, size, line_height, text_density)
    if kind == "comic":  # lettering is on blank paper only
        is_paper = cv2.inRange(background, np.array(paper), np.array(paper))
        glyphs &= cv2.erode(is_paper, np.ones((11, 11), np.uint8))
    if rng.random() < 0.1:
        mask = synthetic_masks.draw_cracks(rng, (size, size))  # glyphs continue through a crack
    else:
        mask = _draw_text_mask(rng, glyphs, line_height)
        glyphs[mask] = 0
    opacity = glyphs.astype(np.float32) / 255
    target = cv2.blendLinear(np.full_like(background, ink), background, opacity, 1 - opacity)
    return (_simulate_scan(rng, target) if rng.random() < 0.25 else target), mask


def _choose_colors(rng: Random) -> tuple[Color, Color]:
    paper = [255] * 3 if rng.random() < 0.5 else (rng.integers(215, 246) + rng.integers(-10, 11, 3)).tolist()
    ink = [0] * 3 if rng.random() < 0.5 else rng.integers(0, rng.choice([50, 140]), 3).tolist()
    return (ink, paper) if rng.random() < 0.15 else (paper, ink)


def _draw_table(rng: Random, image: np.ndarray, ink: Color, line_height: int) -> int:
    """Returns the row height."""
    size, row_height, thickness = len(image), line_height + int(rng.integers(2, 14)), int(rng.choice([1, 1, 1, 2, 3]))
    color = ink if rng.random() < 0.6 else (np.add(ink, image[0, 0]) // 2).tolist()
    top, left, bottom, right = (rng.integers(size // 4, size=4) * (rng.random(4) < 0.3)).tolist()
    table = image[top : size - bottom, left : size - right]
    stripe = table[0, 0] * rng.choice([1, 1, rng.uniform(0.8, 0.97)])
    for index, row in enumerate(range(0 if top else rng.integers(row_height), size, row_height)):
        if index % 2:
            table[row : row + row_height] = stripe
        table[row : row + thickness] = color
    if rng.random() < 0.8:
        widths = rng.integers(25, 110, 12 if rng.random() < 0.5 else 1) * np.ones(12, int)
        for column in np.cumsum([0 if left else rng.integers(40), *widths]):
            table[:, column : column + thickness] = color
    return row_height


def _draw_panels(rng: Random, image: np.ndarray, photograph: np.ndarray, paper: Color, ink: Color) -> None:
    size = len(image)
    for _ in range(rng.integers(2, 9)):
        top, left = rng.integers(-size // 4, size - 8, 2).clip(min=0)
        bottom, right = top + rng.integers(12, size // 2 + 13), left + rng.integers(24, size + 25)
        panel = image[top:bottom, left:right]
        color = np.add(paper, (rng.integers(0, 256, 3) - paper) * rng.choice([0.1, 0.3, 1]))
        style = rng.random()
        if style < 0.1:
            panel[:] = photograph[top:bottom, left:right]
        elif style < 0.25:
            panel[:] = np.linspace(color, paper, len(panel))[:, None]
        else:
            panel[:] = color
        if rng.random() < 0.4:
            cv2.rectangle(image, (int(left), int(top)), (int(right), int(bottom)), ink, 1)


def _draw_comic(rng: Random, image: np.ndarray, paper: Color, ink: Color) -> None:
    size = len(image)
    line_type = cv2.LINE_AA if rng.random() < 0.6 else cv2.LINE_8
    if rng.random() < 0.7:
        toned = _create_screentone(rng, size)
        if rng.random() < 0.3:
            toned &= synthetic_masks.create_smooth_noise(rng, (size, size), size / 2) > -0.3
        image[toned] = ink
    for _ in range(rng.choice([0, 0, 3, 8, 16])):
        control_points = rng.uniform(-0.2, 1.2, (3, 2)) * size
        t = np.linspace(0, 1, 24)[:, None]
        curve = np.hstack([(1 - t) ** 2, 2 * t * (1 - t), t**2]) @ control_points
        cv2.polylines(image, [(curve * 16).astype(np.int32)], False, ink, int(rng.integers(1, 4)), line_type, 4)
    if rng.random() < 0.5:
        center, axes = (rng.uniform(0.2, 0.8, 2) * size).astype(int), (rng.uniform(0.15, 0.5, 2) * size).astype(int)
        for color, thickness in ((paper, -1), (ink, int(rng.integers(1, 4)))):
            cv2.ellipse(image, center.tolist(), axes.tolist(), 0, 0, 360, color, thickness, line_type)


def _create_screentone(rng: Random, size: int) -> Mask:
    """Dots or hatching with a period of 3 to 14 pixels; True is ink."""
    period = rng.integers(3, 15) if rng.random() < 0.6 else rng.uniform(4, 14)
    positions = (np.arange(size) + rng.integers(14)) * (2 * np.pi / period)
    slope = float(rng.choice([0, 0, 1, rng.uniform(0, 1)]))
    x, y = positions.astype(np.float32), positions.astype(np.float32)[:, None]
    tone = np.cos(x + y * slope)
    if rng.random() < 0.8:
        tone = (tone + np.cos(y - x * slope)) / 2
    return tone > rng.uniform(-0.3, 0.7)


@cache
def _list_fonts() -> list[Path | None]:
    """Matplotlib's bundled text fonts, so that samples do not depend on the machine. None is Pillow's default font."""
    directory = Path(matplotlib.get_data_path()) / "fonts/ttf"
    return [None] * 3 + sorted(path for pattern in _FONT_PATTERNS for path in directory.glob(pattern))


@lru_cache(1024)
def _load_font(path: Path | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


def _render_text(rng: Random, size: int, line_height: int, density: float) -> np.ndarray:
    """Returns (size, size) uint8 glyph opacity. `density` is the fraction of lines that have text."""
    fonts, layer = _list_fonts(), Image.new("L", (size, size))
    font_size = max(7, int(line_height * rng.uniform(0.5, 0.9)))
    font, draw = _load_font(fonts[rng.integers(len(fonts))], font_size), ImageDraw.Draw(layer)
    alphabet = rng.choice(_ALPHABETS, p=[0.6, 0.2, 0.2])
    characters = list(alphabet + " " * int(len(alphabet) * rng.choice([0.2, 0.2, 1])))
    for row in range(-rng.integers(line_height), size, line_height):
        if rng.random() < density:
            text = "".join(rng.choice(characters, int(2.2 * size / font_size * rng.uniform(0.3, 1.1)) + 1))
            draw.text((int(rng.integers(-30, 40)), row), text, 255, font)
    return np.array(layer)


def _draw_text_mask(rng: Random, glyphs: np.ndarray, line_height: int) -> Mask:
    """Rectangles, brush strokes, or the dilated glyphs inside rectangles."""
    size, style = len(glyphs), rng.random()
    if style < 0.25:
        return (synthetic_masks.draw_blobs if style < 0.12 else synthetic_masks.draw_tears)(rng, (size, size))
    mask = np.zeros((size, size), bool)
    for _ in range(rng.integers(1, 4)):
        height = min(size // 2, int(line_height * rng.uniform(0.7, rng.choice([1.5, 5]))))
        width = int(size * rng.uniform(0.1, rng.choice([0.5, 1])))
        top, left = rng.integers(size - height // 2), rng.integers(-width // 4, size - width // 2)
        mask[top : top + height, max(0, left) : left + width] = True
    if style > 0.85:
        outlines = mask & (cv2.dilate(glyphs, np.ones((rng.integers(3, 8),) * 2, np.uint8)) > 0)
        return outlines if outlines.any() else mask
    return mask


def _simulate_scan(rng: Random, image: np.ndarray) -> np.ndarray:
    noise = rng.standard_normal((*image.shape[:2], 1), np.float32) * rng.uniform(0, 3)
    scan = (cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.9)) + noise).round().clip(0, 255).astype(np.uint8)
    _, encoded = cv2.imencode(".jpg", scan, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 100))])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
