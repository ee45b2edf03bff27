"""Training batches. A batch depends only on its seed and step, so a resumed run sees the same data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator as Random
from torch import Tensor
from torch.utils.data import Dataset

from rigatino.geometry import Mask
from rigatino_training.data import synthetic_masks
from rigatino_training.data.collage import create_collage
from rigatino_training.data.crops import CropSampler
from rigatino_training.data.documents import create_document

COLLAGE_FRACTION = 0.08
# Edges can be learned, while fur and foliage mostly add gradient noise. So some crops are the most coherent of three.
CANDIDATE_COUNTS = (1, 3)
# Tiles of up to this size are served, so a run on smaller crops doubles the crop size at regular steps.
MAX_TILE_SIZE = 256
DOUBLED_CROP_INTERVAL = 5

type Sample = tuple[np.ndarray, ...]  # (H, W, 3) uint8 images and (H, W) masks of 0 and 1


@dataclass(frozen=True)
class InpaintingSampler:
    """Samples a target and its mask."""

    crops: CropSampler
    large_mask_fraction: float
    document_fraction: float

    def __call__(self, rng: Random, size: int) -> tuple[np.ndarray, Mask]:
        if rng.random() < self.document_fraction:
            return create_document(rng, self.crops.sample_crop(rng, size))
        if rng.random() < COLLAGE_FRACTION:
            collage = create_collage(rng, size, lambda: self.crops.sample_crop(rng, size))
            return collage, synthetic_masks.draw_blobs(rng, (size, size))
        target = self.crops.sample_crop(rng, size, int(rng.choice(CANDIDATE_COUNTS)))
        is_large = rng.random() < self.large_mask_fraction
        return target, (synthetic_masks.draw_large if is_large else synthetic_masks.draw_random_mask)(rng, (size, size))


@dataclass(frozen=True)
class BatchDataset(Dataset[list[Tensor]]):
    """Item n holds step n's stacked samples, still in 8 bits to keep transfers small. See `convert_batch`."""

    create_sample: Callable[[Random, int], Sample]
    batch_size: int
    crop_size: int
    seed: tuple[int, ...]

    def __getitem__(self, step: int) -> list[Tensor]:
        rng = np.random.default_rng([*self.seed, step])
        count, size = self.batch_size, self.crop_size
        if 2 * size <= MAX_TILE_SIZE and (step + 1) % DOUBLED_CROP_INTERVAL == 0:
            count, size = max(1, count // 4), 2 * size
        return stack_samples([self.create_sample(rng, size) for _ in range(count)])


def stack_samples(samples: list[Sample]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True)]


def convert_batch(batch: list[Tensor], device: torch.device) -> list[Tensor]:
    """Returns float32 tensors on `device`: images as (B, 3, H, W) in [0, 1], and masks as (B, 1, H, W)."""
    tensors = (tensor.to(device, non_blocking=True) for tensor in batch)
    return [x[:, None].float() if x.ndim == 3 else x.permute(0, 3, 1, 2).contiguous() / 255 for x in tensors]
