// The project file: a ZIP archive of project.json and the files that it refers to.

import * as v from "../vendor/valibot.js";
import { createArchive, openArchive } from "../archive.js";
import { rebuildUndoStack } from "./documents.js";
import { createId } from "./identifiers.js";
import { Document, FORMAT_VERSION } from "./schema.js";
import { extractBlobs, insertBlobs } from "./serialization.js";

export const PROJECT_SUFFIX = ".rigatino";
const FORMAT_NAME = "rigatino-project";
const MANIFEST_NAME = "project.json";
const FILE_PREFIX = "files/";

export function encodeProject(documents) {
  const { data, blobs } = extractBlobs(documents.map(({ id, undoStack, redoStack, ...stored }) => stored));
  const manifest = { format: FORMAT_NAME, format_version: FORMAT_VERSION, documents: data };
  const files = [...blobs].map(([id, blob]) => [FILE_PREFIX + id, blob]);
  return createArchive([[MANIFEST_NAME, new Blob([JSON.stringify(manifest)])], ...files]);
}

/** Returns the documents of a project file, or throws an Error that names what is wrong with it. */
export async function decodeProject(file) {
  const { manifest, blobs } = await readArchive(file);
  if (manifest.format_version > FORMAT_VERSION) {
    throw new Error(
      `The project has format_version ${manifest.format_version}, above ${FORMAT_VERSION}. Upgrade Rigatino.`,
    );
  }
  const { success, output, issues } = v.safeParse(v.array(Document), insertBlobs(manifest.documents, blobs), {
    abortEarly: true,
  });
  if (!success) throw new Error(`The project is corrupt. Open another copy. ${v.summarize(issues)}`);
  return output.map((doc) => ({ ...doc, id: createId(), undoStack: rebuildUndoStack(doc.snapshot), redoStack: [] }));
}

async function readArchive(file) {
  try {
    const entries = await openArchive(file);
    const manifest = JSON.parse(await entries.get(MANIFEST_NAME).text());
    if (manifest.format !== FORMAT_NAME) throw new Error(`format is ${manifest.format}`);
    return { manifest, blobs: new Map([...entries].map(([name, blob]) => [name.replace(FILE_PREFIX, ""), blob])) };
  } catch (cause) {
    throw new Error("The file is not a Rigatino project, or it is corrupt or truncated. Open another copy.", { cause });
  }
}
