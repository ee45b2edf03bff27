import cv2
import numpy as np
import pytest
from skimage import data

from tests.helpers.images import create_photo


@pytest.mark.parametrize("seed", range(2))
def test_extension_continues_the_background_and_copies_no_object(inpainter, seed):
    pixels = (data.gravel()[:200, :200] // 8 + 60).astype(np.uint8)
    for row, column in np.ndindex(3, 3):
        cv2.circle(pixels, (30 + 60 * column, 40 + 60 * row), 13, 230, cv2.FILLED)
    extension = inpainter.inpaint(pixels, extend=(0, 0, 130, 0), seed=seed).image_array()[:, 200:]
    assert extension.max() < 150
    assert np.abs(np.diff(extension.astype(int))).mean() > 0.4 * np.abs(np.diff(pixels[:, 170:].astype(int))).mean()


@pytest.mark.parametrize("pixels", [create_photo(128, 128), np.full((128, 128), 200, np.uint8)], ids=["photo", "flat"])
def test_uncertainty_grows_with_the_distance(inpainter, pixels):
    uncertainty = inpainter.inpaint(pixels, extend=(0, 0, 160, 0)).uncertainty_array()
    assert not uncertainty[:, :128].any()
    assert (np.diff(uncertainty[:, 128:].reshape(128, 4, 40).mean((0, 2))) > 0).all()
