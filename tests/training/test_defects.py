import cv2
import numpy as np
import torch

from rigatino_training.data.defects import add_defects, load_sprites
from rigatino_training.networks.detector import PRESETS, Detector, compute_detection_loss
from tests.helpers.images import create_photo


def write_sprites(directory):
    for index in range(10):
        cv2.imwrite(str(directory / f"{index}.png"), np.pad(np.full((2, 3 + index), 255, np.uint8), 20))


def test_held_out_sprites_are_not_used_in_training(tmp_path):
    write_sprites(tmp_path)
    training_widths, held_out_widths = (
        {sprite.shape[1] for sprite in load_sprites(tmp_path, held_out=held_out)} for held_out in (False, True)
    )
    assert (len(training_widths), len(held_out_widths)) == (8, 2)
    assert not training_widths & held_out_widths


def test_target_marks_the_damage_and_some_samples_have_none(tmp_path):
    write_sprites(tmp_path)
    rng, photo, sprites = np.random.default_rng(0), create_photo(128, 128), load_sprites(tmp_path)
    original = photo.copy()
    damaged, clean, targets = map(np.stack, zip(*(add_defects(rng, photo, sprites) for _ in range(200)), strict=True))
    errors = np.abs(damaged.astype(int) - clean).mean(3)
    assert errors[targets == 1].mean() > 20
    assert errors[targets == 0].mean() < 1
    assert 0.1 < np.mean(~targets.any((1, 2))) < 0.4
    assert np.array_equal(photo, original)


def test_logits_have_the_size_of_the_image():
    assert Detector(PRESETS["tiny"])(torch.rand(2, 3, 64, 96)).shape == (2, 1, 64, 96)


def test_loss_prefers_missing_a_faint_defect_to_missing_a_strong_one():
    clean, damaged, target = torch.zeros(1, 3, 4, 4), torch.zeros(1, 3, 4, 4), torch.zeros(1, 1, 4, 4)
    damaged[..., 0, 0], damaged[..., 0, 1], target[..., 0, :2] = 0.05, 0.9, 1
    perfect, faint_missed, strong_missed = (20 * target - 10 for _ in range(3))
    faint_missed[..., 0, 0] = strong_missed[..., 0, 1] = -10
    losses = [compute_detection_loss(x, target, damaged, clean) for x in (perfect, faint_missed, strong_missed)]
    assert losses[0] < losses[1] < losses[2]


def test_loss_gives_a_heavily_damaged_sample_less_than_its_share_of_the_gradient():
    target = torch.zeros(2, 1, 32, 32)
    target[0, :, :1], target[1, :, :16] = 1, 1
    logits, damaged = torch.full_like(target, -6).requires_grad_(), target.expand(2, 3, 32, 32)
    compute_detection_loss(logits, target, damaged, torch.zeros_like(damaged)).backward()
    light, heavy = logits.grad.abs().sum((1, 2, 3))
    assert 2 < heavy / light < 8  # their damaged areas differ by a factor of 16
