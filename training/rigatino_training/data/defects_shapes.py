"""Opacity maps of defects. Each `draw_` function returns a (side, side) uint8 array in which 255 is opaque."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from rigatino_training.data.defects_drawing import (
    OpacityCanvas,
    sample_curve,
    sample_heading,
    sample_log_uniform,
    sample_noise,
)


def _sample_count(rng: Generator, max_count: int) -> int:
    return int(sample_log_uniform(rng, 1, max_count + 1))


def _center_randomly(rng: Generator, points: np.ndarray, side: int) -> np.ndarray:
    return points - points[rng.integers(len(points))] + rng.uniform(0, side, 2)


def draw_scratches(rng: Generator, side: int) -> np.ndarray:
    """Straight or slightly curved lines: in any direction, roughly parallel, or along the film."""
    canvas = OpacityCanvas(side)
    is_along_film = rng.random() < 0.25
    heading = rng.integers(2) * math.pi / 2 if is_along_film else sample_heading(rng)
    heading_std = rng.uniform(0, 0.02) if is_along_film else (0.15, 3.0, 3.0)[rng.integers(3)]
    max_length = 900 if is_along_film else sample_log_uniform(rng, 30, 700)
    bend = 0.0 if is_along_film else (0.0, 0.15, 0.6)[rng.integers(3)]
    max_width, jitter = sample_log_uniform(rng, 0.9, 6), (0.0, 0.0, 0.03, 0.1)[rng.integers(4)]
    is_uniform = rng.random() < 0.55
    for _ in range(_sample_count(rng, 6 if max_length > 250 else 16)):
        direction, length = rng.normal(heading, heading_std), max_length * rng.uniform(0.25, 1)
        points = sample_curve(rng, np.zeros(2), direction, length, bend=bend, jitter=jitter, step=8)
        points = _center_randomly(rng, points, side)
        width, value = max_width * rng.uniform(0.4, 1), min(255, rng.uniform(130, 330))
        if is_uniform:
            canvas.draw_curve(points, width, value)
        else:
            taper = np.sin(np.linspace(0.4, 2.9, len(points)))
            canvas.draw_varying_curve(points, width * taper * rng.uniform(0.3, 1.4, len(points)), value)
    return canvas.to_opacity()


def draw_hairs(rng: Generator, side: int) -> np.ndarray:
    """Smooth curls, from short fibers to long hairs."""
    canvas = OpacityCanvas(side)
    max_length, max_width = sample_log_uniform(rng, 14, 400), sample_log_uniform(rng, 0.8, 3.5)
    for _ in range(_sample_count(rng, 4 if max_length > 100 else 16)):
        length, jitter = max_length * rng.uniform(0.3, 1), (0.0, 0.1, 0.25)[rng.integers(3)]
        heading, bend = sample_heading(rng), rng.uniform(0.5, 3)
        points = sample_curve(rng, np.zeros(2), heading, length, bend=bend, jitter=jitter, step=2)
        width = max_width * rng.uniform(0.5, 1)
        canvas.draw_curve(_center_randomly(rng, points, side), width, min(255, rng.uniform(160, 330)))
    return canvas.to_opacity()


def draw_cracks(rng: Generator, side: int) -> np.ndarray:
    """Jagged, branching lines of varying width, with chips along them."""
    canvas = OpacityCanvas(side)
    jitter, step = rng.uniform(0.12, 0.6), rng.uniform(3, 9)
    max_width, width_std = sample_log_uniform(rng, 0.9, 5), rng.uniform(0, 0.5)
    curves: list[np.ndarray] = []
    for _ in range(_sample_count(rng, 12)):
        length = sample_log_uniform(rng, 30, 400)
        points = sample_curve(rng, np.zeros(2), sample_heading(rng), length, bend=0.3, jitter=jitter, step=step)
        if curves and rng.random() < 0.6:
            parent = curves[rng.integers(len(curves))]
            points, width = points + parent[rng.integers(len(parent))], max_width * rng.uniform(0.2, 0.8)
        else:
            points, width = _center_randomly(rng, points, side), max_width * rng.uniform(0.5, 1)
        curves.append(points)
        widths = width * rng.lognormal(0, width_std, len(points))
        canvas.draw_varying_curve(points, widths, min(255, rng.uniform(130, 380)))
        if rng.random() < 0.25:
            canvas.fill_polygon(points[rng.integers(len(points))] + rng.normal(0, 1.5 + max_width, (6, 2)))
    return _roughen_outline(rng, canvas.to_opacity(), rng.uniform(0, 0.9))


def draw_crack_network(rng: Generator, side: int) -> np.ndarray:
    """The cell boundaries of a distorted Voronoi diagram, as in a cracked emulsion or varnish."""
    subdivision = cv2.Subdiv2D((-side, -side, 3 * side, 3 * side))
    subdivision.insert(rng.uniform(-0.2 * side, 1.2 * side, (int(sample_log_uniform(rng, 8, 90)), 2)).tolist())
    canvas, width = OpacityCanvas(side), sample_log_uniform(rng, 0.6, 2.2)
    for facet in subdivision.getVoronoiFacetList([])[0]:
        outline = np.clip(facet, -4 * side, 4 * side)[: rng.integers(3, 8)]
        canvas.draw_curve(outline, width * rng.uniform(0.5, 1.2), rng.uniform(140, 255))
    return _roughen_outline(rng, canvas.to_opacity(), rng.uniform(1, 3), feature_size=16)


def draw_creases(rng: Generator, side: int) -> np.ndarray:
    """Folds and tears: long bands with ragged edges and gaps."""
    canvas = OpacityCanvas(side)
    for _ in range(_sample_count(rng, 2)):
        heading = sample_heading(rng) if rng.random() < 0.6 else rng.integers(2) * math.pi / 2
        length, jitter = rng.uniform(80, 600), rng.uniform(0, 0.3)
        points = sample_curve(rng, np.zeros(2), heading, length, bend=0.1, jitter=jitter, step=8)
        widths = sample_log_uniform(rng, 2, 10) * rng.lognormal(0, 0.35, len(points))
        canvas.draw_varying_curve(_center_randomly(rng, points, side), widths)
    band = cv2.GaussianBlur(canvas.to_opacity(), (0, 0), rng.uniform(0.8, 2)).astype(np.float32)
    noise = sample_noise(rng, side, 2) + sample_noise(rng, side, 8)
    return np.clip(3 * (band * (1 + rng.uniform(0.1, 0.6) * noise) - 70), 0, 255).astype(np.uint8)


def draw_dust(rng: Generator, side: int) -> np.ndarray:
    """Round, elongated or angular specks, mostly small."""
    canvas = OpacityCanvas(side)
    max_radius, irregularity = sample_log_uniform(rng, 1.2, 9), (0.0, 0.2, 0.4)[rng.integers(3)]
    count = _sample_count(rng, 150 if max_radius < 4 else 40) + 1
    radii = 0.4 + max_radius * rng.random((count, 1)) ** rng.uniform(1, 3)
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    aspect = 1 - rng.uniform(0, 0.7) * rng.random((count, 1))
    outlines = radii * (np.cos(angles) + 1j * aspect * np.sin(angles)) * rng.lognormal(0, irregularity, (count, 12))
    outlines = outlines * np.exp(1j * rng.uniform(0, np.pi, (count, 1)))
    polygons = outlines.view(np.float64).reshape(count, 12, 2) + rng.uniform(0, side, (count, 1, 2))
    for polygon, value in zip(polygons, np.minimum(255, rng.uniform(110, 360, count)).tolist(), strict=True):
        canvas.fill_polygon(polygon, value)
    return canvas.to_opacity()


def draw_flakes(rng: Generator, side: int) -> np.ndarray:
    """Clusters of ragged emulsion losses or mold."""
    feature_size = (4, 8, 16)[rng.integers(3)]
    field = sample_noise(rng, side, feature_size) + 0.45 * sample_noise(rng, side, feature_size // 2)
    field += 0.2 * sample_noise(rng, side, 2) + rng.uniform(0, 0.7) * sample_noise(rng, side, 64)
    threshold = np.quantile(field[::8, ::8], 1 - sample_log_uniform(rng, 0.003, 0.05))
    return np.clip((field - float(threshold)) * rng.uniform(500, 2500), 0, 255).astype(np.uint8)


def draw_sprites(rng: Generator, side: int, sprites: Sequence[np.ndarray]) -> np.ndarray:
    """Rotated and scaled copies of `sprites`, until a random total area is used."""
    opacity = np.zeros((side, side), np.uint8)
    remaining_area = sample_log_uniform(rng, 0.1, 3) * side * side
    for _ in range(_sample_count(rng, 40) + 1):
        sprite = sprites[int(rng.integers(len(sprites)))]
        height, width = sprite.shape
        scale = rng.uniform(0.6, 1.4)
        radius = int(0.5 * scale * math.hypot(height, width)) + 1
        x, y = rng.integers(side, size=2).tolist()
        left, top = max(0, x - radius), max(0, y - radius)
        window = opacity[top : y + radius, left : x + radius]
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), scale)
        matrix[:, 2] += (x - left - width / 2, y - top - height / 2)
        np.maximum(window, cv2.warpAffine(sprite, matrix, window.shape[::-1]), out=window)
        remaining_area -= window.size
        if remaining_area < 0:
            break
    return opacity


def _roughen_outline(rng: Generator, opacity: np.ndarray, amplitude: float, feature_size: int = 4) -> np.ndarray:
    side = len(opacity)
    coordinates = np.arange(side, dtype=np.float32)
    columns = coordinates + amplitude * sample_noise(rng, side, feature_size)
    rows = coordinates[:, None] + amplitude * sample_noise(rng, side, feature_size)
    return cv2.remap(opacity, columns, rows, cv2.INTER_LINEAR)
