// Decodes images for display at native resolution, through POST /preview where the browser cannot.

import { fetchPreview } from "../api/endpoints.js";
import { memoizeAsync, setMostRecent } from "../memoize.js";
import { getBlobId } from "../state/identifiers.js";

const NATIVE_PREVIEW = { max_side: 65500, lossless: true };
const MIN_LEVEL_SIDE = 1024;
const PREVIEW_CACHE_SIZE = 12;
// Browsers and the service agree on a JPEG's orientation. A PNG result is always upright.
const SOURCE_TYPES = ["image/jpeg"];
const RESULT_TYPES = ["image/jpeg", "image/png"];

const previews = new Map();
const getImageKey = (image, displayBands) => `${getBlobId(image)}:${displayBands}`;

/** Validates a file and resolves to its size, bands and warnings. `willDisplay` saves a second upload. */
export async function describeImage(file, willDisplay, task) {
  const needsPreview = willDisplay && !SOURCE_TYPES.includes(file.type);
  const { image, ...description } = await fetchPreview(
    { image: file, ...(needsPreview ? NATIVE_PREVIEW : { max_side: 16 }) },
    task,
  );
  if (needsPreview) setMostRecent(previews, getImageKey(file, description.displayBands), image, PREVIEW_CACHE_SIZE);
  return description;
}

/** Resolves to `{width, height, levels}` for the source or a result of `doc`. Each level halves the last. */
export const loadPyramid = memoizeAsync(
  async (doc, { image, width, height }) => {
    const levels = [await decodeImage(doc, image, width, height)];
    while (Math.max(levels.at(-1).width, levels.at(-1).height) > MIN_LEVEL_SIDE) {
      const level = levels.at(-1);
      const size = { resizeWidth: Math.ceil(level.width / 2), resizeHeight: Math.ceil(level.height / 2) };
      levels.push(await createImageBitmap(level, size));
    }
    return { width, height, levels };
  },
  (doc, { image }) => getImageKey(image, doc.displayBands),
  3,
);

async function decodeImage(doc, image, width, height) {
  const decodableTypes = image === doc.source.image ? SOURCE_TYPES : RESULT_TYPES;
  const fields = { image, display_bands: doc.displayBands.join() || null };
  const key = getImageKey(image, doc.displayBands);
  if (decodableTypes.includes(image.type)) {
    const bitmap = await createImageBitmap(image).catch(() => null);
    if (bitmap?.width === width && bitmap.height === height) return bitmap;
  }
  const preview = previews.get(key) ?? (await fetchPreview({ ...fields, ...NATIVE_PREVIEW })).image;
  setMostRecent(previews, key, preview, PREVIEW_CACHE_SIZE);
  // Beyond the browser's limits on decoded size, the image is shown at the service's default preview size.
  return createImageBitmap(preview).catch(async () => createImageBitmap((await fetchPreview(fields)).image));
}

export function hasTransparency({ levels }) {
  const level = levels.at(-1);
  const context = new OffscreenCanvas(level.width, level.height).getContext("2d");
  context.drawImage(level, 0, 0);
  return context
    .getImageData(0, 0, level.width, level.height)
    .data.some((value, index) => index % 4 === 3 && value < 255);
}
