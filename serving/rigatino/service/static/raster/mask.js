// Replays a snapshot's operations into the full-resolution mask. No operation resamples another's pixels.

import { decodeMask, encodeMask } from "./codec.js";
import { visitRuns } from "./runs.js";
import { rasterizePolygon, rasterizeSegment } from "./shapes.js";
import { TiledRaster } from "./tiled-raster.js";

// The bits of a mask pixel. Protection overrides the mask.
export const MASKED = 1;
export const PROTECTED = 2;

const CHECKPOINT_COUNT = 8;
// Recent `{operations, raster}` results, so that a new stroke or an undo replays little.
let checkpoints = [];

const RUN_EDITS = {
  erase: (tile, start, end) => tile.fill(0, start, end),
  mask(tile, start, end) {
    for (let index = start; index < end; index++) tile[index] |= MASKED;
  },
  protect(tile, start, end) {
    for (let index = start; index < end; index++) tile[index] |= PROTECTED;
  },
  invert(tile, start, end) {
    for (let index = start; index < end; index++) tile[index] ^= MASKED;
  },
};

/** Resolves to a TiledRaster that callers must clone before they edit it. */
export async function loadMask(operations, { width, height }) {
  let start = { operations: [], raster: new TiledRaster(width, height) };
  for (const checkpoint of checkpoints) {
    const isSameSize = checkpoint.raster.width === width && checkpoint.raster.height === height;
    const isPrefix = checkpoint.operations.every((operation, index) => operation === operations[index]);
    if (isSameSize && isPrefix && checkpoint.operations.length > start.operations.length) start = checkpoint;
  }
  const raster = start.raster.clone();
  for (let index = start.operations.length; index < operations.length; index++) {
    await applyOperation(raster, operations[index]);
    if (index >= operations.length - CHECKPOINT_COUNT) addCheckpoint(operations.slice(0, index + 1), raster);
  }
  return raster;
}

/** Records that `operations` give `raster`, so that loadMask does not replay them. */
export function addCheckpoint(operations, raster) {
  checkpoints = [...checkpoints, { operations, raster: raster.clone() }].slice(-CHECKPOINT_COUNT);
}

/** Returns the `emitRun(y, left, right)` that paints an operation's runs on `raster`. */
export function createRunPainter(raster, { mode, offset: [offsetX, offsetY] = [0, 0] }) {
  return (y, left, right) => raster.editRun(y + offsetY, left + offsetX, right + offsetX, RUN_EDITS[mode]);
}

async function applyOperation(raster, operation) {
  const paintRun = createRunPainter(raster, operation);
  const { type, points, diameter } = operation;
  if (type === "stroke") {
    points.forEach((point, index) => rasterizeSegment(points[index - 1] ?? null, point, diameter, paintRun));
  } else if (type === "polygon") {
    rasterizePolygon(points, raster.height, paintRun);
  } else if (type === "inversion") {
    for (let y = 0; y < raster.height; y++) raster.editRun(y, 0, raster.width, RUN_EDITS.invert);
  } else {
    visitRuns(await decodeMask(operation.mask), [0, 0], paintRun);
  }
}

/** Resolves to a PNG of the masked, unprotected pixels, or to null if there are none. */
export const encodeMaskedPixels = (raster) => encodeUnlessEmpty(raster.findRuns(MASKED, MASKED), raster);

/** Resolves to a PNG of the protected pixels, or to null if there are none. */
export const encodeProtectedPixels = (raster) => encodeUnlessEmpty(raster.findRuns(PROTECTED), raster);

const encodeUnlessEmpty = async (runs, size) => (runs.length ? encodeMask(runs, size) : null);
