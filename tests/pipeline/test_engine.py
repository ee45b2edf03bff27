from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import rigatino
from rigatino import Options
from rigatino.context import RequestContext
from rigatino.errors import CanceledError
from rigatino_training.data.synthetic_masks import draw_random_mask, draw_strokes, draw_tears
from tests.helpers.images import compute_psnr, create_box_mask, create_photo, open_image


@given(
    shape=st.tuples(st.integers(8, 420), st.integers(8, 420)),
    channel_count=st.integers(1, 4),
    seed=st.integers(0, 1000),
    mode=st.sampled_from(["fast", "refined"]),
)
def test_only_masked_pixels_change_and_their_content_has_no_effect(inpainter, shape, channel_count, seed, mode):
    rng = np.random.default_rng(seed)
    pixels = np.dstack([create_photo(*shape), create_photo(*shape, "chelsea")])[..., :channel_count]
    mask = draw_random_mask(rng, shape)
    randomized = np.where(mask[..., None], rng.integers(256, size=pixels.shape, dtype=np.uint8), pixels)
    options = Options.parse({"mode": mode, "seed": seed})
    first_pixels, first = inpainter.inpaint_array(pixels, mask, options)
    second_pixels, second = inpainter.inpaint_array(randomized, mask, options)
    assert np.array_equal(first_pixels, second_pixels)
    assert np.array_equal(first.uncertainty, second.uncertainty)
    assert first.regions == second.regions
    assert np.array_equal(first_pixels[~mask], pixels[~mask])
    assert np.array_equal(first.uncertainty > 0, mask)
    assert sum(region.pixel_count for region in first.regions) == mask.sum()


def test_diffusion_ignores_the_content_of_masked_pixels(inpainter):
    pixels, mask, options = create_photo(), create_box_mask(), Options(proposal="diffusion", steps=3)
    first, second = (inpainter.inpaint_array(image, mask, options)[0] for image in (pixels, pixels * ~mask[..., None]))
    assert np.array_equal(first, second)
    assert np.array_equal(first[~mask], pixels[~mask])


def test_input_arrays_are_not_modified():
    pixels, mask = create_photo(), create_box_mask()
    rigatino.inpaint(pixels, mask, grow_mask=2)
    assert np.array_equal(pixels, create_photo())
    assert np.array_equal(mask, create_box_mask())


def test_seed_determines_the_result_under_concurrency(inpainter):
    def inpaint_with_seed(seed):
        return inpainter.inpaint(create_photo(), create_box_mask(), seed=seed).image

    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(inpaint_with_seed, [0, 1, 0, 1]))
    assert results == [inpaint_with_seed(0), inpaint_with_seed(1)] * 2
    assert results[0] != results[1]


def test_batch_size_has_no_effect(inpainter, monkeypatch):
    pixels, mask = create_photo(400, 600), draw_tears(np.random.default_rng(0), (400, 600))
    expected, _ = inpainter.inpaint_array(pixels, mask, Options(texture=0))
    monkeypatch.setattr(type(inpainter.registry.runtime), "batch_size", 4)
    context = RequestContext()
    actual, _ = inpainter.inpaint_array(pixels, mask, Options(texture=0), context)
    assert max(tile_count for _, tile_count in context.batches) > 1
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_bundled_model_outperforms_telea_and_its_interval_has_coverage(inpainter):
    gains, coverages = [], []
    for seed, name in enumerate(["astronaut", "coffee", "chelsea", "rocket"] * 2):
        target, mask = create_photo(256, 256, name), draw_strokes(np.random.default_rng(seed), (256, 256), 0.3)
        telea = cv2.inpaint(target, mask.view(np.uint8), 3, cv2.INPAINT_TELEA)
        smooth, _ = inpainter.inpaint_array(target, mask, Options(texture=0))
        gains.append(compute_psnr(smooth, target) - compute_psnr(telea, target))
        textured, result = inpainter.inpaint_array(target, mask, Options())
        errors = np.abs(textured.astype(int) - target)[mask] / 255
        coverages.append(np.mean(errors <= result.uncertainty[mask, None] / 65535))
    assert np.mean(gains) > 1.5
    assert 0.86 < np.mean(coverages) < 0.95


@pytest.mark.parametrize("texture", [0, 1])
def test_no_seams_between_tiles_or_scale_levels(inpainter, texture):
    rows, columns = np.indices((900, 1200))
    ramp = (10_000 + 20 * rows + 15 * columns).astype(np.uint16)
    mask = (np.hypot(rows - 450, columns - 400) < 150) | (np.abs(rows - 450) < 12) | (np.abs(columns - 400) < 40)
    actual = inpainter.inpaint_array(ramp[..., None], mask, Options(texture=texture))[0].astype(int)
    assert max(np.abs(np.diff(actual, axis=axis)).max() for axis in (0, 1)) < 2 * 257


def test_native_tile_continues_fine_lines_into_a_downsampled_region(inpainter):
    lines = np.where(np.indices((256, 256))[0] // 6 % 2, 200, 60).astype(np.uint8)[..., None]
    mask = np.zeros((256, 256), bool)
    mask[60:200, 60:200] = mask[:, 20] = True
    actual, _ = inpainter.inpaint_array(lines, mask, Options(texture=0))
    assert np.abs(actual.astype(int) - lines)[80:180, 60:64].mean() < 20


def test_later_rounds_run_only_on_uncertain_tiles(inpainter):
    pixels, mask = create_photo(256, 1024), np.zeros((256, 1024), bool)
    pixels[:, 512:] = np.random.default_rng(0).integers(124, 132, (256, 512, 3))
    mask[100:140, 100:140] = mask[100:140, 850:890] = True

    def count_refined_tiles(threshold):
        context = RequestContext()
        inpainter.inpaint_array(pixels, mask, Options(rounds=3, threshold=threshold), context)
        return context.tile_counts["refiner"]

    assert [count_refined_tiles(threshold) for threshold in (1, 0.05, 0)] == [2, 4, 6]


def test_rounds_converge(inpainter):
    mask = create_box_mask()
    options = [Options(texture=0, threshold=0, rounds=count) for count in (1, 2, 4, 5)]
    images = np.array([inpainter.inpaint_array(create_photo(), mask, item)[0] for item in options], float)
    first_change, _, last_change = np.abs(np.diff(images[:, mask], axis=0)).mean((1, 2))
    assert last_change < first_change / 2


def test_component_maps_combine_to_the_uncertainty(inpainter):
    mask = create_box_mask()
    _, result = inpainter.inpaint_array(create_photo(), mask, Options(maps=("aleatoric", "epistemic")))
    aleatoric, epistemic = (result.component_maps[name].astype(float) for name in ("aleatoric", "epistemic"))
    assert np.abs(np.hypot(aleatoric, epistemic) - result.uncertainty).max() <= 2
    assert epistemic[mask].mean() > 10


def test_last_iteration_preview_is_the_unrefined_prediction(inpainter):
    pixels, mask = create_photo(), create_box_mask()
    _, result = inpainter.inpaint_array(pixels, mask, Options(maps=("iterations",)))
    expected_pixels, expected = inpainter.inpaint_array(pixels, mask, Options(mode="fast", iterations=4, texture=0))
    assert len({preview.image.tobytes() for preview in result.iterations}) == 4
    assert np.array_equal(result.iterations[-1].image, expected_pixels)
    assert np.array_equal(result.iterations[-1].uncertainty, expected.uncertainty)


def test_epistemic_map_includes_the_variance_across_variants(inpainter):
    options = {"proposal": "diffusion", "steps": 3, "texture": 0, "maps": ["epistemic"]}
    pixels, mask = create_photo(), create_box_mask()
    combined = inpainter.inpaint(pixels, mask, seed=5, variants=3, **options)
    separate = [inpainter.inpaint(pixels, mask, seed=seed, **options) for seed in (5, 6, 7)]
    assert [(v.seed, v.image, v.uncertainty, v.regions) for v in combined.variants] == [
        (r.seed, r.image, r.uncertainty, r.regions) for r in separate
    ]
    variance = np.var([257.0 * result.image_array() for result in separate], 0, ddof=1).mean(2)
    assert np.sqrt(variance[mask]).mean() > 257
    pooled, single = (np.array(open_image(result.maps["epistemic"]), float) for result in (combined, separate[0]))
    assert np.allclose(pooled, np.sqrt(single**2 + 1.645**2 * variance), atol=2)


def test_canceled_request_raises(inpainter):
    context = RequestContext()
    context.cancel()
    with pytest.raises(CanceledError):
        inpainter.inpaint_array(create_photo(), create_box_mask(), Options(), context)


@pytest.mark.parametrize("proposal", ["feedback", "diffusion"])
@pytest.mark.parametrize(("tint", "tolerance"), [((1, 1, 1), 0), ((1, 0.85, 0.6), 3)], ids=["gray", "sepia"])
def test_monochrome_rgb_image_gains_no_color(inpainter, proposal, tint, tolerance):
    pixels = np.rint(data.gravel()[:200, :256, None] * np.array(tint)).astype(np.uint8)
    mask = draw_tears(np.random.default_rng(0), pixels.shape[:2], 0.2)
    actual, _ = inpainter.inpaint_array(pixels, mask, Options(proposal=proposal))
    assert np.abs(actual - actual[..., :1] * np.array(tint)).max() <= tolerance
