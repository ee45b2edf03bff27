// PNG coding and hashing, off the main thread. A canvas would reduce 16-bit maps to 8 bits.

import { expose, transfer } from "../vendor/comlink.js";
import { decode, encode } from "../vendor/png.js";
import { bytesToHex, sha256 } from "../vendor/sha256.js";
import { visitRuns } from "./runs.js";
import { appendRowRuns, TiledRaster } from "./tiled-raster.js";

/** Returns the nonzero pixels of an 8 or 16-bit gray PNG as runs in raster order, with its samples. */
async function decodeGrayPng(blob) {
  const { width, height, data, depth, channels } = decode(await blob.arrayBuffer());
  if (channels !== 1 || depth < 8)
    throw new Error(`Expected an 8 or 16-bit gray PNG; got ${channels} channels of ${depth} bits.`);
  const runs = [];
  for (let y = 0; y < height; y++) appendRowRuns(runs, data.subarray(y * width, (y + 1) * width), 0, y, 1, Infinity);
  return { width, height, data, depth, runs: Int32Array.from(runs) };
}

expose({
  async decodeMask(blob) {
    const { runs } = await decodeGrayPng(blob);
    return transfer(runs, [runs.buffer]);
  },

  async decodeUncertainty(blob) {
    const { width, height, data, depth, runs } = await decodeGrayPng(blob);
    if (depth !== 16) throw new Error(`Expected a 16-bit uncertainty map; got ${depth} bits.`);
    const raster = new TiledRaster(width, height, Uint16Array);
    visitRuns(runs, [0, 0], (y, left, right) => {
      let offset = y * width + left;
      raster.editRun(y, left, right, (tile, start, end) => {
        tile.set(data.subarray(offset, offset + end - start), start);
        offset += end - start;
      });
    });
    const buffers = [...raster.tiles.values()].map(({ buffer }) => buffer);
    return transfer({ width, height, tiles: raster.tiles }, buffers);
  },

  /** Returns a 1-bit PNG that is white on `runs`. */
  encodeMask(runs, width, height) {
    const rowBytes = Math.ceil(width / 8);
    const data = new Uint8Array(rowBytes * height);
    visitRuns(runs, [0, 0], (y, left, right) => {
      for (let x = left; x < right; x++) data[y * rowBytes + (x >> 3)] |= 0x80 >> (x & 7);
    });
    return new Blob([encode({ width, height, data, depth: 1, channels: 1 })], { type: "image/png" });
  },

  // crypto.subtle is missing on plain HTTP, and cannot stream.
  async computeSha256(blob) {
    const hash = sha256.create();
    const reader = blob.stream().getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) hash.update(chunk.value);
    return bytesToHex(hash.digest());
  },
});
