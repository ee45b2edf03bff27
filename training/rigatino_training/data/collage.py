"""Collages with long straight edges, like horizons, curbs and railings. Photographs alone teach these slowly."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator as Random


def create_collage(rng: Random, size: int, sample_crop: Callable[[], np.ndarray]) -> np.ndarray:
    """Joins low-contrast (size, size, 3) uint8 crops along lines, bands and stripes."""
    positions = np.arange(size, dtype=np.float32)

    def sample_surface() -> np.ndarray:
        crop, contrast = sample_crop(), rng.uniform(0.05, 0.8)
        color = crop[rng.integers(size), rng.integers(size)]
        return cv2.transform(crop, np.column_stack([contrast * np.eye(3), (1 - contrast) * color]))

    image = sample_surface()
    for _ in range(rng.integers(1, 4)):
        angle = rng.choice([0, 0, np.pi, np.pi / 2, rng.uniform(0, 2 * np.pi)]) + rng.normal(0, 0.04)
        row, column = (rng.uniform(0.1, 0.9, 2) * size).tolist()
        distance = (positions[:, None] - row) * float(np.cos(angle)) + (positions - column) * float(np.sin(angle))
        pattern = rng.random()
        if pattern < 0.2:
            period = rng.uniform(6, 40)
            distance = np.abs(distance % period - period / 2) - period * rng.uniform(0.1, 0.4)
        elif pattern < 0.55:
            distance = rng.uniform(1, 16) - np.abs(distance)
        opacity = np.clip(distance / rng.uniform(1, 2.5) + 0.5, 0, 1)
        image = cv2.blendLinear(sample_surface(), image, opacity, 1 - opacity)
    return image
