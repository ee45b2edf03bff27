// The routes of the public API. `task` is `{signal, report}`, from actions/feedback.js.

import { sendRequest } from "./http.js";
import { waitForJob } from "./jobs.js";

// Larger images run as jobs, which report progress and hold no connection open.
const MAX_SYNCHRONOUS_PIXELS = 1_000_000;
const MAX_PART_HEADER_BYTES = 1024;

export async function fetchModels() {
  return JSON.parse(await (await sendRequest("GET", "models")).body.text()).models;
}

export async function fetchPreview(fields, task) {
  const { body, getHeader } = await postForm("preview", fields, { Accept: "image/*" }, task);
  return {
    image: body,
    width: Number(getHeader("Rigatino-Width")),
    height: Number(getHeader("Rigatino-Height")),
    bands: JSON.parse(getHeader("Rigatino-Bands")),
    displayBands: getHeader("Rigatino-Display-Bands")?.split(",").map(Number) ?? [],
    warnings: readWarnings(getHeader),
  };
}

export async function fetchMask(fields, task) {
  const { body, getHeader } = await postForm("masks", fields, { Accept: "image/png" }, task);
  return { mask: body, warnings: readWarnings(getHeader) };
}

/** Resolves to the response's JSON, with its files as Blobs under `files`. */
export async function fetchInpainting(fields, pixelCount, task) {
  const headers = { Accept: "multipart/mixed" };
  const preference = pixelCount > MAX_SYNCHRONOUS_PIXELS ? { Prefer: "respond-async" } : {};
  let response = await postForm("inpaint", fields, { ...headers, ...preference }, task);
  if (response.status === 202) response = await waitForJob(JSON.parse(await response.body.text()).id, headers, task);
  const { result, ...files } = await splitMultipart(response.body);
  return { ...JSON.parse(await result.text()), files };
}

function postForm(path, fields, headers, task) {
  const onUploadProgress = (fraction) => (fraction < 1 ? task?.report("Uploading", fraction) : task?.report());
  return sendRequest("POST", path, { fields, headers, signal: task?.signal, onUploadProgress });
}

const readWarnings = (getHeader) => JSON.parse(getHeader("Rigatino-Warnings") ?? "[]");

/** Each part states its length, so a large body is sliced and never read into memory. */
async function splitMultipart(body) {
  const parts = {};
  let offset = 0;
  for (;;) {
    const [headers] = (await body.slice(offset, offset + MAX_PART_HEADER_BYTES).text()).split("\r\n\r\n");
    const name = headers.match(/\bname="([^"]+)"/)?.[1];
    if (!name) return parts;
    const start = offset + headers.length + 4;
    const end = start + Number(headers.match(/^content-length: (\d+)/im)[1]);
    parts[name] = body.slice(start, end, headers.match(/^content-type: (\S+)/im)[1]);
    offset = end + 2;
  }
}
