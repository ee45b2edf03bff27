import cv2
import numpy as np
import pytest
from skimage import data

from rigatino import Options
from tests.helpers.images import compute_psnr, create_box_mask, create_photo


def inpaint_pixels(inpainter, pixels, mask, **options):
    return inpainter.inpaint_array(np.atleast_3d(pixels), mask, Options.parse(options))[0].reshape(pixels.shape)


@pytest.mark.parametrize("name", ["grass", "gravel"])
def test_texture_restores_high_frequency_detail(inpainter, name):
    target, mask = getattr(data, name)(), create_box_mask(512, 512)

    def compute_mean_gradient(pixels):
        return np.hypot(*np.gradient(pixels.astype(float)))[mask].mean()

    smooth, partial, textured = (
        compute_mean_gradient(inpaint_pixels(inpainter, target, mask, texture=texture)) / compute_mean_gradient(target)
        for texture in (0, 0.7, 1)
    )
    assert smooth < 0.4 < partial < textured
    assert 0.7 < textured < 1.3


def test_texture_adds_no_error_in_hairline_masks(inpainter):
    target, mask = create_photo(256, 256), np.zeros((256, 256), bool)
    mask[100:103], mask[:, 50] = True, True
    # The variation between seeds is as large as the tolerance.
    smooth, textured = (
        [compute_psnr(inpaint_pixels(inpainter, target, mask, texture=texture, seed=seed), target) for seed in range(8)]
        for texture in (0, 1)
    )
    assert np.mean(textured) >= np.mean(smooth) - 0.01


def test_detail_has_no_checkerboard(inpainter):
    mask = np.zeros((200, 256), bool)
    mask[90:108] = True
    smooth, textured = (inpaint_pixels(inpainter, create_photo(200, 256), mask, texture=texture) for texture in (0, 1))
    detail = (textured.astype(float) - smooth)[90:108].mean(2)
    power = np.abs(np.fft.fft2(detail)) ** 2
    assert power[8:11, 120:137].mean() < power.mean()


@pytest.mark.parametrize("seed", range(3))
def test_object_is_not_copied_into_a_smooth_background(inpainter, seed):
    rng = np.random.default_rng(0)
    background = np.linspace(235, 150, 256)[:, None, None] + rng.normal(0, 1.5, (256, 256, 1)) + np.array([-25, -8, 8])
    pixels, mask = background.astype(np.uint8), np.zeros((256, 256), bool)
    pixels[:, 70:82] = rng.integers(60, 130, (256, 12, 1))
    mask[170:] = mask[:, 150:200] = True
    smooth, textured = (inpaint_pixels(inpainter, pixels, mask, texture=texture, seed=seed) for texture in (0, 1))
    distant_columns = np.abs(np.arange(256) - 76) > 45
    assert np.abs(textured.astype(int) - smooth)[:, distant_columns].max() < 60


def test_protected_pixels_are_no_texture_source(inpainter):
    pixels = (data.gravel()[:300, :400] // 16 + 120).astype(np.uint8)
    is_protected = np.indices(pixels.shape)[1] >= 200
    checkerboard = np.indices(pixels.shape).sum(0) % 2 * 2 - 1
    pixels[is_protected] = (pixels + 8 * checkerboard)[is_protected]
    mask = np.zeros(pixels.shape, bool)
    mask[70:230, 150:330] = True

    def measure_checkerboard(**options):
        actual = inpainter.inpaint(pixels, mask, grow_mask=0, **options).image_array().astype(np.float32)
        return np.abs(cv2.blur(actual * checkerboard, (4, 4)))[mask].mean()

    assert measure_checkerboard(protect=is_protected & ~mask) < 0.2 * measure_checkerboard()
