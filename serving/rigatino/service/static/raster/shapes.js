// Scan conversion without antialiasing: a pixel is inside a shape if its center is.
// Each function calls `emitRun(y, left, right)`, at times with an empty run. Points are [x, y] in image pixels.

/**
 * A line segment with round caps, without the disk at `start`, which the previous segment of a stroke has covered.
 * The first point of a stroke has a `start` of null. The ends are pixel indices, so a diameter of 1 marks one pixel.
 */
export function rasterizeSegment(start, end, diameter, emitRun) {
  // An even diameter is centered on a pixel corner, and an odd one on a pixel center.
  const shift = (diameter % 2) / 2;
  const centers = [start ?? end, end].map(([x, y]) => [x + shift, y + shift]);
  const [[startX, startY], [endX, endY]] = centers;
  const radius = diameter / 2;
  const length = Math.hypot(endX - startX, endY - startY) || Infinity;
  const [normalX, normalY] = [((startY - endY) * radius) / length, ((endX - startX) * radius) / length];
  const sides = [1, -1].map((sign) => centers.map(([x, y]) => [x + sign * normalX, y + sign * normalY]));
  // NaN on a row that misses the disk.
  const getHalfChord = (centerY, y) => Math.sqrt(radius ** 2 - (y + 0.5 - centerY) ** 2);
  for (let y = Math.floor(Math.min(startY, endY) - radius); y < Math.max(startY, endY) + radius; y++) {
    const endChord = getHalfChord(endY, y);
    let min = endChord >= 0 ? endX - endChord : Infinity;
    let max = endChord >= 0 ? endX + endChord : -Infinity;
    for (const side of sides) {
      const x = intersectRow(side[0], side[1], y);
      if (x === null) continue;
      min = Math.min(min, x);
      max = Math.max(max, x);
    }
    if (min > max) continue;
    const startChord = start ? getHalfChord(startY, y) : NaN;
    if (startChord >= 0) {
      emitRun(y, Math.round(min), Math.round(startX - startChord));
      emitRun(y, Math.round(startX + startChord), Math.round(max));
    } else {
      emitRun(y, Math.round(min), Math.round(max));
    }
  }
}

/** Fills by the nonzero winding rule, so a lasso that overlaps itself leaves no gap. Clips to `height` rows. */
export function rasterizePolygon(points, height, emitRun) {
  const crossingsByRow = new Map();
  points.forEach((to, index) => {
    const from = points.at(index - 1);
    const bottom = Math.min(height, Math.max(from[1], to[1]));
    for (let y = Math.max(0, Math.floor(Math.min(from[1], to[1]))); y < bottom; y++) {
      const x = intersectRow(from, to, y);
      if (x === null) continue;
      if (!crossingsByRow.has(y)) crossingsByRow.set(y, []);
      crossingsByRow.get(y).push({ x: Math.round(x), direction: Math.sign(to[1] - from[1]) });
    }
  });
  for (const [y, crossings] of crossingsByRow) {
    crossings.sort((first, second) => first.x - second.x);
    let winding = 0;
    crossings.forEach(({ x, direction }, index) => {
      if (winding !== 0) emitRun(y, crossings[index - 1].x, x);
      winding += direction;
    });
  }
}

/** Returns the x at which an edge crosses the center line of row `y`, or null. */
function intersectRow([fromX, fromY], [toX, toY], y) {
  const centerY = y + 0.5;
  if (fromY <= centerY === toY <= centerY) return null;
  return fromX + ((centerY - fromY) * (toX - fromX)) / (toY - fromY);
}
