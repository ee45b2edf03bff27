"""Measures `detect=defects` and click selection.

    python -m benchmarks.mask_generation PHOTO_DIRECTORY --sprites SPRITE_DIRECTORY

The photographs must not be training images. Damage is drawn here, by other code than training's, from the sprite
files that training leaves out. Selection is timed if `rigatino install-sam` was run.
"""

import argparse
import io
import time
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from benchmarks.timing import get_processor_name, measure_median_ms
from rigatino import Inpainter
from rigatino.masks.segmentation import DECODER_GRAPH
from rigatino_training.data.defects import load_sprites
from rigatino_training.data.images import find_images, read_rgb
from tests.helpers.images import compute_psnr, encode_image

MAX_SIDE = 512


def draw_opacity(rng: Generator, shape: tuple[int, ...], sprites: list[np.ndarray]) -> np.ndarray:
    """Return (H, W) opacities from 0 to 1: sprites, and antialiased Bézier scratches."""
    height, width = shape[:2]
    opacity = np.zeros((height, width), np.uint8)
    small_sprites = [sprite for sprite in sprites if max(sprite.shape) < min(height, width) / 2]
    for index in rng.integers(len(small_sprites), size=rng.integers(5, 25)):
        sprite = np.rot90(small_sprites[index], rng.integers(4))
        top, left = rng.integers(height - sprite.shape[0]), rng.integers(width - sprite.shape[1])
        window = opacity[top : top + sprite.shape[0], left : left + sprite.shape[1]]
        np.maximum(window, sprite, out=window)
    position = np.linspace(0, 1, 50)[:, None]
    for _ in range(rng.integers(2, 7)):
        start, end = rng.uniform(0, (width, height), (2, 2))
        control = (start + end) / 2 + rng.normal(0, 25, 2)
        points = (1 - position) ** 2 * start + 2 * position * (1 - position) * control + position**2 * end
        cv2.polylines(opacity, [(16 * points).astype(np.int32)], False, 255, int(rng.integers(1, 3)), cv2.LINE_AA, 4)
    return cv2.GaussianBlur(opacity / 255, (0, 0), rng.uniform(0.3, 0.9)) * rng.uniform(0.6, 1)


def add_damage(rng: Generator, photo: np.ndarray, sprites: list[np.ndarray]) -> np.ndarray:
    color = rng.uniform(225, 255) if rng.random() < 0.65 else rng.uniform(0, 30)
    return np.rint(photo + draw_opacity(rng, photo.shape, sprites)[..., None] * (color - photo)).astype(np.uint8)


def detect_defects(inpainter: Inpainter, image: np.ndarray) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(inpainter.create_mask(image, detect="defects").content))) > 0


def measure_restoration(inpainter: Inpainter, photos: list[np.ndarray], sprites: list[np.ndarray], seed: int) -> None:
    rng = np.random.default_rng(seed)
    gains, is_covered = [], []
    for photo in photos:
        damaged = add_damage(rng, photo, sprites)
        result = inpainter.inpaint(damaged, detect="defects")
        restored, half_width = result.image_array(), result.uncertainty_array()
        gains.append(compute_psnr(restored, photo) - compute_psnr(damaged, photo))
        is_covered.append((cv2.absdiff(restored, photo) / 255 <= half_width[..., None])[half_width > 0].ravel())
    print(f"PSNR gain: mean {np.mean(gains):+.1f} dB, min {np.min(gains):+.1f} dB, on {len(photos)} photographs")
    print(f"coverage of the 90% interval inside detected masks: {np.concatenate(is_covered).mean():.1%}")
    marked_fractions = [detect_defects(inpainter, photo).mean() for photo in photos]
    print(f"marked on clean photographs: mean {np.mean(marked_fractions):.3%}, max {np.max(marked_fractions):.2%}")


def measure_times(inpainter: Inpainter, photo: np.ndarray) -> None:
    print(get_processor_name())
    for width, height in ((1000, 1000), (3000, 2000)):
        image, start = cv2.resize(photo, (width, height)), time.process_time()
        milliseconds = measure_median_ms(detect_defects, [(inpainter, image)] * 3)
        megapixels = width * height / 1e6
        cpu_seconds = (time.process_time() - start) / 4 / megapixels
        print(
            f"detection at {megapixels:g} MP: {milliseconds / 1000 / megapixels:.2f} s/MP ({cpu_seconds:.2f} CPU s/MP)"
        )
    if not inpainter.registry.repository.has_graph(DECODER_GRAPH):
        return
    jpeg = encode_image(cv2.resize(photo, (1024, 768)), "JPEG", quality=90)

    def click(x: int) -> None:
        inpainter.create_mask(jpeg, select_points=[(x, 384)])

    start = time.perf_counter()
    click(512)
    print(f"first click on a 1024×768 JPEG, with loading: {time.perf_counter() - start:.1f} s")
    start = time.process_time()
    milliseconds = measure_median_ms(click, [(x,) for x in range(300, 750, 50)])
    print(f"later clicks: {milliseconds:.0f} ms ({100 * (time.process_time() - start):.0f} CPU ms)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--sprites", type=Path, help="without it, only times are measured")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    photos = [read_rgb(path, MAX_SIDE) for path in find_images([arguments.directory])]
    inpainter = Inpainter()
    if arguments.sprites:
        measure_restoration(inpainter, photos, load_sprites(arguments.sprites, held_out=True), arguments.seed)
    measure_times(inpainter, photos[0])


if __name__ == "__main__":
    main()
