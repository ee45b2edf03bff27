// The review status of regions. The viewer, the region list, the record and the downloads all read it from here.

import { getOriginOffset, getVariant } from "./documents.js";

export const STATUS_LABELS = {
  flagged: "Needs review",
  unflagged: "Within threshold",
  accepted: "Accepted",
  reverted: "Reverted",
  replaced: "Replaced by a later fill",
};

export const createRegionKey = (fillIndex, regionIndex) => `${fillIndex}:${regionIndex}`;

/** Returns every fill's regions, newest fill first, with `status` and with `box` in the current image's pixels. */
export function listAllRegions({ snapshot: { fills }, threshold }) {
  const replacedKeys = new Set(fills.length ? getVariant(fills.at(-1)).replacedKeys : []);
  const regionsByFill = fills.map((fill, fillIndex) => {
    const offset = getOriginOffset(fills.slice(fillIndex + 1));
    return getVariant(fill).regions.map((region, regionIndex) => {
      const key = createRegionKey(fillIndex, regionIndex);
      const box = region.box.map((edge, index) => edge + offset[index % 2]);
      return {
        ...region,
        key,
        fillIndex,
        regionIndex,
        box,
        status: getStatus(region, replacedKeys.has(key), threshold),
      };
    });
  });
  return regionsByFill.toReversed().flat();
}

/** Like listAllRegions, without the regions that later fills have replaced. */
export const listRegions = (doc) => listAllRegions(doc).filter(({ status }) => status !== "replaced");

export const listFlaggedRegions = (doc) => listAllRegions(doc).filter(({ status }) => status === "flagged");

export const listRatedRegions = (doc) => listRegions(doc).filter(({ rating, isReverted }) => rating && !isReverted);

function getStatus(region, isReplaced, threshold) {
  if (region.isReverted) return "reverted";
  if (isReplaced) return "replaced";
  if (region.isAccepted) return "accepted";
  return region.reviewScore > threshold ? "flagged" : "unflagged";
}

/**
 * Merges a response's regions into those of the same fill before a revision.
 * Regions keep their order. A region whose uncertainty changed has new pixels, so it loses its acceptance and rating.
 */
export function mergeRegions(previousRegions, responseRegions, seed) {
  const statisticsByBox = new Map(responseRegions.map((region) => [`${region.box}`, readStatistics(region)]));
  const merged = [];
  for (const region of previousRegions) {
    const statistics = statisticsByBox.get(`${region.box}`);
    statisticsByBox.delete(`${region.box}`);
    if (region.isReverted) merged.push(region);
    else if (statistics?.uncertainty === region.uncertainty) merged.push({ ...region, ...statistics });
    else if (statistics) merged.push(createRegion(statistics, region.seed));
  }
  const added = [...statisticsByBox.values()].map((statistics) => createRegion(statistics, seed));
  return [...merged, ...added.toSorted((first, second) => second.reviewScore - first.reviewScore)];
}

const createRegion = (statistics, seed) => ({
  ...statistics,
  seed,
  isAccepted: false,
  isReverted: false,
  rating: null,
});

const readStatistics = (region) => ({
  box: region.box,
  pixelCount: region.pixels,
  uncertainty: region.uncertainty,
  styleConsistency: region.style_consistency,
  reviewScore: region.review_score,
});
