// Tasks, notices and dialogs: how slow work, its failures and its questions reach the user.

import { getDocument, getState, setState } from "../state/store.js";

const WARNING_DURATION_MS = 10_000;
const openDialogs = new Map();

/** An error whose notice offers `actions`, each `{label, run}`. */
export class ActionableError extends Error {
  constructor(message, actions) {
    super(message);
    this.actions = actions;
  }
}

/** `notice` is `{text, isError, actions}`. Errors stay until they are dismissed. */
export function showNotice(notice) {
  setState({ notice });
  if (!notice.isError) setTimeout(() => getState().notice === notice && dismissNotice(), WARNING_DURATION_MS);
}

export const dismissNotice = () => setState({ notice: null });

export function showWarnings(warnings) {
  if (warnings.length) showNotice({ text: warnings.join(" ") });
}

/** Shows an error, with a button for `retry` if the failure may be temporary. A cancellation shows nothing. */
export function showError(error, retry) {
  if (error.name === "AbortError") return;
  const actions = error.actions ?? (error.isTransient ? [{ label: "Retry", run: retry }] : []);
  showNotice({ text: error.message, isError: true, actions });
}

/**
 * Runs `work(task, doc)` with a progress indicator and a Cancel button; one task runs at a time.
 * `work` changes the document only once it has succeeded, so a failure or a cancellation loses nothing.
 */
export async function runTask(label, work, documentId = getState().activeId) {
  const retry = () => runTask(label, work, documentId);
  if (getState().task) {
    return showNotice({
      text: "Another task is running. Wait for it, or cancel it.",
      actions: [{ label: "Retry", run: retry }],
    });
  }
  if (documentId !== null && !getDocument(documentId)) return dismissNotice();
  const controller = new AbortController();
  const cancel = () => controller.abort();
  function report(currentLabel = label, progress = null) {
    setState({ task: { label: currentLabel, progress, documentId, cancel } });
  }
  dismissNotice();
  report();
  try {
    await work({ signal: controller.signal, report }, getDocument(documentId));
  } catch (error) {
    showError(error, retry);
  } finally {
    setState({ task: null });
  }
}

/** Shows a modal dialog. Resolves to its value, or to null if it is dismissed. Callers of one `type` share a dialog. */
export function showDialog(type, properties = {}) {
  if (openDialogs.has(type)) return openDialogs.get(type);
  getState().dialog?.close(null);
  const { promise, resolve } = Promise.withResolvers();
  function close(value) {
    openDialogs.delete(type);
    setState({ dialog: null });
    resolve(value);
  }
  openDialogs.set(type, promise);
  setState({ dialog: { ...properties, type, close } });
  return promise;
}

export async function promptForApiKey(wasRejected) {
  const key = await showDialog("apiKey", { wasRejected });
  if (key === null) throw new DOMException("No API key was entered.", "AbortError");
  return key;
}
