// The restoration record: one self-contained HTML file that describes a document exactly as the screen does.

import { html, renderToString } from "./vendor/preact.js";
import { formatCount, formatPercent } from "./formatting.js";
import { computeSha256, decodeUncertainty } from "./raster/codec.js";
import { loadPyramid } from "./raster/images.js";
import { loadUnacceptedUncertainty } from "./raster/review.js";
import { countPixels } from "./raster/runs.js";
import { getOriginOffset, getResult, getVariant } from "./state/documents.js";
import { listAllRegions, STATUS_LABELS } from "./state/regions.js";
import { drawHeatmap, drawImage, drawRegionMarkers, drawStripes } from "./viewer/layers.js";
import { HEATMAP_GRADIENT, HEATMAP_MAX } from "./viewer/palettes.js";

const MAX_FIGURE_SIDE = 1600;
// Figures are shown at about a third of their size, so outlines and stripes are drawn this much larger.
const FIGURE_PIXEL_RATIO = 3;
const STYLE = `
  body { font: 14px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 62rem; padding: 0 1rem; color: #1d1b19 }
  .figures { display: grid; grid-template-columns: 1fr 1fr; gap: 1rem }
  figure { margin: 0; break-inside: avoid }
  img { width: 100%; max-height: 40rem; object-fit: contain }
  .legend { display: inline-block; height: .7rem; width: 8rem; print-color-adjust: exact }
  .legend { background: ${HEATMAP_GRADIENT} }
  table { border-collapse: collapse; margin-bottom: 1rem }
  th, td { border-bottom: 1px solid #ddd; padding: .2rem 1.2rem .2rem 0; text-align: left; overflow-wrap: anywhere }
  th { white-space: nowrap }`;

export async function renderRecord(doc) {
  const result = getResult(doc);
  const regions = listAllRegions(doc);
  const uncertainty = await decodeUncertainty(result.uncertainty);
  const figures = await renderFigures(doc, uncertainty, regions);
  const files = {
    input: doc.source.image,
    "input's uncertainty map": doc.source.uncertainty,
    result: result.image,
    "uncertainty map": result.uncertainty,
  };
  const hashes = await hashFiles(files);
  const fillHashes = await Promise.all(
    doc.snapshot.fills.map(({ mask, protect }) => hashFiles({ "mask SHA-256": mask, "protect SHA-256": protect })),
  );
  const countStatus = (status) => regions.filter((region) => region.status === status).length;
  const filledCount = formatCount(countPixels(uncertainty.findRuns(1)), "pixel");
  const introduction = [
    `Written by Rigatino on ${formatTime(new Date().toISOString())}.`,
    `The image is ${result.width} × ${result.height} pixels, after ${formatCount(doc.snapshot.fills.length, "fill")}.`,
    `${filledCount} came from a model and cannot serve as evidence of what was there.`,
  ];
  const summary = [
    `Review threshold: ${formatPercent(doc.threshold)}.`,
    `Regions that need review: ${countStatus("flagged")}.`,
    `Accepted: ${countStatus("accepted")}.`,
    `Reverted: ${countStatus("reverted")}.`,
  ];

  const page = html`<html lang="en">
    <head>
      <meta charset="utf-8" />
      <meta name="viewport" content="width=device-width" />
      <title>Restoration record: ${doc.name}</title>
      <style dangerouslySetInnerHTML=${{ __html: STYLE }}></style>
    </head>
    <body>
      <main>
        <h1>Restoration record: ${doc.name}</h1>
        <p>${introduction.join(" ")}</p>
        <p>${summary.join(" ")}</p>
        <div class="figures">
          ${figures.map(
            ({ name, caption, url }) =>
              html`<figure>
                <img src=${url} alt=${name} />
                <figcaption>${name}${caption}</figcaption>
              </figure>`,
          )}
        </div>
        <p>
          Uncertainty is the half-width of a 90% interval, as a fraction of the full range. On average over images like
          the calibration set, nine in ten true values lie that close to the filled ones. A region needs review if its
          expected error is above the threshold.
        </p>
        <h2>Regions</h2>
        <${RegionTable} regions=${regions} />
        <h2>Files (SHA-256)</h2>
        <${PropertyTable} properties=${hashes} />
        ${doc.snapshot.fills.map(
          (fill, index) => html`<${FillSection} fill=${fill} number=${index + 1} hashes=${fillHashes[index]} />`,
        )}
      </main>
    </body>
  </html>`;
  return `<!doctype html>${renderToString(page)}`;
}

function RegionTable({ regions }) {
  const headings = [
    "Fill",
    "Left, top, right, bottom",
    "Pixels",
    "Seed",
    "Uncertainty",
    "Style consistency",
    "Expected error",
    "Status",
    "Rating",
  ];
  const listCells = (region) => [
    region.fillIndex + 1,
    region.box.join(", "),
    region.pixelCount,
    region.seed,
    region.isReverted ? "" : `±${formatPercent(region.uncertainty)}`,
    region.isReverted ? "" : region.styleConsistency.toFixed(2),
    region.isReverted ? "" : formatPercent(region.reviewScore),
    STATUS_LABELS[region.status],
    region.isReverted ? "" : region.rating,
  ];
  return html`<table id="regions">
    <thead>
      <tr>
        ${headings.map((heading) => html`<th>${heading}</th>`)}
      </tr>
    </thead>
    <tbody>
      ${regions.map(
        (region) =>
          html`<tr>
            ${listCells(region).map((cell) => html`<td>${cell}</td>`)}
          </tr>`,
      )}
    </tbody>
  </table>`;
}

function PropertyTable({ properties }) {
  return html`<table>
    ${Object.entries(properties).map(
      ([name, value]) =>
        html`<tr>
          <th>${name}</th>
          <td>${value}</td>
        </tr>`,
    )}
  </table>`;
}

function FillSection({ fill, number, hashes }) {
  const { createdAt, modelVersion, seed, warnings } = getVariant(fill);
  const extension = fill.extend.some(Boolean) ? { extend: fill.extend.join(", ") } : {};
  const properties = {
    time: formatTime(createdAt),
    "model version": modelVersion,
    seed,
    ...fill.options,
    ...extension,
    ...hashes,
  };
  return html`<h2>Fill ${number}</h2>
    <${PropertyTable} properties=${properties} />
    ${warnings.map((warning) => html`<p>Warning: ${warning}</p>`)}`;
}

const formatTime = (isoTime) => `${isoTime.slice(0, 10)} at ${isoTime.slice(11, 16)} UTC`;

async function hashFiles(files) {
  const present = Object.entries(files).filter(([, blob]) => blob);
  return Object.fromEntries(await Promise.all(present.map(async ([role, blob]) => [role, await computeSha256(blob)])));
}

async function renderFigures(doc, uncertainty, regions) {
  const result = getResult(doc);
  const [before, after, unaccepted] = await Promise.all([
    loadPyramid(doc, doc.source),
    loadPyramid(doc, result),
    loadUnacceptedUncertainty(doc),
  ]);
  const scale = MAX_FIGURE_SIDE / Math.max(result.width, result.height, MAX_FIGURE_SIDE / 2);
  const [width, height] = [result.width, result.height].map((side) => Math.ceil(side * scale));
  const view = { scale, x: 0, y: 0, width, height, pixelRatio: FIGURE_PIXEL_RATIO };

  function renderFigure(name, caption, draw) {
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const context = canvas.getContext("2d");
    context.fillStyle = "#fff";
    context.fillRect(0, 0, width, height);
    draw(context);
    return { name, caption, url: canvas.toDataURL("image/jpeg", 0.92) };
  }

  return [
    renderFigure("Before", "", (context) => drawImage(context, view, before, getOriginOffset(doc.snapshot.fills))),
    renderFigure("After", "", (context) => drawImage(context, view, after)),
    renderFigure("Uncertainty", html`: 0 <span class="legend"></span> ±${formatPercent(HEATMAP_MAX)}`, (context) => {
      drawImage(context, view, after);
      drawHeatmap(context, view, uncertainty);
    }),
    renderFigure(
      "Review",
      ": outlined regions need review; striped pixels are above the threshold and not accepted",
      (context) => {
        drawImage(context, view, after);
        drawStripes(context, view, unaccepted, doc.threshold);
        drawRegionMarkers(context, view, regions, null);
      },
    ),
  ];
}
