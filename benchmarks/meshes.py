"""Accuracy on damage that crosses a UV seam, against inpainting the atlas as a flat image.

Usage: python -m benchmarks.meshes DIRECTORY_OF_PHOTOS
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np

import rigatino
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.discovery import list_images
from tests.helpers.images import compute_psnr
from tests.helpers.meshes import create_mesh, create_seam_crack, create_seam_mask, encode_glb, paint_texture

# Each takes a mesh of radius about 1, a size of 1, 2 or 4, and a seed.
DAMAGE = {
    "disk on a seam": lambda mesh, size, seed: create_seam_mask(mesh, 0.05 * size, seed),
    "scratch across a seam": lambda mesh, size, seed: create_seam_mask(mesh, 0.3, seed, 0.015 * size),
    "crack along a seam": lambda mesh, size, seed: create_seam_crack(mesh, 0.3, 2 * size, seed),
}
# Tilted charts have wide gutters of their own color, which help the flat image. Packed ones are 4 texels apart.
MAX_TILTS = {"packed": 0, "tilted": 0.15}
SHAPE_NAMES = ("vase", "sphere", "cube")


def measure_case(inpainter: rigatino.Inpainter, photo: np.ndarray, atlas: str, damage: str, seed: int) -> list[float]:
    """Return the PSNR, coverage and CPU seconds for the mesh, followed by those for the flat atlas."""
    mesh = create_mesh(SHAPE_NAMES[seed // 3 % 3], 170, 24, seed, MAX_TILTS[atlas])
    expected, mask = paint_texture(mesh, photo), DAMAGE[damage](mesh, 2 ** (seed % 3), seed)
    damaged, scored, values = np.where(mask[..., None], np.uint8(255), expected), mask & mesh.is_on_surface, []
    for source in (encode_glb(mesh, damaged), damaged):
        start = time.process_time()
        result = inpainter.inpaint(source, mask, grow_mask=0)
        seconds = time.process_time() - start
        actual = result.image_array()
        is_covered = np.abs(actual.astype(int) - expected) <= 255 * result.uncertainty_array()[..., None]
        values += [compute_psnr(actual[scored], expected[scored]), is_covered[scored].mean(), seconds]
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=36, help="photos for each row")
    arguments = parser.parse_args()
    inpainter = rigatino.Inpainter()
    photos = [decode_image(path).to_srgb(512) for path in list_images(arguments.photos)[: arguments.count]]
    print("| atlas, damage | PSNR on the surface | as a flat image | gain | coverage | median CPU s | flat |")
    for atlas, damage in product(MAX_TILTS, DAMAGE):
        rows = np.array([measure_case(inpainter, photo, atlas, damage, seed) for seed, photo in enumerate(photos)])
        means, medians = rows.mean(axis=0), np.median(rows, axis=0)
        print(
            f"| {atlas}, {damage} | {means[0]:.1f} | {means[3]:.1f} | {means[0] - means[3]:+.1f} | {means[1]:.0%} "
            f"| {medians[2]:.2f} | {medians[5]:.2f} |"
        )


if __name__ == "__main__":
    main()
