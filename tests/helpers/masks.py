"""Runs the mask stage alone, and draws and compares masks."""

import numpy as np

from rigatino.context import RequestContext
from rigatino.imaging.sources import open_source
from rigatino.masks.resolution import resolve_mask
from rigatino.schemas.options import Options


def resolve_sources(image, mask=None, *, protect=None, generators=None, context=None, **options):
    """Return the boolean mask and the warnings, for any sources that `rigatino.inpaint` accepts."""
    context = context or RequestContext()
    mask_image, protect_image = (
        None if source is None else open_source(source, "mask").decode() for source in (mask, protect)
    )
    resolved = resolve_mask(
        open_source(image).decode(),
        mask_image,
        Options.parse(options),
        context,
        protect_image=protect_image,
        generators=generators,
    )
    return resolved.mask, context.warnings


def draw_disk(shape, row, column, radius):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(rows - row, columns - column) <= radius


def compute_iou(first, second):
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)
