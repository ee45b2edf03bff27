// The main thread's cached interface to worker.js.

import { wrap } from "../vendor/comlink.js";
import { memoizeAsync } from "../memoize.js";
import { TiledRaster } from "./tiled-raster.js";

const worker = wrap(new Worker(new URL("worker.js", import.meta.url), { type: "module" }));
const getBlob = (blob) => blob;

export const decodeMask = memoizeAsync((blob) => worker.decodeMask(blob), getBlob, 256);

export const decodeUncertainty = memoizeAsync(
  async (blob) => {
    const { width, height, tiles } = await worker.decodeUncertainty(blob);
    return new TiledRaster(width, height, Uint16Array, tiles);
  },
  getBlob,
  3,
);

export const encodeMask = (runs, { width, height }) => worker.encodeMask(runs, width, height);

export const computeSha256 = (blob) => worker.computeSha256(blob);
