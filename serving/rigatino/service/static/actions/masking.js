// Changes to the mask and the extension of the next fill, and undo and redo.

import { fetchMask } from "../api/endpoints.js";
import {
  clampBrushDiameter,
  commitSnapshot,
  getResult,
  keepProtection,
  redoSnapshot,
  undoSnapshot,
} from "../state/documents.js";
import { configureDocument, getDocument, getState, isEditable, setState, updateDocument } from "../state/store.js";
import { ActionableError, runTask, showNotice, showWarnings } from "./feedback.js";
import { fillMask } from "./filling.js";

function editDocument(update) {
  if (!isEditable()) return;
  setState({ notice: null });
  updateDocument(getState().activeId, update);
}

const setOperations = (update) =>
  editDocument((doc) => commitSnapshot(doc, { operations: update(doc.snapshot.operations) }));

export function undoEdit() {
  setState({ selection: null });
  editDocument(undoSnapshot);
}

export function redoEdit() {
  setState({ selection: null });
  editDocument(redoSnapshot);
}

export function addOperation(operation) {
  setOperations((operations) => [...operations, operation]);
  if (operation.mode === "mask" && getState().settings.isAutoFill) fillMask();
}

export const invertMask = () => setOperations((operations) => [...operations, { type: "inversion", mode: "mask" }]);

export const clearMask = () => setOperations(keepProtection);

export const clearProtection = () => setOperations((operations) => operations.filter(({ mode }) => mode !== "protect"));

export const setExtension = (extend) => editDocument((doc) => commitSnapshot(doc, { extend }));

export function scaleBrush(factor) {
  const { brushDiameter } = getDocument();
  const step = Math.max(1, Math.round(brushDiameter * Math.abs(factor - 1)));
  configureDocument({ brushDiameter: clampBrushDiameter(brushDiameter + Math.sign(factor - 1) * step) });
}

/** Requests a mask, and puts `{...operation, mask}` at `index` of the operations, or after them if `index` is -1. */
async function addServerMask(task, doc, fields, operation, index = -1) {
  const { mask, warnings } = await fetchMask({ image: getResult(doc).image, ...fields }, task);
  const { operations } = doc.snapshot;
  const entry = { ...operation, mode: "mask", mask };
  const updated = index < 0 ? [...operations, entry] : operations.with(index, entry);
  updateDocument(doc.id, (current) => commitSnapshot(current, { operations: updated }));
  showWarnings(warnings);
}

/** Adds a mask file. `isInverted` is null until the user has said how to read an ambiguous one. */
export function loadMaskFile(file, isInverted = null, documentId = getState().activeId) {
  async function readMask(task, doc) {
    try {
      await addServerMask(task, doc, { mask: file, grow_mask: 0, invert_mask: isInverted }, { type: "file" });
    } catch (error) {
      if (isInverted !== null || !error.message.includes("invert_mask")) throw error;
      throw new ActionableError(error.message, [
        { label: "Invert it", run: () => loadMaskFile(file, true, documentId) },
        { label: "Use it as it is", run: () => loadMaskFile(file, false, documentId) },
      ]);
    }
  }
  return runTask("Reading the mask", readMask, documentId);
}

/**
 * Selects the object at `point` or in `box`. With `mode` "include" or "exclude", `point` refines the latest selection.
 */
export function selectObject({ point, box = null }, mode) {
  const { operations } = getDocument().snapshot;
  const index = mode === "new" || box ? -1 : operations.findLastIndex(({ type }) => type === "selection");
  if (mode === "exclude" && index < 0 && !box)
    return showNotice({ text: "Select an object first, then click the part to leave out." });
  const prompt = { points: [], excludedPoints: [], box, ...operations[index]?.prompt };
  const pointsKey = mode === "exclude" ? "excludedPoints" : "points";
  if (point) prompt[pointsKey] = [...prompt[pointsKey], point];
  const fields = {
    select_points: prompt.points.join(";") || null,
    exclude_points: prompt.excludedPoints.join(";") || null,
    select_box: prompt.box?.join(),
  };
  return runTask("Selecting", (task, doc) => addServerMask(task, doc, fields, { type: "selection", prompt }, index));
}

export const findDetection = (doc) => doc.snapshot.operations.findIndex(({ type }) => type === "detection");

/** A new detection takes the position of the previous one, so later brush and eraser strokes still apply to it. */
export function detectMask() {
  return runTask("Detecting", (task, doc) => {
    const { detectors, sensitivity } = getState().settings;
    if (!detectors.length) throw new Error("Choose Defects, Text or both, then detect.");
    const fields = { detect: detectors.join(), detect_sensitivity: sensitivity };
    return addServerMask(task, doc, fields, { type: "detection" }, findDetection(doc));
  });
}
