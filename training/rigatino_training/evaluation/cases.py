"""Evaluation inputs: a ground-truth image, a mask, and the set that they belong to."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Mask
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.discovery import FilePairIndex
from rigatino.imaging.image import DecodedImage
from rigatino.masks.resolution import resolve_mask
from rigatino.schemas.options import Options
from rigatino_training.data.images import find_images
from rigatino_training.data.synthetic_masks import MASK_GENERATORS


class Case(NamedTuple):
    set_name: str
    relative_path: Path
    target: np.ndarray  # (H, W, 3) uint8
    mask: Mask

    @property
    def masked_image(self) -> np.ndarray:
        """The target with its masked pixels set to 0."""
        return np.where(self.mask[..., None], 0, self.target)


def load_cases(
    image_directory: Path, mask_directories: Sequence[Path], damage_names: Sequence[str], options: Options
) -> Iterator[Case]:
    for relative_path, image, masks in load_masked_images(image_directory, mask_directories, damage_names, options):
        target = image.to_srgb()
        yield from (Case(name, relative_path, target, mask) for name, mask in masks.items())


def load_masked_images(
    image_directory: Path, mask_directories: Sequence[Path], damage_names: Sequence[str], options: Options
) -> Iterator[tuple[Path, DecodedImage, dict[str, Mask]]]:
    """Yields each image with a mask for each mask directory and damage name. Omits empty and full masks."""
    mask_indexes = {path.resolve().name: FilePairIndex(path, find_images([path])) for path in mask_directories}
    if len(mask_indexes) < len(mask_directories):
        raise InvalidInputError("Each set is named after its --masks directory, so those names must differ.")
    for seed, path in enumerate(find_images([image_directory])):
        relative_path, image = path.relative_to(image_directory), decode_image(path)
        masks = {
            name: resolve_mask(image, decode_image(index.find_match(relative_path)), options, RequestContext()).mask
            for name, index in mask_indexes.items()
        }
        masks |= {name: MASK_GENERATORS[name](np.random.default_rng(seed), image.shape) for name in damage_names}
        yield relative_path, image, {name: mask for name, mask in masks.items() if 0 < mask.mean() < 1}


def read_centuries(csv_path: Path) -> dict[str, str]:
    """Maps the column `id` (an image's name without its suffix) to the century of the column `date`: "1800s"."""
    with csv_path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.DictReader(file)
        if not {"id", "date"} <= set(rows.fieldnames or ()):
            raise InvalidInputError(
                f"{csv_path} needs the comma-separated columns id and date; it has {rows.fieldnames}."
            )
        years = {row["id"]: re.search(r"\d{4}", row["date"] or "") for row in rows}
    return {name: f"{year[0][:2]}00s" for name, year in years.items() if year}
