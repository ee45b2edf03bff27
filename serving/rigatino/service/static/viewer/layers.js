// Drawing of each layer, for the screen and for the record.
// `view` is `{scale, x, y, width, height, pixelRatio}` in device pixels: image point p is at p * scale + (x, y).

import { getHeatmapPalette, getThresholdPalette, MASK_COLOR, MASK_PALETTE } from "./palettes.js";
import { TilePainter } from "./tile-painter.js";

const FLAGGED_COLOR = "#ffb020";
const MIN_MARKER_SIDE = 18;
const MARKER_PADDING = 4;
const CLIP_MARGIN = 5;
const EDGE_MARKER_RADIUS = 5;
const painters = { heatmap: new TilePainter(), stripes: new TilePainter(), mask: new TilePainter() };
const stripeContext = new OffscreenCanvas(1, 1).getContext("2d");

const toDevicePoint = (view, [x, y]) => [view.x + x * view.scale, view.y + y * view.scale];

/** Returns `[x, y, width, height]` in device pixels. */
function toDeviceRectangle(view, [left, top, right, bottom]) {
  return [...toDevicePoint(view, [left, top]), (right - left) * view.scale, (bottom - top) * view.scale];
}

/** Limits drawing to an image box. The margin covers the pooled pixels that a change in the box can reach. */
export function clipToBox(context, view, box) {
  const [x, y, width, height] = toDeviceRectangle(view, box).map(Math.round);
  context.beginPath();
  context.rect(x - CLIP_MARGIN, y - CLIP_MARGIN, width + 2 * CLIP_MARGIN, height + 2 * CLIP_MARGIN);
  context.clip();
}

function createPattern(context, side, draw) {
  const canvas = new OffscreenCanvas(side, side);
  draw(canvas.getContext("2d"));
  return context.createPattern(canvas, "repeat");
}

/** Shows through transparent pixels. */
export function drawCheckerboard(context, view, { width, height }) {
  context.fillStyle = createPattern(context, 16, (pattern) => {
    pattern.fillStyle = "#999";
    pattern.fillRect(0, 0, 16, 16);
    pattern.fillStyle = "#bbb";
    pattern.fillRect(0, 0, 8, 8);
    pattern.fillRect(8, 8, 8, 8);
  });
  const [x, y, deviceWidth, deviceHeight] = toDeviceRectangle(view, [0, 0, width, height]);
  context.fillRect(x + 1, y + 1, deviceWidth - 2, deviceHeight - 2);
}

/** Draws the visible part of the smallest sufficient level. Magnified pixels are not interpolated. */
export function drawImage(context, view, { width, height, levels }, offset = [0, 0]) {
  const level = levels.findLast((candidate) => candidate.width >= width * view.scale) ?? levels[0];
  const [x, y] = toDevicePoint(view, offset);
  const [scaleX, scaleY] = [(width * view.scale) / level.width, (height * view.scale) / level.height];
  const [left, top] = [Math.max(0, Math.floor(-x / scaleX)), Math.max(0, Math.floor(-y / scaleY))];
  const columnCount = Math.min(level.width, Math.ceil((view.width - x) / scaleX)) - left;
  const rowCount = Math.min(level.height, Math.ceil((view.height - y) / scaleY)) - top;
  if (columnCount <= 0 || rowCount <= 0) return;
  context.imageSmoothingEnabled = scaleX < 2 && scaleX !== 1;
  context.drawImage(
    level,
    left,
    top,
    columnCount,
    rowCount,
    x + left * scaleX,
    y + top * scaleY,
    columnCount * scaleX,
    rowCount * scaleY,
  );
}

export const drawHeatmap = (context, view, uncertainty) =>
  painters.heatmap.draw(context, view, uncertainty, getHeatmapPalette());

export const drawMask = (context, view, mask) => painters.mask.draw(context, view, mask, MASK_PALETTE);

/** Stripes the pixels above `threshold`. The stripes are in screen space, so they look the same at every zoom. */
export function drawStripes(context, view, uncertainty, threshold) {
  Object.assign(stripeContext.canvas, { width: view.width, height: view.height });
  stripeContext.reset();
  painters.stripes.draw(stripeContext, view, uncertainty, getThresholdPalette(threshold));
  const period = Math.round(7 * view.pixelRatio);
  stripeContext.globalCompositeOperation = "source-in";
  stripeContext.fillStyle = createPattern(stripeContext, period, (pattern) => {
    pattern.fillStyle = "#fff";
    for (let index = 0; index < period; index++) {
      for (let step = 0; step < 2 * view.pixelRatio; step++)
        pattern.fillRect((index + step) % period, period - 1 - index, 1, 1);
    }
  });
  stripeContext.fillRect(0, 0, view.width, view.height);
  context.drawImage(stripeContext.canvas, 0, 0);
}

/** Strokes a path with a dark outline, so that it shows on any image. */
function strokeWithContrast(context, view, path, color) {
  for (const [style, width] of [
    ["rgb(0 0 0 / 0.7)", 4],
    [color, 2],
  ]) {
    Object.assign(context, { strokeStyle: style, lineWidth: width * view.pixelRatio, lineJoin: "round" });
    context.stroke(path);
  }
}

/**
 * Outlines flagged regions and the selected one. An outline has a minimum size on screen,
 * and a flagged region outside the view gets a dot on the nearest edge.
 */
export function drawRegionMarkers(context, view, regions, selectedKey) {
  const [flaggedPath, selectedPath] = [new Path2D(), new Path2D()];
  const radius = EDGE_MARKER_RADIUS * view.pixelRatio;
  const clampInside = (value, size) => Math.min(size - 2 * radius, Math.max(2 * radius, value));
  for (const { key, box, status } of regions) {
    if (status !== "flagged" && key !== selectedKey) continue;
    const path = key === selectedKey ? selectedPath : flaggedPath;
    const [x, y, width, height] = toDeviceRectangle(view, box);
    const [centerX, centerY] = [x + width / 2, y + height / 2];
    const [markerWidth, markerHeight] = [width, height].map((side) =>
      Math.max(side + 2 * MARKER_PADDING * view.pixelRatio, MIN_MARKER_SIDE * view.pixelRatio),
    );
    path.roundRect(centerX - markerWidth / 2, centerY - markerHeight / 2, markerWidth, markerHeight, radius);
    const isOutside = x > view.width || y > view.height || x + width < 0 || y + height < 0;
    const coversView = x < 0 && y < 0 && x + width > view.width && y + height > view.height;
    if (coversView) path.rect(radius, radius, view.width - 2 * radius, view.height - 2 * radius);
    if (isOutside) {
      const [edgeX, edgeY] = [clampInside(centerX, view.width), clampInside(centerY, view.height)];
      path.moveTo(edgeX + radius, edgeY);
      path.arc(edgeX, edgeY, radius, 0, 2 * Math.PI);
    }
  }
  strokeWithContrast(context, view, flaggedPath, FLAGGED_COLOR);
  strokeWithContrast(context, view, selectedPath, "#fff");
}

/** Tints the area between the image and `bounds`. `hasHandles` adds a handle to each side. */
export function drawExtension(context, view, { width, height }, bounds, hasHandles) {
  const [x, y, outerWidth, outerHeight] = toDeviceRectangle(view, bounds);
  const area = new Path2D();
  area.rect(x, y, outerWidth, outerHeight);
  area.rect(...toDeviceRectangle(view, [0, 0, width, height]));
  context.fillStyle = MASK_COLOR;
  context.fill(area, "evenodd");
  if (!hasHandles) return;
  const handles = new Path2D();
  const radius = 7 * view.pixelRatio;
  for (const [across, down] of [
    [0, 0.5],
    [0.5, 0],
    [1, 0.5],
    [0.5, 1],
  ]) {
    handles.roundRect(
      x + across * outerWidth - radius,
      y + down * outerHeight - radius,
      2 * radius,
      2 * radius,
      radius,
    );
  }
  strokeWithContrast(context, view, handles, "#fff");
  context.fillStyle = "#fff";
  context.fill(handles);
}

/** Draws the closed outline of a box or lasso that is being dragged. */
export function drawOutline(context, view, points) {
  const path = new Path2D();
  for (const point of points) path.lineTo(...toDevicePoint(view, point));
  path.closePath();
  strokeWithContrast(context, view, path, "#fff");
}

/** Marks a selection's clicks with a plus or a minus sign. */
export function drawPrompt(context, view, { points, excludedPoints }) {
  const path = new Path2D();
  const radius = 5 * view.pixelRatio;
  for (const point of [...points, ...excludedPoints]) {
    const [x, y] = toDevicePoint(view, [point[0] + 0.5, point[1] + 0.5]);
    path.rect(x - radius, y, 2 * radius, 0);
    if (points.includes(point)) path.rect(x, y - radius, 0, 2 * radius);
  }
  strokeWithContrast(context, view, path, "#fff");
}
