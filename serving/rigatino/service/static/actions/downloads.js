// Every downloadable file, each derived from a document's current state.

import { createArchive } from "../archive.js";
import { removeSuffix } from "../formatting.js";
import { decodeUncertainty, encodeMask } from "../raster/codec.js";
import { encodeMaskedPixels, loadMask } from "../raster/mask.js";
import { getMinFlaggedValue, loadUnacceptedUncertainty } from "../raster/review.js";
import { getResult, getVariant } from "../state/documents.js";
import { encodeProject, PROJECT_SUFFIX } from "../state/project.js";
import { listRatedRegions } from "../state/regions.js";
import { getState } from "../state/store.js";
import { runTask } from "./feedback.js";

const FILE_SUFFIXES = {
  "image/png": "png",
  "image/jpeg": "jpg",
  "image/webp": "webp",
  "image/tiff": "tif",
  "model/gltf-binary": "glb",
  "application/zip": "zip",
};
const RATINGS_FORMAT_VERSION = 1;
const URL_LIFETIME_MS = 60_000;

const hasFills = (doc) => doc.snapshot.fills.length > 0;

function describeMap(name, label) {
  const getMap = (doc) => getResult(doc).maps?.[name];
  return {
    label,
    getSuffix: (doc) => `${name}.${FILE_SUFFIXES[getMap(doc).type]}`,
    isAvailable: getMap,
    create: getMap,
  };
}

export const IMAGE_OUTPUT = {
  label: "Image",
  getSuffix: (doc) => FILE_SUFFIXES[getResult(doc).image.type],
  isAvailable: hasFills,
  create: (doc) => getResult(doc).image,
};

export const OUTPUTS = [
  IMAGE_OUTPUT,
  { label: "Restoration record", getSuffix: () => "report.html", isAvailable: hasFills, create: createRecord },
  {
    label: "Uncertainty map",
    getSuffix: () => "uncertainty.png",
    isAvailable: hasFills,
    create: (doc) => getResult(doc).uncertainty,
  },
  { label: "Filled pixels", getSuffix: () => "mask.png", isAvailable: hasFills, create: createFilledMask },
  { label: "Pixels to review", getSuffix: () => "review.png", isAvailable: hasFills, create: createReviewMask },
  describeMap("band_uncertainty", "Uncertainty of each band"),
  describeMap("aleatoric", "Aleatoric map of the last fill"),
  describeMap("epistemic", "Epistemic map of the last fill"),
  {
    label: "Ratings",
    getSuffix: () => "ratings.json",
    isAvailable: (doc) => listRatedRegions(doc).length > 0,
    create: createRatings,
  },
];

async function createRecord(doc) {
  const { renderRecord } = await import("../record.js");
  return new Blob([await renderRecord(doc)], { type: "text/html" });
}

async function createFilledMask(doc) {
  const uncertainty = await decodeUncertainty(getResult(doc).uncertainty);
  return encodeMask(uncertainty.findRuns(1), uncertainty);
}

async function createReviewMask(doc) {
  const uncertainty = await loadUnacceptedUncertainty(doc);
  return encodeMask(uncertainty.findRuns(getMinFlaggedValue(doc.threshold)), uncertainty);
}

function createRatings(doc) {
  const ratings = listRatedRegions(doc).map(({ box, seed, uncertainty, styleConsistency, rating, fillIndex }) => ({
    box,
    seed,
    uncertainty,
    style_consistency: styleConsistency,
    rating,
    model_version: getVariant(doc.snapshot.fills[fillIndex]).modelVersion,
  }));
  const content = {
    format_version: RATINGS_FORMAT_VERSION,
    picture: doc.name,
    model_version: getResult(doc).modelVersion,
    ratings,
  };
  return new Blob([JSON.stringify(content, null, 2)], { type: "application/json" });
}

export function downloadOutput({ getSuffix, create }) {
  return runTask("Preparing the file", async (task, doc) => {
    saveBlob(await create(doc), `${removeSuffix(doc.name)}.filled.${getSuffix(doc)}`, task);
  });
}

export function downloadPaintedMask() {
  return runTask("Preparing the file", async (task, doc) => {
    const mask = await encodeMaskedPixels(await loadMask(doc.snapshot.operations, getResult(doc)));
    if (!mask) throw new Error("The mask is empty. Paint, select or detect something first.");
    saveBlob(mask, `${removeSuffix(doc.name)}_mask.png`, task);
  });
}

/** Downloads every output of every filled document as one ZIP archive. */
export function downloadEverything() {
  return runTask("Preparing the archive", async (task) => {
    const documents = getState().documents.filter(hasFills);
    const [entries, usedStems] = [[], new Set()];
    for (const [index, doc] of documents.entries()) {
      task.signal.throwIfAborted();
      task.report("Preparing the archive", index / documents.length);
      // A project file may hold any name, and a separator in it would be a path inside the archive.
      const baseStem = removeSuffix(doc.name).replace(/[/\\]/g, "_");
      let stem = baseStem;
      for (let number = 2; usedStems.has(stem.toLowerCase()); number++) stem = `${baseStem}-${number}`;
      usedStems.add(stem.toLowerCase());
      for (const { getSuffix, isAvailable, create } of OUTPUTS) {
        if (isAvailable(doc)) entries.push([`${stem}.filled.${getSuffix(doc)}`, await create(doc)]);
      }
    }
    saveBlob(await createArchive(entries), "rigatino-results.zip", task);
  });
}

export function saveProject() {
  return runTask("Saving the project", async (task) => {
    const { documents } = getState();
    if (!documents.length) throw new Error("No image is open, so there is no project to save.");
    const project = new Blob([await encodeProject(documents)], { type: "application/octet-stream" });
    saveBlob(project, removeSuffix(documents[0].name) + PROJECT_SUFFIX, task);
  });
}

function saveBlob(blob, fileName, task) {
  task.signal.throwIfAborted();
  const url = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), URL_LIFETIME_MS);
}
