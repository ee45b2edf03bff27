"""Hard negatives: scene content that is as thin or small as a defect, but has structure that defects lack.

Each `add_` function takes and returns a square (side, side, 3) uint8 image.
"""

import math
import string

import cv2
import numpy as np
from numpy.random import Generator

from rigatino_training.data.defects_drawing import (
    OpacityCanvas,
    blend_color,
    sample_curve,
    sample_heading,
    sample_log_uniform,
    sample_noise,
)

_CHARACTERS = np.array(list(string.ascii_letters + 2 * string.digits + ".,:'-/" + 12 * " "))


def _blend_behind_foreground(rng: Generator, image: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Draw a dark silhouette over the brighter regions only, as if they were sky."""
    gray = cv2.blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (5, 5))
    is_sky = gray > gray.mean() * rng.uniform(0.7, 1)
    return blend_color(image, rng.uniform(10, 70) + rng.normal(0, 6, 3), opacity * is_sky, rng.uniform(0.6, 1))


def add_wires(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Sagging cables that run from a pole to beyond the image."""
    side = len(image)
    canvas, position = OpacityCanvas(side), np.linspace(0, 1, 24)[:, None]
    pole, spacing = rng.uniform((-0.3 * side, 0), (1.3 * side, 0.7 * side)), rng.uniform(4, 18)
    count, width = rng.integers(2, 7), rng.uniform(0.5, 2)
    for direction in (-1, 1):
        span, sag = np.array([direction * 1.5, rng.normal(0, 0.5)]) * side, rng.uniform(0, 50)
        for index in range(count):
            offset = np.array([0, index * spacing])
            points = pole + offset * (1 - 0.4 * position) + position * span + position * (1 - position) * (0, 4 * sag)
            canvas.draw_curve(points, width)
    canvas.draw_curve(pole + np.array([[0, -8], [rng.normal(0, 6), 2 * side]]), rng.uniform(4, 9))
    return _blend_behind_foreground(rng, image, canvas.to_opacity())


def add_branches(rng: Generator, image: np.ndarray) -> np.ndarray:
    """A tree that enters from outside the image and tapers at each fork."""
    side = len(image)
    canvas, heading = OpacityCanvas(side), sample_heading(rng)
    root = side * (0.5 - 0.65 * np.array([math.cos(heading), math.sin(heading)]))
    branches = [(root, heading, side * rng.uniform(0.35, 0.55), rng.uniform(4, 10))]
    for index in range(31):
        start, heading, length, width = branches[index]
        points = sample_curve(rng, start, heading, length, bend=0.3, jitter=0.1, step=12)
        canvas.draw_curve(points, width)
        branches.append((points[-1], heading + rng.normal(0, 0.35), 0.72 * length, 0.65 * width))
        branches.append((points[len(points) // 2], heading + rng.normal(0, 0.9), 0.65 * length, 0.5 * width))
    return _blend_behind_foreground(rng, image, canvas.to_opacity())


def add_whiskers(rng: Generator, image: np.ndarray) -> np.ndarray:
    """One or two fans of tapering arcs with a common origin."""
    side = len(image)
    canvas, center, heading = OpacityCanvas(side), rng.uniform(0.2, 0.8, 2) * side, rng.normal(0, 0.4)
    max_length, width = rng.uniform(35, 150), rng.uniform(0.7, 1.8)
    position = np.linspace(0, 1, 9)
    for direction in (1, -1)[: rng.integers(1, 3)]:
        droop = rng.uniform(0, 0.3)
        for angle in np.linspace(-0.35, 0.45, rng.integers(5, 11)):
            arc = np.exp(1j * (angle + rng.normal(0, 0.05) + droop * position))
            arc *= max_length * (0.15 + position * rng.uniform(0.6, 1))
            points = (direction * arc.real + 1j * arc.imag) * np.exp(1j * heading)
            canvas.draw_varying_curve(center + points.view(np.float64).reshape(-1, 2), width * (1.1 - 0.8 * position))
    color = rng.uniform(190, 250) if rng.random() < 0.8 else rng.uniform(10, 50)
    return blend_color(image, color + rng.normal(0, 5, 3), canvas.to_opacity(), rng.uniform(0.5, 1))


def add_stars(rng: Generator, image: np.ndarray) -> np.ndarray:
    """A night sky above a horizon: round points with one point spread function and a power-law brightness."""
    side = len(image)
    count, sigma = int(sample_log_uniform(rng, 40, 1500)), rng.uniform(0.5, 1.2)
    stars = np.zeros((side, side, 3), np.float32)
    brightness = np.minimum(rng.uniform(20, 60) * (1 + rng.pareto(1.3, (count, 1))), 900) * 2 * math.pi * sigma**2
    colors = 1 + rng.normal(0, 0.12, (count, 1)) * (1, 0, -1)
    stars[rng.integers(side, size=count), rng.integers(side, size=count)] = brightness * colors
    glow = np.linspace(1, rng.uniform(1, 2), side) + 0.15 * sample_noise(rng, side, 64).T
    sky_color = rng.uniform(0, 35) * rng.uniform((0.3, 0.6, 0.9), (1, 1, 1.8))
    sky = cv2.transform(cv2.cvtColor(glow.astype(np.float32), cv2.COLOR_GRAY2RGB), np.diag(sky_color))
    sky = cv2.convertScaleAbs(sky + cv2.GaussianBlur(stars, (7, 7), sigma))
    horizon = side * rng.uniform(0.5, 1.5) + 15 * sample_noise(rng, side, 64)[0] + sample_noise(rng, side, 4)[0]
    is_ground = np.arange(side)[:, None] > horizon
    return cv2.copyTo(cv2.convertScaleAbs(image, alpha=rng.uniform(0.1, 0.6)), is_ground.view(np.uint8), sky)


def add_lettering(rng: Generator, image: np.ndarray) -> np.ndarray:
    side = len(image)
    opacity = np.zeros((side, side), np.uint8)
    scale, font = sample_log_uniform(rng, 0.3, 1.5), int(rng.integers(8))
    left, top = rng.integers(-20, side - 40), rng.integers(10, side)
    thickness = 1 + int(scale * rng.uniform(0, 2))
    for line in range(rng.integers(1, 5)):
        text = "".join(rng.choice(_CHARACTERS, rng.integers(5, 25)))
        origin = int(left), int(top + 36 * scale * line)
        cv2.putText(opacity, text, origin, font, scale, 255, thickness, cv2.LINE_AA)
    color = (np.zeros(3), np.full(3, 255.0), rng.uniform(0, 255, 3))[rng.integers(3)]
    return blend_color(image, color, opacity, rng.uniform(0.7, 1))


def add_pattern(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Regular lines, grids or dots inside a frame, as on fences, tiles and fabric."""
    side = len(image)
    canvas = OpacityCanvas(side)
    period, width = rng.uniform(7, 36), rng.uniform(0.6, 2.5)
    column_count, row_count = rng.integers(4, 12, 2)
    grid = period * (np.arange(column_count) + 1j * np.arange(row_count)[:, None])
    grid = (grid - grid.mean()) * np.exp(1j * rng.normal(0, 0.4))
    points = grid.view(np.float64).reshape(row_count, column_count, 2) + rng.uniform(0, side, 2)
    if rng.random() < 0.3:
        for point in points.reshape(-1, 1, 2):
            canvas.draw_curve(point.repeat(2, 0), 1.5 * width + 1)
    else:
        columns = points.swapaxes(0, 1)
        for line in (*points, *(columns if rng.random() < 0.6 else columns[[0, -1]])):
            canvas.draw_curve(line[[0, -1]], width)
    color = rng.uniform(0, 255) + rng.normal(0, 15, 3)
    return blend_color(image, color, canvas.to_opacity(), rng.uniform(0.5, 1))


def add_highlights(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Amplify the image's own glints, strands and brush marks."""
    is_light = rng.random() < 0.7
    operation = cv2.MORPH_TOPHAT if is_light else cv2.MORPH_BLACKHAT
    ridges = cv2.morphologyEx(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), operation, np.ones((5, 5), np.uint8))
    ridges = cv2.cvtColor(cv2.addWeighted(ridges, 1, ridges, 0, -rng.uniform(5, 25)), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(image, 1, ridges, rng.uniform(0.5, 2) * (1 if is_light else -1), 0)
