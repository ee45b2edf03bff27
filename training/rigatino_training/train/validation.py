"""Scores a network on a fixed batch of held-out samples."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from rigatino_training.data.dataset import convert_batch, stack_samples
from rigatino_training.data.images import read_rgb
from rigatino_training.data.synthetic_masks import MASK_GENERATORS
from rigatino_training.networks.registry import Network
from rigatino_training.train.objectives.base import Objective

MAX_SAMPLE_COUNT = 49


class Validator:
    def __init__(self, objective: Objective, paths: Sequence[Path], size: int, device: torch.device) -> None:
        rng, names = np.random.default_rng(0), list(MASK_GENERATORS)
        count = min(MAX_SAMPLE_COUNT, len(paths) * len(names))
        samples = []
        for index in range(count):
            image = _read_center_square(paths[index * len(paths) // count], size)
            mask = MASK_GENERATORS[names[index % len(names)]](rng, (size, size))
            samples.append(objective.create_validation_sample(rng, image, mask))
        self.objective, self.batch = objective, convert_batch(stack_samples(samples), device)

    @torch.no_grad()
    def validate(self, network: Network, image_grid_path: Path) -> dict[str, float]:
        """Returns the mean scores, with PSNR also by kind of mask, and draws one sample of each kind."""
        scores, panels = self.objective.validate(network, *self.batch)
        kind_count = len(MASK_GENERATORS)
        if "psnr" in scores:
            scores = {name: scores["psnr"][index::kind_count] for index, name in enumerate(MASK_GENERATORS)} | scores
        grid = torch.cat([torch.cat(list(panel[:kind_count]), 2) for panel in panels], 1)
        Image.fromarray((grid.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy()).save(image_grid_path)
        return {name: round(float(values.mean()), 3) for name, values in scores.items()}


def _read_center_square(path: Path, size: int) -> np.ndarray:
    pixels = read_rgb(path, 4 * size)
    side = min(pixels.shape[:2])
    top, left = (pixels.shape[0] - side) // 2, (pixels.shape[1] - side) // 2
    return cv2.resize(pixels[top : top + side, left : left + side], (size, size), interpolation=cv2.INTER_AREA)
