// Pixel-level review data across fills: which region owns a pixel, and which pixels are still above the threshold.

import { memoizeAsync } from "../memoize.js";
import { getOriginOffset, getResult, getVariant } from "../state/documents.js";
import { createRegionKey } from "../state/regions.js";
import { decodeMask, decodeUncertainty } from "./codec.js";
import { assignRunsToRegions, visitRuns } from "./runs.js";
import { TiledRaster } from "./tiled-raster.js";

export const UINT16_MAX = 65535;

/** Returns the smallest 16-bit uncertainty that is above `threshold`. */
export const getMinFlaggedValue = (threshold) => Math.floor(threshold * UINT16_MAX) + 1;

const loadRegionRuns = memoizeAsync(
  async ({ maps, regions }) => {
    const runs = await decodeMask(maps.mask);
    return { runs, regionIndices: assignRunsToRegions(runs, regions) };
  },
  ({ maps }) => maps.mask,
  256,
);

/** Calls `visit(y, left, right, regionIndex)` for the pixels of one fill, in the coordinates of the last fill. */
async function visitFilledRuns(fills, fillIndex, visit) {
  const { runs, regionIndices } = await loadRegionRuns(getVariant(fills[fillIndex]));
  const offset = getOriginOffset(fills.slice(fillIndex + 1));
  visitRuns(runs, offset, (y, left, right, runIndex) => visit(y, left, right, regionIndices[runIndex]));
}

/** Resolves to the keys of the regions whose every pixel was filled again by a later one of `fills`. */
export async function findReplacedKeys(fills) {
  const { width, height } = getVariant(fills.at(-1));
  const covered = new TiledRaster(width, height);
  const replacedKeys = [];
  for (let fillIndex = fills.length - 1; fillIndex >= 0; fillIndex--) {
    const isVisibleByRegion = new Map();
    await visitFilledRuns(fills, fillIndex, (y, left, right, regionIndex) => {
      covered.editRun(y, left, right, (tile, start, end) => {
        if (!isVisibleByRegion.get(regionIndex))
          isVisibleByRegion.set(regionIndex, tile.subarray(start, end).includes(0));
        tile.fill(1, start, end);
      });
    });
    for (const [regionIndex, isVisible] of isVisibleByRegion) {
      if (!isVisible) replacedKeys.push(createRegionKey(fillIndex, regionIndex));
    }
  }
  return replacedKeys;
}

/** Resolves to the current uncertainty as a TiledRaster, with zero in accepted regions. */
export const loadUnacceptedUncertainty = memoizeAsync(
  async (doc) => {
    const { fills } = doc.snapshot;
    const uncertainty = await decodeUncertainty(getResult(doc).uncertainty);
    const { tiles } = uncertainty;
    const raster = uncertainty.clone();
    const restoreRun = (tile, start, end, key) =>
      tiles.has(key) && tile.set(tiles.get(key).subarray(start, end), start);
    const firstIndex = fills.findIndex((fill) => getVariant(fill).regions.some(({ isAccepted }) => isAccepted));
    if (firstIndex < 0) return raster;
    for (let fillIndex = firstIndex; fillIndex < fills.length; fillIndex++) {
      const { regions } = getVariant(fills[fillIndex]);
      await visitFilledRuns(fills, fillIndex, (y, left, right, regionIndex) => {
        if (regions[regionIndex]?.isAccepted) raster.fillRun(y, left, right, 0);
        else raster.editRun(y, left, right, restoreRun);
      });
    }
    return raster;
  },
  (doc) => doc.snapshot.fills,
  2,
);
