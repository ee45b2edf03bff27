// Lookup tables from raster values to packed RGBA pixels.

import { MASKED, PROTECTED } from "../raster/mask.js";
import { getMinFlaggedValue, UINT16_MAX } from "../raster/review.js";

// The scale is fixed, as in the service's heatmap, so that two images can be compared.
export const HEATMAP_MAX = 0.3;
const VIRIDIS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const HEATMAP_ALPHA = 205;
const MASK_RGBA = [255, 48, 200, 170];
const PROTECTED_RGBA = [40, 190, 255, 130];

export const HEATMAP_GRADIENT = `linear-gradient(to right, ${VIRIDIS.map((color) => `rgb(${color})`)})`;
export const MASK_COLOR = `rgb(${MASK_RGBA.slice(0, 3).join(" ")} / ${MASK_RGBA[3] / 255})`;

export function getHeatmapColor(uncertainty) {
  const position = Math.min(1, uncertainty / HEATMAP_MAX) * (VIRIDIS.length - 1);
  const index = Math.min(Math.floor(position), VIRIDIS.length - 2);
  return VIRIDIS[index].map((low, channel) =>
    Math.round(low + (position - index) * (VIRIDIS[index + 1][channel] - low)),
  );
}

/** Value 0 stays transparent. */
function createPalette(maxValue, getRgba) {
  const bytes = new Uint8Array(4 * (maxValue + 1));
  for (let value = 1; value <= maxValue; value++) bytes.set(getRgba(value), 4 * value);
  return new Uint32Array(bytes.buffer);
}

export const MASK_PALETTE = createPalette(MASKED | PROTECTED, (value) =>
  value & PROTECTED ? PROTECTED_RGBA : MASK_RGBA,
);

let heatmapPalette;
export function getHeatmapPalette() {
  heatmapPalette ??= createPalette(UINT16_MAX, (value) => [...getHeatmapColor(value / UINT16_MAX), HEATMAP_ALPHA]);
  return heatmapPalette;
}

let thresholdPalette = {};
/** Opaque white above `threshold`, and transparent elsewhere. */
export function getThresholdPalette(threshold) {
  if (thresholdPalette.threshold !== threshold) {
    thresholdPalette = {
      threshold,
      colors: new Uint32Array(UINT16_MAX + 1).fill(0xffffffff, getMinFlaggedValue(threshold)),
    };
  }
  return thresholdPalette.colors;
}
