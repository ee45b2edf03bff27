// Run-length masks: an Int32Array of (y, left, right) triples, with `right` exclusive.

/** Calls `visit(y, left, right, runIndex)` for each run, translated by `[offsetX, offsetY]`. */
export function visitRuns(runs, [offsetX, offsetY], visit) {
  for (let index = 0; index < runs.length; index += 3) {
    visit(runs[index] + offsetY, runs[index + 1] + offsetX, runs[index + 2] + offsetX, index / 3);
  }
}

export function countPixels(runs) {
  let pixelCount = 0;
  visitRuns(runs, [0, 0], (_, left, right) => (pixelCount += right - left));
  return pixelCount;
}

/**
 * Returns each run's index in `regions`, or -1. `runs` must be in raster order.
 * Boxes may overlap, so each connected component goes to the smallest box that contains all of it.
 */
export function assignRunsToRegions(runs, regions) {
  const roots = findComponentRoots(runs);
  const componentBoxes = new Map();
  visitRuns(runs, [0, 0], (y, left, right, runIndex) => {
    const box = componentBoxes.get(roots[runIndex]) ?? [left, y, right, y + 1];
    componentBoxes.set(roots[runIndex], [Math.min(box[0], left), box[1], Math.max(box[2], right), y + 1]);
  });
  const candidates = regions
    .map((region, index) => ({ ...region, index }))
    .filter(({ isReverted }) => !isReverted)
    .sort((first, second) => getArea(first.box) - getArea(second.box));
  const regionIndices = new Map();
  for (const [root, componentBox] of componentBoxes) {
    regionIndices.set(root, candidates.find(({ box }) => containsBox(box, componentBox))?.index ?? -1);
  }
  return roots.map((root) => regionIndices.get(root));
}

/** Union-find over 8-connected runs. Returns the index of each run's representative. */
function findComponentRoots(runs) {
  const parents = Int32Array.from({ length: runs.length / 3 }, (_, index) => index);
  function findRoot(start) {
    let index = start;
    while (parents[index] !== index) {
      parents[index] = parents[parents[index]];
      index = parents[index];
    }
    return index;
  }
  let firstNeighbor = 0;
  visitRuns(runs, [0, 0], (y, left, right, runIndex) => {
    const isBehind = (index) => runs[3 * index] < y - 1 || (runs[3 * index] === y - 1 && runs[3 * index + 2] < left);
    while (isBehind(firstNeighbor)) firstNeighbor++;
    for (let index = firstNeighbor; runs[3 * index] === y - 1 && runs[3 * index + 1] <= right; index++) {
      parents[findRoot(index)] = findRoot(runIndex);
    }
  });
  return parents.map((_, index) => findRoot(index));
}

const getArea = ([left, top, right, bottom]) => (right - left) * (bottom - top);

const containsBox = (outer, inner) =>
  outer[0] <= inner[0] && outer[1] <= inner[1] && outer[2] >= inner[2] && outer[3] >= inner[3];
