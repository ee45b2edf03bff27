"""Regenerates fill.jpg and failures.jpg from public-domain samples. Run `python -m docs.pictures.make`."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

import rigatino
from tests.helpers.images import create_photo, open_image
from tests.helpers.processes import ROOT


def inpaint_with_heatmap(image, mask):
    result = rigatino.inpaint(image, mask, maps=["heatmap"])
    return [result.image_array(), np.array(open_image(result.maps["heatmap"]).convert("RGB"))]


def save_image_grid(name, rows):
    padding = ((2, 2), (2, 2), (0, 0))
    padded_rows = [np.hstack([np.pad(image, padding, constant_values=255) for image in row]) for row in rows]
    Image.fromarray(np.vstack(padded_rows)).save(Path(__file__).with_name(name), quality=88)


def render_removal():
    image = np.array(Image.open(ROOT / "samples/photo.jpg"))
    mask = np.array(Image.open(ROOT / "samples/mask.png").convert("1"))
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    outlined_image = cv2.drawContours(image.copy(), contours, -1, (255, 60, 120), 2)
    save_image_grid("fill.jpg", [[outlined_image, *inpaint_with_heatmap(image, mask)]])


def render_failures():
    rows = []
    for image, box in [
        (create_photo(200, 300, "chelsea")[20:192], np.s_[30:85, 85:145]),
        (np.dstack([data.text()[:, 60:360]] * 3), np.s_[40:120, 100:200]),
        (create_photo(200, 300, "coffee")[:172], np.s_[15:150, 130:285]),
    ]:
        mask = np.zeros(image.shape[:2], bool)
        mask[box] = True
        rows.append([np.where(mask[..., None], 255, image), *inpaint_with_heatmap(image, mask), image])
    save_image_grid("failures.jpg", rows)


if __name__ == "__main__":
    render_removal()
    render_failures()
