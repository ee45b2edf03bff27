// The editor's only state. Values are immutable: every change goes through setState, and every view derives from it.

import { DEFAULT_SETTINGS } from "./schema.js";

let state = {
  // Stored in the browser; schema.js describes them.
  documents: [],
  activeId: null,
  settings: DEFAULT_SETTINGS,
  // Transient.
  saveStatus: "saved",
  models: [],
  task: null,
  notice: null,
  dialog: null,
  selection: null,
  isComparing: false,
  splitFraction: 0,
  isPanelOpen: false,
};
const listeners = new Set();

export const getState = () => state;

export function setState(changes) {
  const previous = state;
  state = { ...state, ...changes };
  for (const listener of listeners) listener(state, previous);
}

/** Calls `listener(state, previousState)` after each change. */
export function subscribe(listener) {
  listeners.add(listener);
}

export function updateSettings(changes) {
  setState({ settings: { ...state.settings, ...changes } });
}

export const getDocument = (id = state.activeId) => state.documents.find((doc) => doc.id === id) ?? null;

/** Replaces the document with `update(doc)`. */
export function updateDocument(id, update) {
  setState({ documents: state.documents.map((doc) => (doc.id === id ? update(doc) : doc)) });
}

/** Changes properties of the active document that are outside its undo history, such as `threshold`. */
export function configureDocument(changes) {
  updateDocument(state.activeId, (doc) => ({ ...doc, ...changes }));
}

/** A document's history is read-only while a task runs on it. */
export const isEditable = () => state.activeId !== null && state.task?.documentId !== state.activeId;
