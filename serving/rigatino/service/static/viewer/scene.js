// The decoded data that the viewer needs to draw a document.

import { decodeUncertainty } from "../raster/codec.js";
import { loadPyramid } from "../raster/images.js";
import { loadMask } from "../raster/mask.js";
import { loadUnacceptedUncertainty } from "../raster/review.js";
import { getResult } from "../state/documents.js";
import { listRegions } from "../state/regions.js";

/** Every part is cached, so this waits only for what has changed. `heatmap` is null unless `overlay` is a map. */
export async function loadScene(doc, overlay) {
  const result = getResult(doc);
  const mapFile = overlay === "uncertainty" ? result.uncertainty : result.maps?.[overlay];
  const [original, image, mask, heatmap, unaccepted] = await Promise.all([
    loadPyramid(doc, doc.source),
    loadPyramid(doc, result),
    loadMask(doc.snapshot.operations, result),
    mapFile ? decodeUncertainty(mapFile) : null,
    mapFile ? loadUnacceptedUncertainty(doc) : null,
  ]);
  return { doc, overlay, original, image, mask, heatmap, unaccepted, regions: listRegions(doc) };
}
