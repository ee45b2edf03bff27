// Keys that work anywhere on the page. viewer/input.js has those that move the cursor.

import { downloadOutput, IMAGE_OUTPUT, saveProject } from "../actions/downloads.js";
import { dismissNotice, showDialog } from "../actions/feedback.js";
import { stepDocument } from "../actions/files.js";
import { fillMask } from "../actions/filling.js";
import { redoEdit, scaleBrush, undoEdit } from "../actions/masking.js";
import { getSelectedRegion, rateRegion, stepFlaggedRegion, toggleAccepted } from "../actions/reviewing.js";
import { getDocument, getState, setState, updateSettings } from "../state/store.js";
import { camera } from "../viewer/camera.js";
import { chooseDocuments } from "./header.js";
import { TOOLS } from "./tools.js";

export const ZOOM_STEP = Math.SQRT2;
const BRUSH_STEP = 1.2;
const COMPARE_KEY = "o";

function applyToSelection(action) {
  const region = getSelectedRegion();
  if (region) action(region);
}

function toggleHeatmap() {
  updateSettings({ overlay: getState().settings.overlay === "uncertainty" ? "outlines" : "uncertainty" });
}

function downloadImage() {
  if (IMAGE_OUTPUT.isAvailable(getDocument())) downloadOutput(IMAGE_OUTPUT);
}

function cancelOrDismiss() {
  if (getState().task) getState().task.cancel();
  else if (getState().notice) dismissNotice();
  else setState({ selection: null });
}

// Each entry is [keys as displayed, description, actions by key name].
export const SHORTCUTS = [
  ["Enter, Ctrl+Enter", "Fill", { enter: () => fillMask(), "ctrl+enter": () => fillMask() }],
  ["Ctrl+Z, Ctrl+Shift+Z", "Undo, redo", { "ctrl+z": undoEdit, "ctrl+shift+z": redoEdit, "ctrl+y": redoEdit }],
  ["O, held", "Show the original", { [COMPARE_KEY]: () => setState({ isComparing: true }) }],
  ["[, ]", "Brush size", { "[": () => scaleBrush(1 / BRUSH_STEP), "]": () => scaleBrush(BRUSH_STEP) }],
  [
    "+, -",
    "Zoom",
    { "+": () => camera.zoom(ZOOM_STEP), "=": () => camera.zoom(ZOOM_STEP), "-": () => camera.zoom(1 / ZOOM_STEP) },
  ],
  ["0, Z", "Fit, 100%", { 0: () => camera.fitContent(), z: () => camera.showActualSize() }],
  [
    "N, Shift+N",
    "Next, previous region to review",
    { n: () => stepFlaggedRegion(1), "shift+n": () => stepFlaggedRegion(-1) },
  ],
  ["A", "Accept the selected region", { a: () => applyToSelection(toggleAccepted) }],
  [
    "1 to 5",
    "Rate the selected region",
    Object.fromEntries(
      [1, 2, 3, 4, 5].map((rating) => [rating, () => applyToSelection((region) => rateRegion(region, rating))]),
    ),
  ],
  ["U", "Uncertainty overlay", { u: toggleHeatmap }],
  ["Page Down, Page Up", "Next, previous image", { pagedown: () => stepDocument(1), pageup: () => stepDocument(-1) }],
  ["Ctrl+O", "Open", { "ctrl+o": chooseDocuments }],
  ["Ctrl+S, Ctrl+Shift+S", "Download the image, the project", { "ctrl+s": downloadImage, "ctrl+shift+s": saveProject }],
  ["Esc", "Cancel, dismiss or deselect", { escape: cancelOrDismiss }],
  ["?", "This list", { "?": () => showDialog("shortcuts") }],
];

const ACTIONS = new Map([
  ...SHORTCUTS.flatMap(([, , actions]) => Object.entries(actions)),
  ...Object.entries(TOOLS).map(([tool, { key }]) => [key, () => updateSettings({ tool })]),
]);
const KEYS_WITHOUT_DOCUMENT = ["ctrl+o", "?", "escape"];

/** Shift counts only with letters, since it is how some layouts type digits and signs. Command counts as Ctrl. */
function getKeyName(event) {
  const hasShift = event.shiftKey && /^[a-z]$/i.test(event.key);
  const hasCtrl = (event.ctrlKey && !event.altKey) || event.metaKey;
  return `${hasCtrl ? "ctrl+" : ""}${hasShift ? "shift+" : ""}${event.key?.toLowerCase()}`;
}

/** Returns true if the focused element or the browser has its own use for the key. */
function isReserved({ target, altKey, key }, name) {
  if (getState().dialog || document.querySelector(":popover-open")) return true;
  if (altKey && /^[a-z\d]$/i.test(key)) return true;
  if (target.matches("[type=number]")) return !["ctrl+s", "ctrl+o"].includes(name);
  if (name === "enter") return target.matches("button, summary, select");
  return name.startsWith("page") && target.matches("select, [type=range]");
}

export function bindShortcuts() {
  addEventListener("keydown", (event) => {
    const name = getKeyName(event);
    if (!ACTIONS.has(name) || isReserved(event, name)) return;
    if (!getDocument() && !KEYS_WITHOUT_DOCUMENT.includes(name)) return;
    event.preventDefault();
    if (!event.repeat || !name.endsWith("enter")) ACTIONS.get(name)();
  });
  const stopComparing = () => getState().isComparing && setState({ isComparing: false });
  addEventListener("keyup", (event) => event.key?.toLowerCase() === COMPARE_KEY && stopComparing());
  addEventListener("blur", stopComparing);
}
