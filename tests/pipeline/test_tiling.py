import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rigatino.geometry import Box
from rigatino.pipeline.tiling import plan_tiles
from rigatino_training.data.synthetic_masks import draw_cracks, draw_tears


def plan_mask(mask, factor=1, tile_sizes=(128, 192, 256)):
    box = Box.from_mask(mask)
    return plan_tiles(mask[box.slices], box, mask.shape, factor, tile_sizes)


@given(
    shape=st.tuples(st.integers(8, 1500), st.integers(8, 1500)),
    factor=st.sampled_from([1, 2, 4]),
    tile_sizes=st.sampled_from([(128, 192, 256), (512,)]),
    seed=st.integers(0, 99),
)
def test_tiles_cover_the_mask_and_stay_inside_the_image(shape, factor, tile_sizes, seed):
    mask = draw_tears(np.random.default_rng(seed), shape, 0.01)
    bounds, uncovered = Box(0, 0, *shape).downsample(factor), mask.copy()
    for tile in plan_mask(mask, factor, tile_sizes):
        assert set(tile.shape) <= set(tile_sizes)
        assert tile.cells == tile.cells.pad(0, bounds[2:])
        assert (tile.cells.height, tile.cells.width) == tuple(np.minimum(tile.shape, bounds[2:]))
        uncovered[tile.cells.scale(factor).slices] = False
    assert not uncovered.any()


def test_tile_area_follows_the_mask_and_not_the_image():
    mask = np.zeros((6000, 8000), bool)
    mask[500:520, 700:800] = mask[5000:5100, 7000:7010] = True
    assert sum(np.prod(tile.shape) for tile in plan_mask(mask)) < 256**2


@given(seed=st.integers(0, 999))
def test_every_masked_pixel_has_context_in_some_tile(seed):
    uncovered = np.pad(draw_cracks(np.random.default_rng(seed), (700, 900), 0.003), 20)
    for tile in plan_mask(uncovered):
        uncovered[tile.cells.pad(-20, uncovered.shape).slices] = False
    assert not uncovered.any()
