import cv2
import numpy as np
import pytest

from rigatino.geometry import Box
from rigatino.masks.components import MAX_COMPONENTS, ConnectedComponents


@pytest.mark.parametrize(("side", "is_merged"), [(40, False), (400, True)])
def test_components_partition_the_mask(side, is_merged):
    rng = np.random.default_rng(side)
    mask = np.pad(rng.random((side, side)) < 0.02, 3)
    components = ConnectedComponents(mask)
    assert len(components.boxes) <= MAX_COMPONENTS
    assert (len(components.boxes) < cv2.connectedComponents(mask.view(np.uint8))[0] - 1) == is_merged
    coverage = np.zeros(mask.shape, int)
    for index in range(len(components.boxes)):
        component = components.get_mask(index)
        coverage += component
        assert components.boxes[index] == Box.from_mask(component)
        assert components.pixel_counts[index] == component.sum()
        assert (components.get_labels(*np.nonzero(component)) == index).all()
    assert np.array_equal(coverage, mask)
