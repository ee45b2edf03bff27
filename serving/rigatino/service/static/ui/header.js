// The top bar: open images, history, downloads and the menu.

import { html } from "../vendor/preact.js";
import { ChevronLeft, ChevronRight, Download, Ellipsis, FolderOpen, Redo2, Undo2, X } from "../vendor/icons.js";
import {
  downloadEverything,
  downloadOutput,
  downloadPaintedMask,
  IMAGE_OUTPUT,
  OUTPUTS,
  saveProject,
} from "../actions/downloads.js";
import { showDialog } from "../actions/feedback.js";
import { activateDocument, clearStoredWork, closeDocument, openFiles, stepDocument } from "../actions/files.js";
import { redoEdit, undoEdit } from "../actions/masking.js";
import { getResult } from "../state/documents.js";
import { PROJECT_SUFFIX } from "../state/project.js";
import { isEditable } from "../state/store.js";
import { chooseFiles, Icon, IconButton } from "./controls.js";

export const IMAGE_TYPES = "image/*,.tif,.tiff,.heic,.heif,.avif";
export const ICON_URL = new URL("../icon.svg", import.meta.url).href;

export const chooseDocuments = () =>
  chooseFiles({ accept: `${IMAGE_TYPES},.glb,.zip,${PROJECT_SUFFIX}`, multiple: true }, openFiles);

export function Header({ state, doc }) {
  return html`<header>
    <img class="logo" src=${ICON_URL} alt="" />
    <h1>Rigatino</h1>
    ${doc && html`<${DocumentPicker} documents=${state.documents} doc=${doc} />`}
    <span class="spacer"></span>
    ${
      doc &&
      html` <span id="save-status" class="hint wide-only" data-status=${state.saveStatus}
          >${state.saveStatus === "failed" ? "Not saved" : "Autosave is on"}</span
        >
        <${IconButton}
          icon=${Undo2}
          label="Undo"
          shortcut="Ctrl+Z"
          disabled=${!doc.undoStack.length || !isEditable()}
          onClick=${undoEdit}
        />
        <${IconButton}
          icon=${Redo2}
          label="Redo"
          shortcut="Ctrl+Shift+Z"
          disabled=${!doc.redoStack.length || !isEditable()}
          onClick=${redoEdit}
        />
        <button class="wide-only" title="Ctrl+O" onClick=${chooseDocuments}><${Icon} shape=${FolderOpen} />Open</button>
        <button aria-label="Download" popovertarget="download-menu">
          <${Icon} shape=${Download} /><span class="wide-only">Download</span>
        </button>
        <${Menu} id="download-menu" items=${listDownloadItems(state, doc)} />`
    }
    <${IconButton} icon=${Ellipsis} label="Menu" popovertarget="main-menu" />
    <${Menu} id="main-menu" items=${listMainItems(doc)} />
  </header>`;
}

function DocumentPicker({ documents, doc }) {
  const { width, height } = getResult(doc);
  const hasSeveral = documents.length > 1;
  const describe = (entry, index) =>
    `${index + 1}/${documents.length} ${entry.name}${entry.snapshot.fills.length ? " ✓" : ""}`;
  return html`<div class="documents">
    ${
      hasSeveral
        ? html` <span class="wide-only"
              ><${IconButton}
                icon=${ChevronLeft}
                label="Previous image"
                shortcut="Page Up"
                onClick=${() => stepDocument(-1)}
            /></span>
            <select aria-label="Open images" onChange=${(event) => activateDocument(event.target.value)}>
              ${documents.map(
                (entry, index) =>
                  html`<option key=${entry.id} value=${entry.id} selected=${entry === doc}>
                    ${describe(entry, index)}
                  </option>`,
              )}
            </select>
            <span class="wide-only"
              ><${IconButton}
                icon=${ChevronRight}
                label="Next image"
                shortcut="Page Down"
                onClick=${() => stepDocument(1)}
            /></span>`
        : html`<span id="file-name">${doc.name}</span>`
    }
    <span id="image-size" class="hint wide-only">${width} × ${height}</span>
    <span class="wide-only"><${IconButton} icon=${X} label="Close this image" onClick=${closeDocument} /></span>
  </div>`;
}

function listDownloadItems({ documents }, doc) {
  const outputs = OUTPUTS.filter((output) => output === IMAGE_OUTPUT || output.isAvailable(doc));
  return [
    ...outputs.map((output) => ({
      label: output.label,
      isDisabled: !output.isAvailable(doc),
      run: () => downloadOutput(output),
    })),
    { label: "Painted mask", isDisabled: !doc.snapshot.operations.length, run: downloadPaintedMask },
    {
      label: "All results as ZIP",
      isDisabled: !documents.some(({ snapshot }) => snapshot.fills.length),
      run: downloadEverything,
    },
    { label: "Project file", run: saveProject },
  ];
}

function listMainItems(doc) {
  return [
    { label: "Open images or a project…", run: chooseDocuments },
    { label: "Save project", isDisabled: !doc, run: saveProject },
    { label: "Close this image", isDisabled: !doc, run: closeDocument },
    { label: "Clear stored work…", run: clearStoredWork },
    { label: "Keyboard shortcuts", run: () => showDialog("shortcuts") },
  ];
}

function Menu({ id, items }) {
  return html`<div id=${id} class="menu" popover="auto">
    ${items.map(
      ({ label, isDisabled, run }) =>
        html`<button
          key=${label}
          popovertarget=${id}
          popovertargetaction="hide"
          disabled=${isDisabled}
          onClick=${() => run()}
        >
          ${label}
        </button>`,
    )}
  </div>`;
}
