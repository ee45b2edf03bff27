// Separates Blobs from the plain data that refers to them, so that each file is stored once.

import { getBlobId } from "./identifiers.js";

/** Returns `{data, blobs}`: a copy of `value` with `{blob: id, type}` for each Blob, and a Map from id to Blob. */
export function extractBlobs(value) {
  const blobs = new Map();
  const data = replaceDeep(value, (item) => {
    if (!(item instanceof Blob)) return undefined;
    blobs.set(getBlobId(item), item);
    return { blob: getBlobId(item), type: item.type };
  });
  return { data, blobs };
}

/** The inverse of extractBlobs. A reference to a missing Blob becomes null. */
export function insertBlobs(data, blobs) {
  const typedBlobs = new Map();
  return replaceDeep(data, ({ blob: id, type }) => {
    if (typeof id !== "string") return undefined;
    if (!blobs.has(id)) return null;
    if (!typedBlobs.has(id)) {
      typedBlobs.set(id, new Blob([blobs.get(id)], { type }));
      getBlobId(typedBlobs.get(id), id);
    }
    return typedBlobs.get(id);
  });
}

/** Copies `root`, substituting objects for which `replace` is not undefined. Shared objects stay shared. */
function replaceDeep(root, replace) {
  const copies = new Map();
  function copyValue(value) {
    if (typeof value !== "object" || value === null) return value;
    if (!copies.has(value)) {
      const replacement = replace(value);
      copies.set(value, replacement === undefined ? copyChildren(value) : replacement);
    }
    return copies.get(value);
  }
  function copyChildren(value) {
    if (Array.isArray(value)) return value.map(copyValue);
    return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, copyValue(child)]));
  }
  return copyValue(root);
}
