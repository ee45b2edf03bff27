// Documents and settings in IndexedDB. One transaction writes a document and its files, so they are always consistent.

import { openDB } from "../vendor/idb.js";
import { createId } from "./identifiers.js";
import { FORMAT_VERSION } from "./schema.js";
import { extractBlobs, insertBlobs } from "./serialization.js";

// By document id: the `{key, revision, createdAt}` of the record that this tab last read or wrote.
const recordHeaders = new Map();
let connection;

function openDatabase() {
  connection ??= openDB("rigatino", FORMAT_VERSION, {
    upgrade(database) {
      database.createObjectStore("documents", { keyPath: "key" });
      database.createObjectStore("files");
      database.createObjectStore("preferences");
    },
  });
  return connection;
}

// Files are keyed by [record key, blob id]; an array sorts after every string.
const getFileRange = (key) => IDBKeyRange.bound([key], [key, []]);

export async function readDocuments() {
  const transaction = (await openDatabase()).transaction(["documents", "files"]);
  const files = transaction.objectStore("files");
  const records = await transaction.objectStore("documents").getAll();
  const documents = [];
  for (const { data, ...header } of records.toSorted((first, second) => first.createdAt - second.createdAt)) {
    const range = getFileRange(header.key);
    const [keys, blobs] = await Promise.all([files.getAllKeys(range), files.getAll(range)]);
    documents.push({ ...insertBlobs(data, new Map(keys.map(([, id], index) => [id, blobs[index]]))), id: header.key });
    recordHeaders.set(header.key, header);
  }
  return documents;
}

export async function writeDocument(doc) {
  const { data, blobs } = extractBlobs(doc);
  const transaction = (await openDatabase()).transaction(["documents", "files"], "readwrite");
  const [documents, files] = [transaction.objectStore("documents"), transaction.objectStore("files")];

  async function writeRecords() {
    let header = recordHeaders.get(doc.id) ?? { key: doc.id, createdAt: performance.timeOrigin + performance.now() };
    // If another tab has changed the record, both versions are kept.
    if (await isChangedElsewhere(documents, header)) header = { ...header, key: createId() };
    header = { ...header, revision: createId() };
    const storedIds = new Set((await files.getAllKeys(getFileRange(header.key))).map(([, id]) => id));
    await Promise.all([
      ...[...storedIds].filter((id) => !blobs.has(id)).map((id) => files.delete([header.key, id])),
      ...[...blobs].filter(([id]) => !storedIds.has(id)).map(([id, blob]) => files.put(blob, [header.key, id])),
      documents.put({ ...header, data }),
    ]);
    return header;
  }

  const [header] = await Promise.all([writeRecords(), transaction.done]);
  recordHeaders.set(doc.id, header);
}

export async function deleteDocument(id) {
  const header = recordHeaders.get(id);
  if (!header) return;
  const transaction = (await openDatabase()).transaction(["documents", "files"], "readwrite");
  const documents = transaction.objectStore("documents");
  if (!(await isChangedElsewhere(documents, header))) {
    await Promise.all([
      documents.delete(header.key),
      transaction.objectStore("files").delete(getFileRange(header.key)),
    ]);
  }
  await transaction.done;
  recordHeaders.delete(id);
}

async function isChangedElsewhere(documents, { key, revision }) {
  const record = await documents.get(key);
  return record !== undefined && record.revision !== revision;
}

export async function clearDatabase() {
  const database = await openDatabase();
  await Promise.all([...database.objectStoreNames].map((name) => database.clear(name)));
}

export const readPreferences = async () => (await openDatabase()).get("preferences", "editor");

export const writePreferences = async (preferences) => (await openDatabase()).put("preferences", preferences, "editor");
