"""LPIPS v0.1 on VGG-16 (Zhang et al. 2018), for uint8 arrays."""

from collections.abc import Iterable

import numpy as np
import torch

from rigatino_training.losses.lpips_weights import load_channel_weights
from rigatino_training.losses.perceptual import compute_lpips
from rigatino_training.networks.backbones import Vgg


class Lpips:
    def __init__(self) -> None:
        self._vgg = Vgg.load_pretrained(5)
        self._channel_weights = load_channel_weights()

    @torch.inference_mode()
    def compute_distances(self, target: np.ndarray, predictions: Iterable[np.ndarray]) -> list[float]:
        """Returns the distance from `target` to each prediction. All are (H, W, 3) uint8."""
        target_features = self._extract_features(target)
        return [
            float(compute_lpips(self._extract_features(prediction), target_features, self._channel_weights))
            for prediction in predictions
        ]

    def _extract_features(self, image: np.ndarray) -> list[torch.Tensor]:
        return self._vgg(torch.tensor(image).permute(2, 0, 1)[None] / 255)
