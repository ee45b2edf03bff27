// The reviewer's decisions about regions, and navigation between them.

import { commitSnapshot, getVariant, replaceVariant } from "../state/documents.js";
import { listRegions } from "../state/regions.js";
import { getDocument, getState, isEditable, setState, updateDocument, updateSettings } from "../state/store.js";
import { showNotice } from "./feedback.js";
import { reviseRegion } from "./filling.js";

/** Each call makes a new `selection` object, so selecting a region again zooms to it again. */
export const selectRegion = ({ key }) => setState({ selection: { key } });

export const getSelectedRegion = () => listRegions(getDocument()).find(({ key }) => key === getState().selection?.key);

/** Selects the next (`step` 1) or previous (-1) flagged region in list order, wrapping around. */
export function stepFlaggedRegion(step) {
  const regions = step > 0 ? listRegions(getDocument()) : listRegions(getDocument()).toReversed();
  const start = regions.findIndex(({ key }) => key === getState().selection?.key) + 1;
  const next = [...regions.slice(start), ...regions.slice(0, start)].find(({ status }) => status === "flagged");
  if (!next) return showNotice({ text: "No region needs review." });
  if (getState().settings.overlay === "none") updateSettings({ overlay: "outlines" });
  selectRegion(next);
}

function updateRegion({ fillIndex, regionIndex }, changes) {
  if (!isEditable()) return;
  updateDocument(getState().activeId, (doc) => {
    const { fills } = doc.snapshot;
    const variant = getVariant(fills[fillIndex]);
    const regions = variant.regions.with(regionIndex, { ...variant.regions[regionIndex], ...changes });
    return commitSnapshot(doc, {
      fills: fills.with(fillIndex, replaceVariant(fills[fillIndex], { ...variant, regions })),
    });
  });
}

export function toggleAccepted(region) {
  if (!region.isReverted) updateRegion(region, { isAccepted: !region.isAccepted });
}

export function rateRegion(region, rating) {
  if (!region.isReverted) updateRegion(region, { rating });
}

// A rating belongs to the pixels that it was given for.
export const redoRegion = (region) =>
  reviseRegion(region, { seed: region.seed + 1, isReverted: false, isAccepted: false, rating: null });

export const toggleReverted = (region) => reviseRegion(region, { isReverted: !region.isReverted, isAccepted: false });
