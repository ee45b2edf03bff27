// A sparse single-channel raster at full resolution, with max-pooled levels for display.

export const TILE_SIZE = 256;
const HALF_TILE = TILE_SIZE / 2;
const KEY_STRIDE = 2 ** 16;
const QUADRANTS = [
  [0, 0],
  [1, 0],
  [0, 1],
  [1, 1],
];

export const getTileKey = (column, row) => row * KEY_STRIDE + column;

/**
 * Absent tiles are all zero. A tile never changes once it has been read or shared with a clone,
 * so clones are cheap and a tile's identity says whether its content changed.
 */
export class TiledRaster {
  #tiles;
  // By level from 1, then by key: `{tile, children, isStale}`, where `children` are the tiles that were pooled.
  #pooledLevels = [];
  #writableKeys = new Set();

  constructor(width, height, ArrayType = Uint8Array, tiles = new Map()) {
    Object.assign(this, { width, height, ArrayType });
    this.#tiles = tiles;
  }

  /** The full-resolution tiles, by key. */
  get tiles() {
    this.#writableKeys.clear();
    return this.#tiles;
  }

  clone() {
    const copy = new TiledRaster(this.width, this.height, this.ArrayType, new Map(this.tiles));
    copy.#pooledLevels = this.#pooledLevels.map((entries) => new Map(entries));
    return copy;
  }

  getValue(x, y) {
    if (x < 0 || y < 0 || x >= this.width || y >= this.height) return 0;
    const tile = this.#tiles.get(getTileKey(Math.floor(x / TILE_SIZE), Math.floor(y / TILE_SIZE)));
    return tile?.[(y % TILE_SIZE) * TILE_SIZE + (x % TILE_SIZE)] ?? 0;
  }

  /** Returns a tile downsampled by 2^level, or null if it is absent. Max pooling keeps one-pixel features visible. */
  getTile(level, column, row) {
    const key = getTileKey(column, row);
    if (level === 0) return this.tiles.get(key) ?? null;
    const entries = (this.#pooledLevels[level] ??= new Map());
    const entry = entries.get(key);
    if (!entry || entry.isStale) entries.set(key, this.#poolChildren(level, column, row, entry));
    return entries.get(key).tile;
  }

  /** Calls `edit(tile, startIndex, endIndex, key)` for each tile under the columns [left, right) of row `y`. */
  editRun(y, left, right, edit) {
    if (y < 0 || y >= this.height) return;
    const row = Math.floor(y / TILE_SIZE);
    const end = Math.min(right, this.width);
    for (let x = Math.max(left, 0); x < end;) {
      const column = Math.floor(x / TILE_SIZE);
      const length = Math.min(end, (column + 1) * TILE_SIZE) - x;
      const startIndex = (y % TILE_SIZE) * TILE_SIZE + (x % TILE_SIZE);
      edit(this.#getWritableTile(column, row), startIndex, startIndex + length, getTileKey(column, row));
      x += length;
    }
  }

  fillRun(y, left, right, value) {
    this.editRun(y, left, right, (tile, start, end) => tile.fill(value, start, end));
  }

  /** Returns the pixels with `min <= value <= max` as runs (see runs.js), in no particular order. `min` is positive. */
  findRuns(min, max = Infinity) {
    const runs = [];
    for (const [key, tile] of this.#tiles) {
      const [left, top] = [(key % KEY_STRIDE) * TILE_SIZE, Math.floor(key / KEY_STRIDE) * TILE_SIZE];
      for (let y = 0; y < TILE_SIZE; y++) {
        appendRowRuns(runs, tile.subarray(y * TILE_SIZE, (y + 1) * TILE_SIZE), left, top + y, min, max);
      }
    }
    return Int32Array.from(runs);
  }

  #getWritableTile(column, row) {
    const key = getTileKey(column, row);
    if (!this.#writableKeys.has(key)) {
      this.#writableKeys.add(key);
      this.#tiles.set(key, this.#copyTile(this.#tiles.get(key)));
      this.#pooledLevels.forEach((entries, level) => {
        const ancestorKey = getTileKey(column >> level, row >> level);
        entries.set(ancestorKey, { ...entries.get(ancestorKey), isStale: true });
      });
    }
    return this.#tiles.get(key);
  }

  #copyTile(tile) {
    return tile?.slice() ?? new this.ArrayType(TILE_SIZE ** 2);
  }

  /** Pools only the quadrants that have changed since `previous`. */
  #poolChildren(level, column, row, previous) {
    const children = QUADRANTS.map(([x, y]) => this.getTile(level - 1, 2 * column + x, 2 * row + y));
    const tile = children.some(Boolean) ? this.#copyTile(previous?.tile) : null;
    QUADRANTS.forEach(([x, y], index) => {
      const child = children[index];
      if (child && child !== previous?.children?.[index]) poolQuadrant(child, tile, (y * TILE_SIZE + x) * HALF_TILE);
    });
    return { tile, children, isStale: false };
  }
}

function poolQuadrant(source, target, targetOffset) {
  for (let y = 0; y < HALF_TILE; y++) {
    let upper = 2 * y * TILE_SIZE;
    let lower = upper + TILE_SIZE;
    const start = targetOffset + y * TILE_SIZE;
    for (let index = start; index < start + HALF_TILE; index++, upper += 2, lower += 2) {
      target[index] = Math.max(source[upper], source[upper + 1], source[lower], source[lower + 1]);
    }
  }
}

/** Appends the runs of `min <= value <= max` in one row, whose first pixel is at (left, y). */
export function appendRowRuns(runs, values, left, y, min, max) {
  for (let x = 0; x < values.length; x++) {
    const start = x;
    while (x < values.length && values[x] >= min && values[x] <= max) x++;
    if (x > start) runs.push(y, left + start, left + x);
  }
}
