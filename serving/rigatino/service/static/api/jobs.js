// Asynchronous jobs: polling, the result, and deletion from the server.

import { getAuthorization, HttpError, sendRequest } from "./http.js";

const POLL_INTERVAL_MS = 300;
const RECONNECT_INTERVAL_MS = 1500;

/** Resolves to the job's response. The job is deleted afterwards, which also cancels an unfinished one. */
export async function waitForJob(id, headers, task) {
  const path = `jobs/${encodeURIComponent(id)}`;
  // Expiry removes a job that cannot be deleted now.
  const deleteJob = () =>
    fetch(path, { method: "DELETE", headers: getAuthorization(), keepalive: true }).catch(() => {});
  addEventListener("pagehide", deleteJob);
  try {
    for (;;) {
      const job = JSON.parse(await (await getWithReconnect(path, {}, task)).body.text());
      if (job.status === "succeeded") break;
      if (job.status === "failed") throw new HttpError(job.error.status, job.error.detail);
      if (job.status === "canceled")
        throw new HttpError(503, "The service canceled the fill. Retry; your work is kept.");
      task.report(
        job.status === "queued" ? "Waiting in the queue" : "Filling",
        job.status === "queued" ? null : job.progress,
      );
      await sleep(POLL_INTERVAL_MS);
    }
    task.report("Downloading", null);
    return await getWithReconnect(`${path}/result`, headers, task);
  } finally {
    removeEventListener("pagehide", deleteJob);
    deleteJob();
  }
}

/** The job goes on while the connection is down, so transient errors are retried until the user cancels. */
async function getWithReconnect(path, headers, task) {
  for (;;) {
    try {
      return await sendRequest("GET", path, { headers, signal: task.signal });
    } catch (error) {
      if (error.status === 404) throw new HttpError(503, "The fill expired on the server. Retry; your work is kept.");
      if (!error.isTransient) throw error;
      task.report("Connection lost. Reconnecting", null);
      await sleep(RECONNECT_INTERVAL_MS);
    }
  }
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
