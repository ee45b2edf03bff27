"""Continues horizontal and vertical rules and panel edges through a mask."""

from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import FloatArray, Mask
from rigatino.pipeline.graphics.flat_colors import compute_color_distance

# A rule is continued if it is constant over this many pixels before it enters the mask.
MIN_RULE_LENGTH = 8
MAX_LINE_WIDTH = 10  # a wider rule is a panel
STRAIGHTNESS_WINDOW = 25
MAX_SKEW_DEGREES = 4


class _Rule(NamedTuple):
    """One row of pixels that enters the masked run from `start` to `end`. A side without ink has no color."""

    row: int
    start: int
    end: int
    start_color: FloatArray | None
    end_color: FloatArray | None


def has_curved_edges(values: FloatArray, unknown: Mask, ring: Mask, min_step: float) -> bool:
    """Returns whether the `ring` has a step above `min_step` that is not part of a horizontal or vertical edge."""
    for axis in (0, 1):
        if values.shape[axis] == 1:
            continue
        image, known, near = values.swapaxes(0, axis), ~unknown.swapaxes(0, axis), ring.swapaxes(0, axis)
        is_valid, step = known[1:] & known[:-1], compute_color_distance(image[1:], image[:-1])
        # Noise moves a step across the threshold, so the neighbors along an edge count at half of it.
        edge_counts, valid_counts = (
            cv2.boxFilter(np.ascontiguousarray(mask, np.uint8), -1, (STRAIGHTNESS_WINDOW, 1), normalize=False)
            for mask in (is_valid & (step > min_step / 2), is_valid)
        )
        is_straight = edge_counts >= np.maximum(MIN_RULE_LENGTH - 2, 0.4 * valid_counts)
        if (is_valid & (step > min_step) & near[1:] & near[:-1] & ~is_straight).any():
            return True
    return False


def estimate_skew(ink: Mask) -> float:
    """Returns the rotation in degrees at which the projections of `ink` on both axes are sharpest."""
    rows, columns = (indices[:: 1 + len(indices) // 4000] for indices in np.nonzero(ink))

    def measure_sharpness(degrees: float) -> float:
        slope, offset = np.tan(np.radians(degrees)), max(ink.shape) + 0.5
        projections = rows - slope * columns + offset, columns + slope * rows + offset
        return sum(float(np.square(np.bincount(values.astype(int))).sum()) for values in projections)

    coarse = max(sorted(np.arange(-MAX_SKEW_DEGREES, MAX_SKEW_DEGREES + 0.1, 0.25), key=abs), key=measure_sharpness)
    return float(max(coarse + np.array([0, -0.06, 0.06, -0.12, 0.12]), key=measure_sharpness))


def draw_rules(
    background: FloatArray, values: FloatArray, region: Mask, ink: Mask, tolerance: float
) -> FloatArray | None:
    """Returns (h, w, C) `background` with the rules of `values` continued in `region`, or None if that is ambiguous."""
    all_rules = (
        _find_rules(values, region, ink, tolerance),
        _find_rules(values.swapaxes(0, 1), region.T, ink.T, tolerance),
    )
    # No rule enters the corner of an extended canvas.
    if any(all_rules) and region.all(0).any() and region.all(1).any():
        return None
    if any(map(_has_offset_rule, all_rules)):
        return None
    # Between two bands of one color, columns look like a panel too. Tables have banded rows more often.
    band_colors = _find_panel_colors(all_rules[0]) & _find_panel_colors(all_rules[1])
    result, unterminated_count = background.copy(), 0
    for axis, rules in enumerate(all_rules):
        target, paper, crossings = (
            result.swapaxes(0, axis),
            background.swapaxes(0, axis),
            _Crossings(all_rules[1 - axis]),
        )
        for rule in rules:
            if axis and not band_colors.isdisjoint(color.tobytes() for color in rule[3:] if color is not None):
                continue
            spans = _find_spans(rule, crossings, tolerance)
            unterminated_count += not spans
            for columns, color in spans:
                current, base = target[rule.row, columns], paper[rule.row, columns]
                is_stronger = compute_color_distance(color, base) > compute_color_distance(current, base)
                target[rule.row, columns] = np.where(is_stronger[:, None], color, current)
    return result if unterminated_count <= MIN_RULE_LENGTH else None


def _find_rules(values: FloatArray, region: Mask, ink: Mask, tolerance: float) -> list[_Rule]:
    """Returns the horizontal rules. One that enters a run at the image border continues to it."""
    width = region.shape[1]
    rows, columns = np.nonzero(np.diff(region, axis=1, prepend=False, append=False))
    rows, starts, ends = rows[::2], columns[::2], columns[1::2]

    def measure_side(outward_columns: np.ndarray) -> tuple[FloatArray, Mask]:
        indices = rows[:, None], outward_columns.clip(0, width - 1)
        colors = np.sort(values[indices], axis=1)[:, MIN_RULE_LENGTH // 2]
        is_match = ink[indices] & (compute_color_distance(values[indices], colors[:, None]) <= tolerance)
        return colors, ink[indices][:, 0] & (is_match.mean(1) > 0.6)

    start_colors, has_start = measure_side(starts[:, None] - 1 - np.arange(MIN_RULE_LENGTH))
    end_colors, has_end = measure_side(ends[:, None] + np.arange(MIN_RULE_LENGTH))
    rules = []
    for index in np.flatnonzero(has_start | has_end):
        start_color = start_colors[index] if has_start[index] else None
        end_color = end_colors[index] if has_end[index] else None
        colors = end_color if starts[index] == 0 else start_color, start_color if ends[index] == width else end_color
        rules.append(_Rule(rows[index], starts[index], ends[index], *colors))
    return rules


def _find_panel_colors(rules: list[_Rule]) -> set[bytes]:
    """Returns the colors that cross the mask in more than MAX_LINE_WIDTH consecutive rows."""
    entries = {(row, start.tobytes()) for row, _, _, start, end in rules if start is not None and end is not None}
    return {
        color for row, color in entries if all((row + step, color) in entries for step in range(MAX_LINE_WIDTH + 1))
    }


def _has_offset_rule(rules: list[_Rule]) -> bool:
    """Returns whether a rule leaves the mask a few rows from where it entered, and would be drawn twice."""
    entering = {rule.row for rule in rules if rule.start_color is not None}
    leaving = {rule.row for rule in rules if rule.end_color is not None}

    def is_near(row: int, rows: set[int], distance: int) -> bool:
        return not rows.isdisjoint(range(row - distance, row + distance + 1))

    crossing, only_leaving = entering & leaving, leaving - entering
    return any(is_near(row, only_leaving, MIN_RULE_LENGTH) and not is_near(row, crossing, 2) for row in entering)


class _Crossings:
    """The rules of the other axis, with one entry for each side that has a color."""

    def __init__(self, rules: list[_Rule]) -> None:
        sides = [(rule, color) for rule in rules for color in (rule.start_color, rule.end_color) if color is not None]
        self._columns, self._starts, self._ends = np.array([rule[:3] for rule, _ in sides], int).reshape(-1, 3).T
        self._colors = np.array([color for _, color in sides])

    def find_columns(self, rule: _Rule, color: FloatArray, tolerance: float) -> np.ndarray:
        """Returns the columns at which rules of `color` can cross `rule`."""
        if not len(self._colors):
            return self._columns[:0]
        crosses = (self._starts <= rule.row) & (rule.row < self._ends)
        crosses &= (rule.start <= self._columns) & (self._columns < rule.end)
        return np.unique(self._columns[crosses & (compute_color_distance(self._colors, color) <= tolerance)])


def _find_spans(rule: _Rule, crossings: _Crossings, tolerance: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the columns to draw, with their colors."""
    _, start, end, start_color, end_color = rule
    if start_color is not None and end_color is not None and np.abs(start_color - end_color).max() <= 2 * tolerance:
        return [(np.arange(start, end), np.linspace(start_color, end_color, end - start))]
    spans = []
    for color in (start_color, end_color):
        if color is None or not len(columns := crossings.find_columns(rule, color, tolerance)):
            continue
        # A rule that enters on one side only ends in a corner, at the farthest rule of its color that crosses it.
        span = np.arange(start, columns[-1] + 1) if color is start_color else np.arange(columns[0], end)
        is_panel = MAX_LINE_WIDTH in columns[MAX_LINE_WIDTH:] - columns[:-MAX_LINE_WIDTH]
        # A panel does not cover a band of the background that crosses the whole mask.
        spans.append((np.intersect1d(span, crossings.find_columns(rule, color, np.inf)) if is_panel else span, color))
    return spans
