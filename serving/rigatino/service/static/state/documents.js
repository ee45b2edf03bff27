// Pure functions on documents: one open image with its fills, mask and undo history.

import { createId } from "./identifiers.js";
import { DEFAULT_THRESHOLD, MAX_BRUSH_DIAMETER } from "./schema.js";

export const NO_EXTENSION = [0, 0, 0, 0];
const MAX_UNDO_STEPS = 500;

export function createDocument(name, source, displayBands) {
  return {
    id: createId(),
    name,
    source,
    threshold: DEFAULT_THRESHOLD,
    brushDiameter: clampBrushDiameter(Math.round(Math.max(source.width, source.height) / 30)),
    displayBands,
    damagedBands: [...(source.bands ?? []).keys()],
    snapshot: { fills: [], operations: [], extend: NO_EXTENSION },
    undoStack: [],
    redoStack: [],
  };
}

export const clampBrushDiameter = (diameter) => Math.min(MAX_BRUSH_DIAMETER, Math.max(1, diameter));

/** Applies `changes` to the snapshot as one undo step. */
export function commitSnapshot(doc, changes) {
  const undoStack = [...doc.undoStack, doc.snapshot].slice(-MAX_UNDO_STEPS);
  return { ...doc, snapshot: { ...doc.snapshot, ...changes }, undoStack, redoStack: [] };
}

export function undoSnapshot(doc) {
  if (!doc.undoStack.length) return doc;
  const { snapshot, undoStack, redoStack } = doc;
  return { ...doc, snapshot: undoStack.at(-1), undoStack: undoStack.slice(0, -1), redoStack: [...redoStack, snapshot] };
}

export function redoSnapshot(doc) {
  if (!doc.redoStack.length) return doc;
  const { snapshot, undoStack, redoStack } = doc;
  return { ...doc, snapshot: redoStack.at(-1), undoStack: [...undoStack, snapshot], redoStack: redoStack.slice(0, -1) };
}

/** Returns the state before each fill, as the undo stack of a document that was stored without one. */
export function rebuildUndoStack({ fills }) {
  return fills.map(({ operations, extend }, index) => ({ fills: fills.slice(0, index), operations, extend }));
}

export const getVariant = (fill) => fill.variants[fill.variantIndex];

export const replaceVariant = (fill, variant) => ({
  ...fill,
  variants: fill.variants.with(fill.variantIndex, variant),
});

/** Returns the `{image, uncertainty, width, height}` that results from `fills`. */
export function getResult(doc, fills = doc.snapshot.fills) {
  return fills.length ? getVariant(fills.at(-1)) : doc.source;
}

/** Returns the `[x, y]` by which `fills` moved the image's origin by extending the canvas. */
export function getOriginOffset(fills) {
  return fills.reduce(([x, y], { extend: [left, top] }) => [x + left, y + top], [0, 0]);
}

/** Returns the extension of two opposite sides that gives an image the aspect `ratio` (width / height). */
export function computeExtension({ width, height }, ratio) {
  const extraWidth = Math.max(0, Math.round(height * ratio - width));
  const extraHeight = Math.max(0, Math.round(width / ratio - height));
  const [left, top] = [Math.floor(extraWidth / 2), Math.floor(extraHeight / 2)];
  return [left, top, extraWidth - left, extraHeight - top];
}

/** Returns the operations that outlast a fill or a cleared mask: protection, and the erasing that shapes it. */
export function keepProtection(operations) {
  const firstIndex = operations.findIndex(({ mode }) => mode === "protect");
  return firstIndex < 0 ? [] : operations.slice(firstIndex).filter(({ mode }) => mode !== "mask");
}

export function translateOperations(operations, [left, top]) {
  return operations.map((operation) => {
    const [x, y] = operation.offset ?? [0, 0];
    return { ...operation, offset: [x + left, y + top] };
  });
}
