"""Seeded property tests of the page's raster modules, against NumPy and OpenCV."""

from itertools import pairwise

import cv2
import numpy as np

SHAPE = (300, 540)  # Spans several tiles, and ends inside the last ones.


def paint_runs(runs, values=1):
    canvas = np.zeros(SHAPE, int)
    triples = np.reshape(runs, (-1, 3))
    for (y, left, right), value in zip(triples, np.broadcast_to(values, len(triples)), strict=True):
        canvas[y, left:right] = value
    return canvas


def measure_distance(start, end):
    """Return the distance of every pixel center from a line segment."""
    offsets = np.indices(SHAPE)[::-1].transpose(1, 2, 0) + 0.5 - start
    fraction = np.clip(offsets @ (end - start) / np.sum((end - start) ** 2), 0, 1)
    return np.linalg.norm(offsets - fraction[..., None] * (end - start), axis=2)


def test_a_stroke_covers_the_pixels_within_its_radius(editor):
    rasterize = """async ([operation, height, width]) => {
        const { loadMask } = await import("./static/raster/mask.js");
        return [...(await loadMask([operation], { width, height })).findRuns(1)];
    }"""
    random = np.random.default_rng(0)
    for diameter in (1, 2, 3, 8, 41, 300):
        points = random.integers((-30, -30), (570, 330), (4, 2))
        operation = {"type": "stroke", "mode": "mask", "diameter": diameter, "points": points.tolist()}
        painted = paint_runs(editor.page.evaluate(rasterize, [operation, *SHAPE])) > 0
        distance = np.min([measure_distance(*segment) for segment in pairwise(points + diameter % 2 / 2)], axis=0)
        is_decided = np.abs(distance - diameter / 2) > 1e-6
        assert np.array_equal(painted[is_decided], (distance < diameter / 2)[is_decided])


def test_runs_are_assigned_to_their_component_where_boxes_overlap(editor):
    assign = """async ([runs, boxes]) => {
        const { assignRunsToRegions } = await import("./static/raster/runs.js");
        return [...assignRunsToRegions(Int32Array.from(runs), boxes.map((box) => ({ box })))];
    }"""
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(SHAPE), (0, 0), 2)
    mask = noise > 0.05
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    boxes = [[left, top, left + width, top + height] for left, top, width, height, _ in statistics[1:].tolist()]
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = np.column_stack([rows[::2], edges[::2], edges[1::2]])
    region_indices = editor.page.evaluate(assign, [runs.ravel().tolist(), boxes])
    assert np.array_equal(paint_runs(runs, np.add(region_indices, 1)), labels)
