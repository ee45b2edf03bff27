"""The `boxes` and `polygons` fields."""

from collections.abc import Sequence

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Box, Mask

_STRIP_ELEMENTS = 2**20


def resolve_box(coordinates: Sequence[float], shape: tuple[int, int], field: str) -> Box:
    """Convert left, top, right, bottom to a box inside `shape`. Negative values count from the right or bottom.

    A `right` or `bottom` of 0 after a negative `left` or `top` is the image's edge. Raises InvalidInputError,
    naming `field`, if the box is empty or outside the image.
    """
    height, width = shape
    edges = []
    for start, stop, size in ((coordinates[0], coordinates[2], width), (coordinates[1], coordinates[3], height)):
        if stop < 0 or (stop == 0 and start < 0):
            stop += size
        if start < 0:
            start += size
        edges.append((round(max(start, 0)), round(min(stop, size))))
    (left, right), (top, bottom) = edges
    if left >= right or top >= bottom:
        raise InvalidInputError(
            f"{field} has the box {_format_coordinates(coordinates)}, which covers no pixel of the {width}×{height} "
            "image. The order is left,top,right,bottom."
        )
    return Box(top, left, bottom, right)


def draw_boxes(mask: Mask, boxes: Sequence[Sequence[int]], context: RequestContext) -> None:
    for coordinates in boxes:
        context.raise_if_stopped()
        mask[resolve_box(coordinates, (mask.shape[0], mask.shape[1]), "boxes").slices] = True


def draw_polygons(mask: Mask, polygons: Sequence[Sequence[float]], context: RequestContext) -> None:
    """Set the pixels whose centers lie inside each polygon. Raises InvalidInputError if one covers no pixel."""
    for coordinates in polygons:
        vertices = np.reshape(coordinates, (-1, 2))
        left, top = np.clip(np.floor(vertices.min(0)), 0, mask.shape[::-1]).astype(int).tolist()
        right, bottom = np.clip(np.ceil(vertices.max(0)), 0, mask.shape[::-1]).astype(int).tolist()
        is_empty = True
        row_count = _STRIP_ELEMENTS // max(len(vertices), right - left)
        for strip in Box(top, left, bottom, right).split_rows(row_count * (right - left)):
            context.raise_if_stopped()
            inside = _rasterize_polygon(vertices - (strip.left, strip.top), strip.height, strip.width)
            mask[strip.slices] |= inside
            is_empty = is_empty and not inside.any()
        if is_empty:
            raise InvalidInputError(
                f"polygons has the polygon {_format_coordinates(coordinates)}, which covers no pixel of the "
                f"{mask.shape[1]}×{mask.shape[0]} image. Send at least three x,y points that are not on one line."
            )


def _rasterize_polygon(vertices: np.ndarray, height: int, width: int) -> Mask:
    """Apply the nonzero winding rule at pixel centers. OpenCV would include the right and bottom edges."""
    (x, y), (next_x, next_y) = vertices.T, np.roll(vertices, -1, 0).T
    centers = np.arange(height)[:, None] + 0.5
    rows, edges = np.nonzero((y <= centers) != (next_y <= centers))
    rise = (next_y - y)[edges]
    crossings = x[edges] + (rows + 0.5 - y[edges]) * (next_x - x)[edges] / rise
    winding_steps = np.zeros((height, width + 1), np.int32)
    np.add.at(
        winding_steps, (rows, np.ceil(crossings - 0.5).clip(0, width).astype(int)), np.sign(rise).astype(np.int32)
    )
    return np.cumsum(winding_steps[:, :-1], 1, dtype=np.int32) != 0


def _format_coordinates(coordinates: Sequence[float]) -> str:
    return ",".join(f"{value:g}" for value in coordinates[:12]) + ("…" if len(coordinates) > 12 else "")
