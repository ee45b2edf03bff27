"""Reads directories of images for training, calibration and evaluation."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rigatino.errors import InvalidInputError
from rigatino.imaging.decoder import EncodedImage
from rigatino.imaging.discovery import list_images
from rigatino.schemas.output_paths import INPUT_FORMAT_NAMES


def find_images(directories: Iterable[Path]) -> list[Path]:
    """Raises InvalidInputError for a directory that holds no image."""
    paths = []
    for directory in directories:
        if not (found := list_images(directory)):
            raise InvalidInputError(f"{directory} is not a directory with {INPUT_FORMAT_NAMES} images.")
        paths += found
    return paths


def read_rgb(path: Path, max_side: int | None = None) -> NDArray[np.uint8]:
    """Returns the upright image as (H, W, 3) sRGB."""
    return EncodedImage(path, f"image {path}").decode().to_srgb(max_side)
