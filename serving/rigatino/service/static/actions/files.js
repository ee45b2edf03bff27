// Opening, switching and closing documents.

import { fetchMask } from "../api/endpoints.js";
import { decodeUncertainty } from "../raster/codec.js";
import { describeImage } from "../raster/images.js";
import { removeSuffix } from "../formatting.js";
import { clearDatabase } from "../state/database.js";
import { commitSnapshot, createDocument } from "../state/documents.js";
import { decodeProject, PROJECT_SUFFIX } from "../state/project.js";
import { getDocument, getState, setState } from "../state/store.js";
import { ActionableError, runTask, showDialog, showError, showWarnings } from "./feedback.js";

const MASK_SUFFIX = "_mask";
const UNCERTAINTY_SUFFIX = ".uncertainty.png";
const RESET_VIEW = { selection: null, splitFraction: 0, isComparing: false };

/** Returns `{file, mask, uncertainty}` groups: NAME_mask.* and NAME.uncertainty.png belong to the image NAME.*. */
function groupFiles(files) {
  const groups = files.map((file) => ({
    file,
    mask: files.find(({ name }) => removeSuffix(name) === removeSuffix(file.name) + MASK_SUFFIX),
    uncertainty: files.find(({ name }) => name === removeSuffix(file.name) + UNCERTAINTY_SUFFIX),
  }));
  const attachments = new Set(groups.flatMap(({ mask, uncertainty }) => [mask, uncertainty]));
  return groups.filter(({ file }) => !attachments.has(file));
}

/** Opens images and projects. A bad file is reported, and the others are still opened. */
export const openFiles = (files) => openGroups(groupFiles(files));

function openGroups(groups) {
  async function openAll(task) {
    const [warnings, failures] = [[], []];
    let isFirst = true;
    for (const [index, group] of groups.entries()) {
      try {
        const isProject = group.file.name.toLowerCase().endsWith(PROJECT_SUFFIX);
        const documents = isProject
          ? await decodeProject(group.file)
          : [await readImage(group, isFirst, warnings, task)];
        setState({ documents: [...getState().documents, ...documents] });
        if (isFirst && documents.length) activateDocument(documents[0].id);
        isFirst = false;
      } catch (error) {
        if (error.name === "AbortError") throw error;
        const retryAction = { label: "Retry", run: () => openGroups(groups.slice(index)) };
        if (error.isTransient) throw new ActionableError([...failures, error.message].join(" "), [retryAction]);
        failures.push(`${group.file.name} was not opened. ${error.message}`);
      }
    }
    if (failures.length) showError(new Error(failures.join(" ")));
    else showWarnings([...new Set(warnings)]);
  }

  return runTask("Opening", openAll, null);
}

async function readImage(group, willDisplay, warnings, task) {
  const image = await copyFile(group.file);
  const { width, height, bands, displayBands, warnings: imageWarnings } = await describeImage(image, willDisplay, task);
  const uncertainty = group.uncertainty ? await readUncertainty(group.uncertainty, width, height) : null;
  const doc = createDocument(group.file.name, { image, uncertainty, width, height, bands }, displayBands);
  warnings.push(...imageWarnings);
  if (!group.mask) return doc;
  const { mask, warnings: maskWarnings } = await fetchMask({ image, mask: group.mask, grow_mask: 0 }, task);
  warnings.push(...maskWarnings);
  return commitSnapshot(doc, { operations: [{ type: "file", mode: "mask", mask }] });
}

async function readUncertainty(file, width, height) {
  const uncertainty = await copyFile(file);
  const raster = await decodeUncertainty(uncertainty).catch(() => null);
  if (raster?.width === width && raster.height === height) return uncertainty;
  throw new Error(`${file.name} is not a 16-bit gray PNG of ${width} × ${height} pixels. Open the image without it.`);
}

/** A File becomes unreadable once it is changed on disk, as when a download is saved over it. */
async function copyFile(file) {
  return new Blob([await new Response(file.stream()).blob()], { type: file.type });
}

export async function openSample() {
  async function fetchFile(name) {
    const blob = await (await fetch(new URL(`../${name}`, import.meta.url))).blob();
    return new File([blob], name, { type: blob.type });
  }
  try {
    const [file, mask] = await Promise.all(["sample.jpg", "sample-mask.png"].map(fetchFile));
    await openGroups([{ file, mask }]);
  } catch {
    showError(
      new ActionableError("The sample cannot be loaded. Check the connection.", [{ label: "Retry", run: openSample }]),
    );
  }
}

export const activateDocument = (id) => setState({ activeId: id, ...RESET_VIEW });

export function stepDocument(step) {
  const { documents } = getState();
  activateDocument(documents.at((documents.indexOf(getDocument()) + step) % documents.length).id);
}

export async function closeDocument() {
  const doc = getDocument();
  const hasWork = doc.snapshot.fills.length > 0 || doc.snapshot.operations.length > 0;
  const text = "Its mask, fills and decisions are deleted from this browser. Downloaded files are not affected.";
  if (hasWork && !(await showDialog("confirm", { title: `Close ${doc.name}?`, text, confirmLabel: "Close the image" })))
    return;
  const { documents, task } = getState();
  if (task?.documentId === doc.id) task.cancel();
  const index = documents.findIndex(({ id }) => id === doc.id);
  const remaining = documents.toSpliced(index, 1);
  setState({
    documents: remaining,
    activeId: (remaining[index] ?? remaining.at(-1))?.id ?? null,
    notice: null,
    ...RESET_VIEW,
  });
}

export async function clearStoredWork() {
  const text = "Every open image is closed, and its mask, fills and decisions are deleted from this browser.";
  if (!(await showDialog("confirm", { title: "Clear all stored work?", text, confirmLabel: "Clear everything" })))
    return;
  getState().task?.cancel();
  setState({ documents: [], activeId: null, notice: null, ...RESET_VIEW });
  await clearDatabase();
}
