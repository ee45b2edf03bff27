// ZIP archives of Blobs. The library is loaded on first use.

async function loadZipLibrary() {
  const zip = await import("./vendor/zip.js");
  zip.configure({ useWebWorkers: false });
  return zip;
}

/** `entries` are `[name, Blob]` pairs. They are stored uncompressed, since most are compressed images. */
export async function createArchive(entries) {
  const { BlobReader, BlobWriter, ZipWriter } = await loadZipLibrary();
  const writer = new ZipWriter(new BlobWriter("application/zip"), { level: 0 });
  for (const [name, blob] of entries) await writer.add(name, new BlobReader(blob));
  return writer.close();
}

/** Returns a Map from entry name to Blob. */
export async function openArchive(file) {
  const { BlobReader, BlobWriter, ZipReader } = await loadZipLibrary();
  const blobs = new Map();
  for (const entry of await new ZipReader(new BlobReader(file), { checkSignature: true }).getEntries()) {
    if (!entry.directory) blobs.set(entry.filename, await entry.getData(new BlobWriter()));
  }
  return blobs;
}
