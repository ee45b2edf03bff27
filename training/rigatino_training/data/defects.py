"""Training samples for the defect detector: synthetic dust, hairs, scratches and cracks on clean crops.

The order is that of a real print: scene, toning, damage, then the scanner's blur, noise and compression.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from rigatino_training.data import defects_negatives as negatives
from rigatino_training.data import defects_shapes as shapes
from rigatino_training.data.defects_drawing import blend_color, sample_log_uniform, sample_noise

CLEAN_FRACTION = 0.22
# Typical damage is thin, gray, nearly opaque and in focus. It matters most.
TYPICAL_FRACTION = 0.7
SPRITE_FRACTION = 0.35  # of the defect layers, if there are sprites
HELD_OUT_INTERVAL = 5  # every fifth sprite file is reserved for evaluation
MIN_VISIBLE_ERROR = 6  # 8-bit levels; a smaller change is not part of the target
MAX_SPRITE_RADIUS = 14  # pixels; a thicker area or haze would teach the detector to mark clouds and highlights

_SHAPE_PROBABILITIES = {
    shapes.draw_scratches: 0.27,
    shapes.draw_dust: 0.26,
    shapes.draw_hairs: 0.15,
    shapes.draw_cracks: 0.17,
    shapes.draw_creases: 0.06,
    shapes.draw_flakes: 0.05,
    shapes.draw_crack_network: 0.04,
}
_TYPICAL_SHAPES = (*2 * (shapes.draw_scratches, shapes.draw_dust), shapes.draw_hairs, shapes.draw_cracks)
_NEGATIVE_PROBABILITIES = {
    negatives.add_wires: 0.035,
    negatives.add_branches: 0.025,
    negatives.add_whiskers: 0.03,
    negatives.add_stars: 0.025,
    negatives.add_lettering: 0.05,
    negatives.add_pattern: 0.03,
    negatives.add_highlights: 0.1,
}
_LUMA = np.array([0.299, 0.587, 0.114])


def load_sprites(directory: Path | str, *, held_out: bool = False) -> list[np.ndarray]:
    """Load the PNG opacity masks under `directory` (white is opaque), each cropped and at several sizes.

    `held_out` selects the evaluation files instead of the training files.
    """
    sprites = []
    for index, path in enumerate(sorted(Path(directory).rglob("*.png")), 1):
        if (index % HELD_OUT_INTERVAL == 0) != held_out:
            continue
        sprite = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        if sprite is None:
            raise ValueError(f"The sprite {path} is not a readable PNG file.")
        left, top, width, height = cv2.boundingRect(sprite)
        sprite = np.pad(sprite[top : top + height, left : left + width], 2)
        while min(sprite.shape) >= 4 and sprite.any():
            radius = cv2.distanceTransform((sprite > 12).view(np.uint8), cv2.DIST_L2, 3).max()
            if radius <= MAX_SPRITE_RADIUS:
                sprites.append(cv2.convertScaleAbs(sprite, alpha=min(3, 255 / int(sprite.max()))))
            if max(sprite.shape) < 20:
                break
            sprite = cv2.resize(sprite, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return sprites


def add_defects(
    rng: Generator, clean: np.ndarray, sprites: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Damage a square (side, side, 3) uint8 RGB crop, which is not modified.

    Returns the damaged crop, the same crop with every augmentation but the damage, and a (side, side) uint8
    target that is 1 where the damage is visible, soft edges included.
    """
    clean = _augment_scene(rng, np.ascontiguousarray(clean))
    tone_matrix = _sample_tone_matrix(rng)
    is_typical = rng.random() < TYPICAL_FRACTION
    is_damage_toned = not is_typical and rng.random() < 0.5
    if not is_damage_toned:
        clean = cv2.transform(clean, tone_matrix)
    damaged = clean
    if rng.random() >= CLEAN_FRACTION:
        for _ in range(1 + rng.binomial(4, 0.4)):
            if is_typical:
                damaged = _add_typical_layer(rng, damaged, sprites)
            else:
                damaged = _add_defect_layer(rng, damaged, sprites)
    pair = np.concatenate([damaged, clean])  # stacked, so that each later operation is one call
    if is_damage_toned:
        pair = cv2.transform(pair, tone_matrix)
    damaged, clean = np.split(pair, 2) if is_typical else _resample_images(rng, np.split(pair, 2))
    error = cv2.cvtColor(cv2.absdiff(damaged, clean), cv2.COLOR_RGB2GRAY)
    damaged, clean = _compress_images(rng, _add_grain(rng, [damaged, clean]))
    return damaged, clean, (error >= MIN_VISIBLE_ERROR).view(np.uint8)


def _augment_scene(rng: Generator, image: np.ndarray) -> np.ndarray:
    side, choice = len(image), rng.random()
    if choice < 0.17:  # a high-resolution scan is soft at the pixel level
        crop_side = int(side / rng.uniform(1.3, 3.5))
        top, left = rng.integers(side - crop_side + 1, size=2)
        crop = image[top : top + crop_side, left : left + crop_side]
        image = cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC)
    choice = rng.random()
    for add_negative, probability in _NEGATIVE_PROBABILITIES.items():
        choice -= probability
        if choice < 0:
            return add_negative(rng, image)
    return image


def _sample_tone_matrix(rng: Generator) -> np.ndarray:
    """Return a 3×4 affine color transform: identity, gray, sepia, faded color or higher contrast."""
    choice = rng.random()
    if choice < 0.57:
        return np.eye(3, 4)
    if choice < 0.62:
        gain = rng.uniform(1, 1.5)
        return np.column_stack([gain * np.eye(3), np.full(3, (1 - gain) * rng.uniform(0, 160))])
    saturation = 0.0 if choice < 0.9 else rng.uniform(0.3, 1)
    black, white = np.full(3, 60 * rng.random() ** 2), np.full(3, 255 - 80 * rng.random() ** 2)
    if choice >= 0.9:
        black, white = black + rng.uniform(0, 25, 3), white - rng.uniform(0, 35, 3)
    elif choice >= 0.76:
        black += rng.uniform(0, 30) * np.array([1, rng.uniform(0.4, 0.8), 0])
        white -= rng.uniform(10, 90) * np.array([0, rng.uniform(0.2, 0.5), 1])
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    return np.column_stack([(white - black)[:, None] / 255 * mixing, black])


def _sample_defect_color(rng: Generator) -> np.ndarray:
    choice = rng.random()
    if choice < 0.42:
        return np.full(3, 255 - 55 * rng.random() ** 2)
    if choice < 0.58:  # exposed paper
        return rng.uniform(205, 255) - rng.uniform(0, 70) * np.array([0, rng.uniform(0.1, 0.5), 1])
    if choice < 0.83:
        return np.full(3, 50 * rng.random() ** 2)
    if choice < 0.92:  # dirt and rust
        return rng.uniform(20, 120) * np.array([1, rng.uniform(0.6, 1), rng.uniform(0.3, 0.7)])
    if choice < 0.95:
        return np.full(3, rng.uniform(60, 200))
    return rng.uniform(30, 300, 3)  # a scratch through some of a color film's dye layers


def _add_typical_layer(rng: Generator, image: np.ndarray, sprites: Sequence[np.ndarray]) -> np.ndarray:
    if sprites and rng.random() < SPRITE_FRACTION:
        opacity = shapes.draw_sprites(rng, len(image), sprites)
    else:
        opacity = _TYPICAL_SHAPES[rng.integers(len(_TYPICAL_SHAPES))](rng, len(image))
    if rng.random() < 0.7:
        opacity = cv2.GaussianBlur(opacity, (5, 5), rng.uniform(0.3, 0.9))
    distance_from_extreme = 40 * rng.random() ** 2
    color = 255 - distance_from_extreme if rng.random() < 0.62 else distance_from_extreme
    return blend_color(image, np.full(3, color), opacity, min(1.0, rng.uniform(0.55, 1.3)))


def _add_defect_layer(rng: Generator, image: np.ndarray, sprites: Sequence[np.ndarray]) -> np.ndarray:
    side = len(image)
    if sprites and rng.random() < SPRITE_FRACTION:
        opacity = shapes.draw_sprites(rng, side, sprites)
    else:
        index = rng.choice(len(_SHAPE_PROBABILITIES), p=list(_SHAPE_PROBABILITIES.values()))
        opacity = list(_SHAPE_PROBABILITIES)[index](rng, side)
    choice = rng.random()
    if choice < 0.08:  # aliased, as after a threshold
        opacity = (opacity > 70) * np.uint8(255)
    elif choice < 0.55:  # out of focus
        sigma = sample_log_uniform(rng, 0.4, 1.1) if choice < 0.46 else rng.uniform(1.1, 2.4)
        opacity = cv2.convertScaleAbs(cv2.GaussianBlur(opacity, (0, 0), sigma), alpha=1 + sigma * rng.random())
    if rng.random() < 0.35:
        noise = sample_noise(rng, side, (2, 4, 16, 64)[rng.integers(4)])
        opacity = cv2.multiply(opacity, cv2.convertScaleAbs(noise, alpha=rng.uniform(20, 70), beta=220), scale=1 / 255)
    color = _sample_defect_color(rng)
    strength = min(1.0, rng.uniform(0.25, 1.4))
    if rng.random() < 0.12:  # the raised edge of a crack has a shadow or a highlight
        offset = tuple(rng.integers(-2, 3, 2).tolist())
        image = blend_color(image, 255 - color.mean().repeat(3), np.roll(opacity, offset, (0, 1)), 0.5 * strength)
    return blend_color(image, color, opacity, strength)


def _resample_images(rng: Generator, images: list[np.ndarray]) -> list[np.ndarray]:
    """Apply the same blur, sharpening or magnification to each image, or nothing."""
    side, choice = len(images[0]), rng.random()
    if choice < 0.12:
        sigma = rng.uniform(0.4, 1.1)
        return [cv2.GaussianBlur(image, (5, 5), sigma) for image in images]
    if choice < 0.22:
        amount = rng.uniform(0.3, 1.5)
        return [cv2.addWeighted(image, 1 + amount, cv2.blur(image, (3, 3)), -amount, 0) for image in images]
    if choice < 0.34:
        crop_side = int(side / sample_log_uniform(rng, 1.1, 2.8))
        crops = [image[:crop_side, :crop_side] for image in images]
        return [cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC) for crop in crops]
    return images


def _add_grain(rng: Generator, images: list[np.ndarray]) -> list[np.ndarray]:
    if rng.random() < 0.6:
        return images
    side, feature_size, std = len(images[0]), (1, 1, 2, 3)[rng.integers(4)], sample_log_uniform(rng, 1, 12)
    channels = [
        cv2.convertScaleAbs(sample_noise(rng, side, feature_size), alpha=std, beta=128)
        for _ in range(3 if rng.random() < 0.3 else 1)
    ]
    grain = cv2.merge(channels if len(channels) == 3 else 3 * channels)
    return [cv2.addWeighted(image, 1, grain, 1, -128) for image in images]


def _compress_images(rng: Generator, images: list[np.ndarray]) -> list[np.ndarray]:
    if rng.random() < 0.55:
        return images
    parameters = [cv2.IMWRITE_JPEG_QUALITY, int(97 - 57 * rng.random() ** 2)]
    decoded = []
    for image in images:
        encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), parameters)[1]
        decoded.append(cv2.cvtColor(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB))
    return decoded
