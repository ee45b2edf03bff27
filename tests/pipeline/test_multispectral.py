import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigatino
from tests.helpers.images import compute_psnr, create_box_mask, create_photo
from tests.helpers.stacks import create_stack, quantize

STACK = create_stack(create_photo(), 12)
MASK = create_box_mask()
MASK[10:13, 10:100] = True
VISIBLE_BANDS = [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_only_masked_samples_change_and_their_content_has_no_effect(inpainter, dtype):
    pixels = STACK if dtype == np.float32 else quantize(STACK, dtype)
    damaged = np.where(MASK[..., None], dtype(np.nan if dtype == np.float32 else 0), pixels)
    result = inpainter.inpaint(damaged, MASK, grow_mask=0, maps="aleatoric,heatmap,iterations", report=True)
    actual, half_widths = result.image_array(), result.uncertainty_array()
    assert (result.media_type, actual.dtype) == ("image/tiff", dtype)
    assert np.array_equal(actual[~MASK], pixels[~MASK])
    assert np.array_equal(actual, inpainter.inpaint(pixels, MASK, grow_mask=0).image_array())
    assert np.array_equal(half_widths > 0, np.broadcast_to(MASK[..., None], STACK.shape))
    errors = np.abs(actual / (1 if dtype == np.float32 else np.iinfo(dtype).max) - STACK)
    assert (errors <= half_widths)[MASK].mean(axis=0).min() > 0.7


@pytest.mark.parametrize("bands", [None, VISIBLE_BANDS])
def test_linear_mixtures_of_bands_are_preserved(inpainter, bands):
    def mix_bands(pixels):
        return pixels[..., [0, 4, 9]] @ [0.5, 0.2, 0.2] + 10

    pixels = quantize(STACK, np.uint8)
    pixels[..., 2] = np.rint(mix_bands(pixels))
    actual = inpainter.inpaint(pixels, MASK, grow_mask=0, bands=bands).image_array()
    assert np.abs(actual[..., 2] - mix_bands(actual)).max() <= 2


def test_guide_bands_are_unchanged_and_improve_the_fill(inpainter):
    pixels = quantize(STACK, np.uint8)
    damaged = pixels.copy()
    damaged[MASK, :6] = 255
    result = inpainter.inpaint(damaged, MASK, grow_mask=0, bands=VISIBLE_BANDS)
    guided, blind = result.image_array(), inpainter.inpaint(damaged, MASK, grow_mask=0).image_array()
    assert np.array_equal(guided[..., 6:], pixels[..., 6:])
    assert not result.uncertainty_array()[..., 6:].any()
    assert compute_psnr(guided[MASK, :6], pixels[MASK, :6]) > compute_psnr(blind[MASK, :6], pixels[MASK, :6]) + 6


def test_a_material_that_only_the_guide_bands_show_is_more_uncertain(inpainter):
    pixels = STACK.copy()
    pixels[44:52, 76:84] = np.resize([0.8, 0.1], 12)
    widths = [
        inpainter.inpaint(item, MASK, grow_mask=0, bands=VISIBLE_BANDS).uncertainty_array() for item in (STACK, pixels)
    ]
    assert widths[1][44:52, 76:84].mean() > 3 * widths[0][44:52, 76:84].mean()


def test_unrelated_guide_bands_do_little_harm(inpainter):
    pixels = quantize(STACK, np.uint8)
    noise = np.random.default_rng(0).integers(256, size=(*MASK.shape, 3), dtype=np.uint8)
    guided = inpainter.inpaint(np.dstack([pixels, noise]), MASK, grow_mask=0, bands=list(range(12)), texture=0)
    blind = inpainter.inpaint(pixels, MASK, grow_mask=0, texture=0).image_array()
    assert compute_psnr(guided.image_array()[MASK, :12], pixels[MASK]) > compute_psnr(blind[MASK], pixels[MASK]) - 1.5


def test_bands_applies_to_the_channels_of_an_ordinary_image(inpainter):
    photo = create_photo()
    result = inpainter.inpaint(photo, MASK, grow_mask=0, bands=[1])
    assert result.media_type == "image/png"
    assert np.array_equal(result.image_array()[..., [0, 2]], photo[..., [0, 2]])
    assert compute_psnr(result.image_array()[MASK, 1], photo[MASK, 1]) > 28


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (4e4, 0), (1, -0.5), (np.geomspace(1, 1e4, 12), 0)])
def test_float_units_do_not_matter(inpainter, scale, offset):
    result = inpainter.inpaint((STACK * scale + offset).astype(np.float32), MASK, grow_mask=0, texture=0)
    expected = inpainter.inpaint(STACK, MASK, grow_mask=0, texture=0).image_array()
    errors = np.abs((result.image_array() - offset) / scale - STACK)[MASK]
    assert errors.mean() < 1.3 * np.abs(expected - STACK)[MASK].mean()
    assert (errors <= (result.uncertainty_array() / scale)[MASK]).mean() > 0.7


@pytest.mark.parametrize("bands", [None, VISIBLE_BANDS])
def test_missing_data_outside_the_mask_is_kept_and_does_not_spread(inpainter, bands):
    pixels = STACK.copy()
    pixels[::7, ::5, 3], pixels[40:50, 60:70, 8], pixels[13, :, 0] = np.nan, np.inf, np.finfo(np.float32).min
    actual = inpainter.inpaint(pixels, MASK, grow_mask=0, bands=bands).image_array()
    assert np.array_equal(actual[~MASK], pixels[~MASK], equal_nan=True)
    assert np.abs(actual - STACK)[MASK, :6].mean() < 0.1


def test_revert_restores_every_band(inpainter):
    result = inpainter.inpaint(STACK, MASK, grow_mask=0, revert=[(10, 10, 100, 13)])
    assert np.array_equal(result.image_array()[:20], STACK[:20])
    assert [region.box for region in result.regions] == [(64, 32, 96, 64)]


def test_default_options_and_variants_work(inpainter):
    result = inpainter.inpaint(STACK, MASK, variants=2, maps="epistemic,mask", extend=(0, 0, 8, 0))
    assert result.uncertainty_array().shape == (96, 136, 12)
    assert result.variants[0].image != result.variants[1].image


def test_a_band_out_of_range_is_rejected(inpainter):
    with pytest.raises(rigatino.InvalidInputError, match="bands has 12"):
        inpainter.inpaint(STACK, MASK, bands=[12])


@settings(max_examples=15)
@given(st.integers(1, 20), st.integers(5, 40), st.integers(2, 40), st.booleans(), st.booleans(), st.integers(0, 99))
def test_any_small_stack_gives_finite_values(inpainter, band_count, height, width, is_flat, is_guided, seed):
    generator = np.random.default_rng(seed)
    pixels = generator.random((1 if is_flat else height, 1 if is_flat else width, band_count), np.float32)
    mask = generator.random((height, width)) < generator.random()
    mask[0, :2] = True, False
    pixels = np.broadcast_to(pixels, (height, width, band_count))
    result = inpainter.inpaint(pixels, mask, grow_mask=0, invert_mask=False, bands=[0] if is_guided else None)
    assert np.isfinite(result.image_array()).all() and np.isfinite(result.uncertainty_array()).all()
    assert not is_flat or np.allclose(result.image_array(), pixels, atol=0.01)
