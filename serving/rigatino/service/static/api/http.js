// HTTP transport: forms, upload progress, cancellation, the API key, and errors that say what to do.

const API_KEY_ITEM = "rigatino-key";
let promptForApiKey;

/** `status` is 0 when no response arrived. */
export class HttpError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isTransient() {
    return this.status === 0 || this.status === 408 || this.status === 429 || this.status >= 500;
  }
}

/** Sets `prompt(wasRejected)`, which is called after a 401 and resolves to a key. */
export function setApiKeyPrompt(prompt) {
  promptForApiKey = prompt;
}

export function getAuthorization() {
  const key = sessionStorage.getItem(API_KEY_ITEM);
  return key ? { Authorization: `Bearer ${key}` } : {};
}

/** Resolves to `{status, body, getHeader}` for a 2xx response. Fields that are null or undefined are not sent. */
export async function sendRequest(method, path, { fields, headers, signal, onUploadProgress } = {}) {
  const form = fields ? createForm(fields) : null;
  for (;;) {
    const authorization = getAuthorization();
    const response = await sendOnce(method, path, form, { ...headers, ...authorization }, signal, onUploadProgress);
    if (response.status < 300) return response;
    if (response.status !== 401) throw new HttpError(response.status, await describeFailure(response));
    sessionStorage.setItem(API_KEY_ITEM, await promptForApiKey("Authorization" in authorization));
  }
}

function createForm(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    if (value instanceof Blob) form.append(name, value, name);
    else if (value != null) form.append(name, value);
  }
  return form;
}

// fetch reports no upload progress.
function sendOnce(method, path, form, headers, signal, onUploadProgress) {
  signal?.throwIfAborted();
  const { promise, resolve, reject } = Promise.withResolvers();
  const request = new XMLHttpRequest();
  const abortRequest = () => request.abort();
  request.open(method, path);
  request.responseType = "blob";
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  request.upload.onprogress = ({ loaded, total }) => onUploadProgress?.(loaded / total);
  request.onload = () =>
    resolve({ status: request.status, body: request.response, getHeader: (name) => request.getResponseHeader(name) });
  request.onabort = () => reject(signal?.reason ?? new DOMException("The request was canceled.", "AbortError"));
  request.onerror = () =>
    reject(new HttpError(0, "The service cannot be reached. Check the connection, then retry. Your work is kept."));
  signal?.addEventListener("abort", abortRequest);
  request.send(form);
  return promise.finally(() => signal?.removeEventListener("abort", abortRequest));
}

async function describeFailure({ status, body, getHeader }) {
  const detail = body.type === "application/problem+json" ? JSON.parse(await body.text()).detail : null;
  if (status === 429) {
    const delaySeconds = Number(getHeader("Retry-After")) || 1;
    return `The service is busy, or your key is over its rate limit. Retry in ${delaySeconds} s. Your work is kept.`;
  }
  if (detail) return detail;
  // A proxy's errors have no problem document.
  if (status === 413)
    return "The file is over the size limit of a proxy (HTTP 413). Use a smaller file, or raise the limit.";
  return `The service failed with HTTP ${status}. Retry in a moment. Your work is kept.`;
}
