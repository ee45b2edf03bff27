import numpy as np

from rigatino.pipeline.scale_levels import THIN, assign_scale_levels, get_downsample_factor


def compute_scale_levels(mask):
    levels = mask.astype(np.uint8)
    assign_scale_levels(levels, max_native_radius=32)
    return levels


def collect_factors(levels):
    return {get_downsample_factor(int(level)) for level in np.unique(levels)}


def test_short_protrusion_has_the_level_of_its_region():
    mask = np.zeros((400, 400), bool)
    mask[100:200, 100:200] = mask[148:152, 200:216] = True
    assert collect_factors(compute_scale_levels(mask)[mask]) == {2}


def test_crack_stays_thin_up_to_the_region_that_it_joins():
    mask = np.zeros((1200, 1600), bool)
    mask[400:800, 300:800] = mask[600:602, 800:] = True
    levels = compute_scale_levels(mask)
    assert np.array_equal(levels > 0, mask)
    assert collect_factors(levels[400:800, 300:800]) == {8}
    assert (levels[600:602, 812:] == THIN).all()
