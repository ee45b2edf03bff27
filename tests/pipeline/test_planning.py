from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigatino import Options
from rigatino.context import RequestContext
from rigatino.imaging.image import GRAY, RGB
from rigatino.models.base import ModelSpec, Prediction
from rigatino.pipeline import planning
from rigatino.pipeline.atlas import plan_atlases
from rigatino.pipeline.canvas import Canvas
from rigatino.uncertainty.calibration import Calibration, ModelCalibration
from rigatino_training.data.synthetic_masks import draw_cracks, draw_tears
from tests.helpers.images import compute_psnr, create_photo

FAST = Options(mode="fast", texture=0)


@dataclass
class ConstantModel:
    spec: ModelSpec
    value: float
    shapes: list = field(default_factory=list)

    def predict(self, image, mask, options, context, seed_keys):
        self.shapes += [mask.shape[2:]] * len(mask)
        return Prediction(np.where(mask, self.value, image), 0 * image, np.full_like(mask, 0.1), 0 * mask)


def create_noise(shape):
    return np.random.default_rng(0).integers(256, size=(*shape, 1), dtype=np.uint8)


@pytest.fixture
def models(inpainter, monkeypatch):
    small = ConstantModel(ModelSpec("small", "a", ()), 0.2)
    large = ConstantModel(ModelSpec("large", "b", (), max_native_radius=64), 0.8)
    monkeypatch.setattr(inpainter.registry, "select_model", lambda options, thick=False: large if thick else small)
    return small, large


def test_only_tiles_with_a_thick_mask_use_the_large_model_and_its_interval(inpainter, models):
    mask = np.zeros((256, 900), bool)
    mask[80:180, 60:160] = mask[100:103, 600:800] = True
    entry = ModelCalibration.create_unfitted("b")
    entry.image_count, entry.intervals["fast"].smooth_factors = 20, (5, 5, 5)
    engine = replace(inpainter.engine, calibration=Calibration(model_version="a", models={"large": entry}))
    pixels, context = create_noise(mask.shape), RequestContext()
    uncertainty = engine.fill(pixels, mask, GRAY, FAST, context).compute_uncertainty() / 65535
    assert (pixels[80:180, 60:160] == 204).all() and (pixels[100:103, 600:800] == 51).all()
    assert (uncertainty[100, 100], uncertainty[100, 700]) == pytest.approx((0.5, 0.1 * np.log(10)), abs=1e-3)
    assert [warning.split(" is not calibrated")[0] for warning in context.warnings] == ["Model 'small'"]


def test_cracks_never_run_the_large_model(inpainter, models):
    mask = draw_cracks(np.random.default_rng(0), (600, 600), 0.02)
    inpainter.engine.fill(create_noise(mask.shape), mask, GRAY, FAST, RequestContext())
    assert [bool(model.shapes) for model in models] == [True, False]


def test_network_area_follows_the_masked_area(inpainter, models):
    mask, context = np.zeros((2000, 2000), bool), RequestContext()
    mask[50::100, 50::100] = True
    inpainter.engine.fill(create_noise(mask.shape), mask, GRAY, FAST, context)
    assert sum(map(np.prod, models[0].shapes)) == context.expected_work * 256**2 < mask.size / 15


@given(shape=st.tuples(st.integers(8, 700), st.integers(8, 700)), seed=st.integers(0, 99))
def test_atlas_crops_cover_the_mask_and_do_not_overlap(shape, seed):
    rng = np.random.default_rng(seed)
    uncovered = draw_cracks(rng, shape, 0.01) | draw_tears(rng, shape, 0.01)
    for atlas in plan_atlases(Canvas(create_noise(shape), uncovered.copy(), GRAY), (128, 192, 256)):
        counts = np.zeros(atlas.shape, int)
        for core, source, target in atlas.crops:
            assert counts[target.slices].shape == uncovered[source.slices].shape
            counts[target.slices] += 1
            uncovered[core.slices] = False
        assert counts.max() == 1
    assert not uncovered.any()


def test_atlases_are_nearly_as_accurate_as_tiles(inpainter, monkeypatch):
    target, mask = create_photo(600, 900), draw_cracks(np.random.default_rng(0), (600, 900), 0.015)

    def inpaint_cracks():
        pixels, context = target * ~mask[..., None], RequestContext()
        inpainter.engine.fill(pixels, mask, RGB, FAST, context)
        return compute_psnr(pixels, target), context.expected_work

    monkeypatch.setattr(planning, "MIN_ATLAS_AREA", 0)
    atlas_psnr, atlas_work = inpaint_cracks()
    monkeypatch.setattr(planning, "MIN_ATLAS_AREA", np.inf)
    tile_psnr, tile_work = inpaint_cracks()
    assert atlas_work < 0.7 * tile_work
    assert atlas_psnr > tile_psnr - 0.5
