// Restores the stored work at startup, and stores every later change.

import * as database from "../state/database.js";
import { DEFAULT_SETTINGS } from "../state/schema.js";
import { getState, setState, subscribe } from "../state/store.js";
import { saveProject } from "./downloads.js";
import { showNotice } from "./feedback.js";

const savedDocuments = new Map();
let isSaving = false;
let hasChanges = false;

export async function startAutosave() {
  try {
    const [documents, preferences] = await Promise.all([database.readDocuments(), database.readPreferences()]);
    const activeDocument = documents.find(({ id }) => id === preferences?.activeId) ?? documents[0];
    for (const doc of documents) savedDocuments.set(doc.id, doc);
    setState({
      documents,
      activeId: activeDocument?.id ?? null,
      settings: { ...DEFAULT_SETTINGS, ...preferences?.settings },
    });
  } catch (error) {
    reportFailure(error);
  }
  subscribe((state, previous) => {
    if (["documents", "activeId", "settings"].some((key) => state[key] !== previous[key])) saveChanges();
  });
  addEventListener("beforeunload", (event) => {
    const { saveStatus, documents, task } = getState();
    if (task || (saveStatus !== "saved" && documents.length)) event.preventDefault();
  });
}

/** Changes that arrive during a write are coalesced into the next one. */
async function saveChanges() {
  hasChanges = true;
  if (isSaving) return;
  isSaving = true;
  if (getState().saveStatus === "saved") setState({ saveStatus: "saving" });
  try {
    while (hasChanges) {
      hasChanges = false;
      await writeState(getState());
    }
    setState({ saveStatus: "saved" });
  } catch (error) {
    reportFailure(error);
  } finally {
    isSaving = false;
  }
}

async function writeState({ documents, activeId, settings }) {
  for (const id of savedDocuments.keys()) {
    if (documents.some((doc) => doc.id === id)) continue;
    await database.deleteDocument(id);
    savedDocuments.delete(id);
  }
  for (const doc of documents) {
    if (savedDocuments.get(doc.id) === doc) continue;
    await database.writeDocument(doc);
    savedDocuments.set(doc.id, doc);
  }
  await database.writePreferences({ activeId, settings });
}

function reportFailure(error) {
  if (getState().saveStatus === "failed") return;
  setState({ saveStatus: "failed" });
  showNotice({
    text: `This browser cannot store your work (${error?.name}). Close some images, or save a project file.`,
    isError: true,
    actions: [{ label: "Save project", run: saveProject }],
  });
}
