const blobIds = new WeakMap();

// crypto.randomUUID is missing on plain HTTP.
export const createId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** Returns a stable key for a Blob. `newId` is assigned if it has none yet. */
export function getBlobId(blob, newId = createId()) {
  if (!blobIds.has(blob)) blobIds.set(blob, newId);
  return blobIds.get(blob);
}
