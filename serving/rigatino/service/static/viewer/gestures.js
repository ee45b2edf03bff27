// What each tool does with a press, a drag and a release, whichever device they come from.
// A gesture has `move(point)` and `finish()`, and shows a draft as `mask`, `outline` or `extend`.

import { addOperation, selectObject, setExtension } from "../actions/masking.js";
import { addCheckpoint, createRunPainter } from "../raster/mask.js";
import { rasterizeSegment } from "../raster/shapes.js";
import { camera } from "./camera.js";

const STROKE_MODES = { brush: "mask", eraser: "erase", protect: "protect" };
// A drag shorter than this many screen pixels is a click.
const MIN_DRAG_DISTANCE = 6;
// Stroke points are this fraction of the diameter apart, which bounds the time to replay a stroke.
const STROKE_SPACING = 1 / 16;

export const isStrokeTool = (tool) => tool in STROKE_MODES;

export const getExtendedBounds = ({ width, height }, [left, top, right, bottom]) => [
  -left,
  -top,
  width + right,
  height + bottom,
];

/** Returns the gesture that starts at the image point `point`, or null if the tool only pans. */
export function startGesture({ doc, mask }, { tool, shapeMode, selectMode }, point, { altKey, shiftKey }) {
  const mode = altKey ? "erase" : shapeMode;
  if (isStrokeTool(tool)) return startStroke(doc, mask, point, altKey ? "erase" : STROKE_MODES[tool]);
  if (tool === "box")
    return startBox(point, (outline) => outline && addOperation({ type: "polygon", mode, points: outline }));
  if (tool === "lasso") return startLasso(point, mode);
  if (tool === "extend") return startExtension(mask, doc.snapshot.extend, point);
  if (tool !== "select") return null;
  if (altKey) return startSelection(mask, point, "exclude");
  return startSelection(mask, point, shiftKey ? "include" : selectMode);
}

const getDistance = ([startX, startY], [endX, endY]) => Math.hypot(endX - startX, endY - startY);

function startStroke(doc, committedMask, start, mode) {
  const diameter = doc.brushDiameter;
  const mask = committedMask.clone();
  const paintRun = createRunPainter(mask, { mode });
  // rasterizeSegment centers an odd diameter on a pixel and an even one on a pixel corner.
  const snapPoint = (point) => point.map(diameter % 2 ? Math.floor : Math.round);
  const points = [];
  let drawnCount = 0;
  let latest = snapPoint(start);
  function appendLatest() {
    rasterizeSegment(points.at(-1) ?? null, latest, diameter, paintRun);
    points.push(latest);
  }
  appendLatest();
  return {
    mask,
    move(point) {
      latest = snapPoint(point);
      if (getDistance(points.at(-1), latest) > diameter * STROKE_SPACING) appendLatest();
    },
    /** Returns the image box in which `mask` has changed since the last call. */
    takeChangedBox() {
      const changedPoints = points.slice(Math.max(0, drawnCount - 1));
      drawnCount = points.length;
      const [xs, ys] = [0, 1].map((axis) => changedPoints.map((point) => point[axis]));
      const margin = diameter / 2 + 1;
      return [Math.min(...xs) - margin, Math.min(...ys) - margin, Math.max(...xs) + margin, Math.max(...ys) + margin];
    },
    finish() {
      if (latest !== points.at(-1)) appendLatest();
      const operation = { type: "stroke", mode, diameter, points };
      addCheckpoint([...doc.snapshot.operations, operation], mask);
      addOperation(operation);
    },
  };
}

/** Calls `onFinish` with the box's four corners, or with null after a click. */
function startBox(start, onFinish) {
  const [left, top] = start.map(Math.round);
  return {
    outline: null,
    move(point) {
      const [right, bottom] = point.map(Math.round);
      const isDrag = getDistance(start, point) * camera.scale >= MIN_DRAG_DISTANCE;
      this.outline = isDrag
        ? [
            [left, top],
            [right, top],
            [right, bottom],
            [left, bottom],
          ]
        : null;
    },
    finish() {
      onFinish(this.outline);
    },
  };
}

function startLasso(start, mode) {
  const outline = [start];
  return {
    outline,
    move(point) {
      if (getDistance(outline.at(-1), point) * camera.scale >= 2) outline.push(point);
    },
    finish() {
      if (outline.length >= 3) addOperation({ type: "polygon", mode, points: outline });
    },
  };
}

function startSelection({ width, height }, start, mode) {
  return startBox(start, (outline) => {
    if (!outline) {
      const [x, y] = start.map(Math.floor);
      if (x >= 0 && y >= 0 && x < width && y < height) selectObject({ point: [x, y] }, mode);
      return;
    }
    const clampCoordinates = (axis, size) => outline.map((corner) => Math.min(size, Math.max(0, corner[axis])));
    const [xs, ys] = [clampCoordinates(0, width), clampCoordinates(1, height)];
    const box = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
    if (box[2] > box[0] && box[3] > box[1]) selectObject({ box }, mode);
  });
}

/** Drags the side of the canvas that is nearest to `start`. */
function startExtension(size, initial, start) {
  const distances = getExtendedBounds(size, initial).map((edge, side) => Math.abs(start[side % 2] - edge));
  const side = distances.indexOf(Math.min(...distances));
  const outwardSign = side < 2 ? -1 : 1;
  return {
    extend: initial,
    move(point) {
      const growth = Math.round(outwardSign * (point[side % 2] - start[side % 2]));
      this.extend = initial.with(side, Math.max(0, initial[side] + growth));
    },
    finish() {
      if (this.extend[side] !== initial[side]) setExtension(this.extend);
    },
  };
}
