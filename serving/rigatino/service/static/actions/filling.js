// Requests to POST /inpaint: a new fill, another variant, and revisions of an existing fill.

import { fetchInpainting, fetchModels } from "../api/endpoints.js";
import { formatCount } from "../formatting.js";
import { hasTransparency, loadPyramid } from "../raster/images.js";
import { encodeMaskedPixels, encodeProtectedPixels, loadMask } from "../raster/mask.js";
import { findReplacedKeys } from "../raster/review.js";
import {
  commitSnapshot,
  getResult,
  getVariant,
  keepProtection,
  NO_EXTENSION,
  replaceVariant,
  translateOperations,
} from "../state/documents.js";
import { mergeRegions } from "../state/regions.js";
import { getState, setState, updateDocument } from "../state/store.js";
import { ActionableError, runTask, showDialog, showNotice, showWarnings } from "./feedback.js";

// Writing these formats again would recompress every pixel on each fill.
const RECOMPRESSED_SUFFIX = /\.(webp|hei[cf]|avif)$/i;

export async function loadModels() {
  // Without the list, the picker offers "auto", and a fill reports why the service is unavailable.
  if (!getState().models.length) setState({ models: await fetchModels().catch(() => []) });
}

/** Fills the painted mask and the extension or, with `usesTransparency`, the image's transparent pixels. */
export function fillMask({ usesTransparency = false, documentId = getState().activeId } = {}) {
  async function addFill(task, doc) {
    const { fills, operations, extend } = doc.snapshot;
    const raster = await loadMask(operations, getResult(doc));
    const [mask, protect] = await Promise.all([encodeMaskedPixels(raster), encodeProtectedPixels(raster)]);
    if (!mask && !extend.some(Boolean) && !usesTransparency) throw await createEmptyMaskError(doc);
    const draft = { operations, extend, mask, protect, options: chooseOptions(doc), variants: [], variantIndex: 0 };
    const variant = await requestVariant(doc, fills, draft, { seed: 0, regions: [] }, task);
    if (!variant.regions.length) throw new Error(`Nothing was filled. ${variant.warnings.join(" ")}`);
    commitFills(doc, [...fills, { ...draft, variants: [variant] }], {
      operations: translateOperations(keepProtection(operations), extend),
      extend: NO_EXTENSION,
    });
    setState({ selection: null });
    showWarnings(variant.warnings);
  }
  return runTask("Filling", addFill, documentId);
}

async function createEmptyMaskError(doc) {
  const isTransparent = hasTransparency(await loadPyramid(doc, getResult(doc)));
  const action = {
    label: "Fill transparent pixels",
    run: () => fillMask({ usesTransparency: true, documentId: doc.id }),
  };
  return new ActionableError("The mask is empty. Paint over what to remove, then fill.", isTransparent ? [action] : []);
}

/** Returns the request's text fields for the current settings. */
function chooseOptions(doc) {
  const { model, mode, proposal, texture, growMask, format } = getState().settings;
  const { fills, extend } = doc.snapshot;
  const options = { model, mode, proposal, texture: `${texture}`, grow_mask: `${growMask}` };
  const isRecompressed = fills.length ? getResult(doc).image.type === "image/webp" : RECOMPRESSED_SUFFIX.test(doc.name);
  // An extension moves a JPEG's pixels off its block grid.
  const isShiftedJpeg = extend.some(Boolean) && getResult(doc).image.type === "image/jpeg";
  if (doc.source.bands) {
    if (!doc.damagedBands.length) throw new Error("No band is marked as damaged. Choose at least one under Bands.");
    if (doc.damagedBands.length < doc.source.bands.length) options.bands = doc.damagedBands.join();
  } else if (format !== "auto") options.format = format;
  else if (isRecompressed || isShiftedJpeg) options.format = "png";
  return options;
}

/** Shows the last fill's next (`step` 1) or previous (-1) variant. Each has its own decisions and ratings. */
export function stepVariant(step) {
  return runTask("Filling", async (task, doc) => {
    const { fills } = doc.snapshot;
    const fill = fills.at(-1);
    const variantIndex = fill.variantIndex + step;
    const variants = [...fill.variants];
    variants[variantIndex] ??= await requestVariant(
      doc,
      fills.slice(0, -1),
      fill,
      { seed: variants.at(-1).seed + 1, regions: [] },
      task,
    );
    commitFills(doc, fills.with(-1, { ...fill, variants, variantIndex }));
    setState({ selection: null });
  });
}

/** Applies `changes` to a region and repeats its fill. Later fills are repeated too, since their input has changed. */
export function reviseRegion({ fillIndex, regionIndex }, changes) {
  return runTask("Filling", async (task, doc) => {
    const fills = doc.snapshot.fills.slice(0, fillIndex);
    const [revisedFill, ...laterFills] = doc.snapshot.fills.slice(fillIndex);
    const { seed, regions } = getVariant(revisedFill);
    const revisedRegions = regions.with(regionIndex, { ...regions[regionIndex], ...changes });
    fills.push(
      replaceVariant(
        revisedFill,
        await requestVariant(doc, fills, revisedFill, { seed, regions: revisedRegions }, task),
      ),
    );
    for (const fill of laterFills) {
      fills.push({
        ...fill,
        variants: [await requestVariant(doc, fills, fill, getVariant(fill), task)],
        variantIndex: 0,
      });
    }
    commitFills(doc, fills);
    if (laterFills.length)
      showNotice({ text: `${formatCount(laterFills.length, "later fill")} ran again on the revised image.` });
  });
}

export function showIterations() {
  return runTask("Computing iterations", async (task, doc) => {
    const { fills } = doc.snapshot;
    const iterationCount = 4;
    const extraFields = { iterations: iterationCount, maps: "iterations" };
    const { files } = await sendFill(doc, fills.slice(0, -1), fills.at(-1), getResult(doc), extraFields, task);
    showDialog("iterations", { imageGrid: await createImageBitmap(files.iterations), iterationCount });
  });
}

function commitFills(doc, fills, changes = {}) {
  updateDocument(doc.id, (current) => commitSnapshot(current, { fills, ...changes }));
}

/** Runs `fill` on the result of `earlierFills`, with the seed and the regions' decisions of `decisions`. */
async function requestVariant(doc, earlierFills, fill, decisions, task) {
  const maps = fill.options.mode === "refined" ? "mask,aleatoric,epistemic" : "mask,aleatoric";
  const response = await sendFill(doc, earlierFills, fill, decisions, { maps }, task);
  const { image, uncertainty, ...mapFiles } = response.files;
  const variant = {
    seed: decisions.seed,
    createdAt: new Date().toISOString(),
    modelVersion: response.model_version,
    warnings: response.warnings,
    width: response.width,
    height: response.height,
    image,
    uncertainty,
    maps: mapFiles,
    regions: mergeRegions(decisions.regions, response.regions, decisions.seed),
  };
  const replacedKeys = await findReplacedKeys([...earlierFills, { ...fill, variants: [variant], variantIndex: 0 }]);
  task.signal.throwIfAborted();
  return { ...variant, replacedKeys };
}

function sendFill(doc, earlierFills, fill, { seed, regions }, extraFields, task) {
  const input = getResult(doc, earlierFills);
  const [left, top, right, bottom] = fill.extend;
  const redone = regions.filter((region) => region.seed !== seed && !region.isReverted);
  const reverted = regions.filter(({ isReverted }) => isReverted);
  const fields = {
    ...fill.options,
    ...extraFields,
    seed,
    // A painted mask has a known polarity, however much of the image it covers.
    invert_mask: fill.mask ? false : null,
    extend: fill.extend.some(Boolean) ? fill.extend.join() : null,
    redo: redone.map((region) => [...region.box, region.seed]).join(";") || null,
    revert: reverted.map(({ box }) => box).join(";") || null,
    image: input.image,
    previous_uncertainty: input.uncertainty,
    mask: fill.mask,
    protect: fill.protect,
  };
  return fetchInpainting(fields, (input.width + left + right) * (input.height + top + bottom), task);
}
