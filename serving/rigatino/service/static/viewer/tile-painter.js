// Draws a TiledRaster at any zoom. The cost follows the size of the view, not of the image.

import { setMostRecent } from "../memoize.js";
import { TILE_SIZE } from "../raster/tiled-raster.js";

const MAX_CACHED_TILES = 400;
const tileImage = new ImageData(TILE_SIZE, TILE_SIZE);
const tilePixels = new Uint32Array(tileImage.data.buffer);

export class TilePainter {
  #entries = new Map();

  draw(context, view, raster, palette) {
    // At this level a raster pixel covers at least one device pixel, so nearest-neighbor drawing skips none.
    const level = Math.max(0, Math.ceil(-Math.log2(view.scale)));
    const tileSide = TILE_SIZE * 2 ** level * view.scale;
    const [firstColumn, firstRow] = [view.x, view.y].map((origin) => Math.max(0, Math.floor(-origin / tileSide)));
    const right = Math.min(view.width, view.x + raster.width * view.scale);
    const bottom = Math.min(view.height, view.y + raster.height * view.scale);
    context.imageSmoothingEnabled = false;
    for (let row = firstRow; view.y + row * tileSide < bottom; row++) {
      for (let column = firstColumn; view.x + column * tileSide < right; column++) {
        const tile = raster.getTile(level, column, row);
        if (!tile) continue;
        // Whole-pixel edges leave no seam between tiles.
        const [left, nextLeft] = [column, column + 1].map((index) => Math.round(view.x + index * tileSide));
        const [top, nextTop] = [row, row + 1].map((index) => Math.round(view.y + index * tileSide));
        context.drawImage(
          this.#getCanvas(`${level}/${column}/${row}`, tile, palette),
          left,
          top,
          nextLeft - left,
          nextTop - top,
        );
      }
    }
  }

  #getCanvas(key, tile, palette) {
    const entry = this.#entries.get(key) ?? { context: new OffscreenCanvas(TILE_SIZE, TILE_SIZE).getContext("2d") };
    if (entry.tile !== tile || entry.palette !== palette) {
      for (let index = 0; index < tile.length; index++) tilePixels[index] = palette[tile[index]];
      entry.context.putImageData(tileImage, 0, 0);
      Object.assign(entry, { tile, palette });
    }
    setMostRecent(this.#entries, key, entry, MAX_CACHED_TILES);
    return entry.context.canvas;
  }
}
