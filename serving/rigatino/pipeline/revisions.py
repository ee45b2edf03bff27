"""The options `redo` and `revert`, which change single regions and leave all others identical."""

from collections.abc import Callable, Sequence

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Box, Mask
from rigatino.masks.components import ConnectedComponents
from rigatino.pipeline.results import FillResult
from rigatino.schemas.options import Options


def fill_with_revisions(
    fill: Callable[[Mask, Options], FillResult],
    pixels: np.ndarray,
    mask: Mask,
    options: Options,
    context: RequestContext,
) -> tuple[FillResult, Mask]:
    """Returns the result and the mask without the reverted regions. `fill` inpaints `pixels` in place."""
    if not options.redo and not options.revert:
        return fill(mask, options), mask
    regions = ConnectedComponents(mask)
    redo_seeds = {find_region(regions, entry[:4]): entry[4] for entry in options.redo}
    originals = {
        index: pixels[regions.boxes[index].slices][regions.crop_mask(index)]
        for index in (find_region(regions, entry) for entry in options.revert)
    }
    result = fill(mask, options)
    # Each redo starts from the first result, so that it is independent of the other revisions.
    replacements = {}
    for index, seed in redo_seeds.items():
        window = regions.boxes[index].slices
        first_pixels = pixels[window].copy()
        result.copy_uncertainty(fill(regions.get_mask(index), options.model_copy(update={"seed": seed})))
        replacements[index], pixels[window] = pixels[window][regions.crop_mask(index)], first_pixels
    remaining = mask.copy() if originals else mask
    for index, values in (replacements | originals).items():
        context.raise_if_stopped()
        window, region = regions.boxes[index].slices, regions.crop_mask(index)
        pixels[window][region] = values
        if index in originals:
            remaining[window][region] = False
    return result, remaining


def find_region(regions: ConnectedComponents, coordinates: Sequence[int]) -> int:
    box = Box.from_ltrb(coordinates)
    if box not in regions.boxes:
        raise InvalidInputError(f"No region has the box {list(coordinates)}. Take it from a result with the same mask.")
    return regions.boxes.index(box)
