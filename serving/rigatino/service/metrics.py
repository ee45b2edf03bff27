"""Prometheus series. Every label has a small, fixed set of values."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from rigatino.context import RequestContext
from rigatino.schemas.result import Summary

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)
_FRACTIONS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8)

REQUESTS = Counter("rigatino_requests", "API requests, by HTTP status", ["status"])
REJECTIONS = Counter("rigatino_rejections", "Unsuccessful requests, by cause", ["reason"])
REQUEST_SECONDS = Histogram("rigatino_request_seconds", "From first byte to result", ["mode"], buckets=_SECONDS)
STAGE_SECONDS = Histogram("rigatino_stage_seconds", "Time in each stage", ["stage", "mode"], buckets=_SECONDS)
QUEUE_SECONDS = Histogram("rigatino_queue_seconds", "Time in the queue", ["lane"], buckets=_SECONDS)
QUEUE_DEPTH = Gauge("rigatino_queue_depth", "Queued requests", ["lane"], multiprocess_mode="livesum")
RUNNING = Gauge("rigatino_running", "Requests in execution", multiprocess_mode="livesum")
BATCH_TILES = Histogram("rigatino_batch_tiles", "Tiles in a call to a model", ["model"], buckets=(1, 2, 4, 8, 16))
MASKED_FRACTION = Histogram("rigatino_hole_share", "Masked fraction of the image", buckets=_FRACTIONS)
UNCERTAINTY = Histogram("rigatino_mean_uncertainty", "Mean 90% half-width in the mask", buckets=_FRACTIONS)
KEY_REQUESTS = Counter("rigatino_key_requests", "API requests, by key name and HTTP status", ["key", "status"])
KEY_PIXELS = Counter("rigatino_key_pixels", "Image pixels processed, by key name", ["key"])
KEY_TILES = Counter("rigatino_key_tiles", "Tiles run through a network, by key name", ["key"])
JOBS = Gauge("rigatino_jobs", "Unfinished jobs of all replicas", ["status"], multiprocess_mode="livemax")
JOB_BYTES = Gauge("rigatino_job_stored_bytes", "Bytes stored or reserved for jobs", multiprocess_mode="livemax")
JOBS_COMPLETED = Counter("rigatino_jobs_completed", "Jobs that this process completed", ["status"])

_REASONS = {400: "malformed", 401: "key", 403: "origin", 413: "too_large", 415: "not_a_picture", 422: "invalid"}
_REASONS |= {429: "overloaded", 499: "client_gone", 503: "models_away", 504: "deadline"}
_REASONS |= {404: "not_found", 408: "idle", 409: "unfinished"}


def record_status(status: int, key_name: str | None) -> None:
    REQUESTS.labels(status).inc()
    if key_name:
        KEY_REQUESTS.labels(key_name, status).inc()
    if status >= 400:
        REJECTIONS.labels(_REASONS.get(status, "error")).inc()


def record_usage(key_name: str, pixel_count: int, tile_count: int) -> None:
    KEY_PIXELS.labels(key_name).inc(pixel_count)
    KEY_TILES.labels(key_name).inc(tile_count)


def record_result(result: Summary, context: RequestContext, mode: str) -> None:
    for stage, duration_ms in context.timings_ms.items():
        STAGE_SECONDS.labels(stage, mode).observe(duration_ms / 1000)
    for graph_name, tile_count in context.batches:
        BATCH_TILES.labels(graph_name).observe(tile_count)
    if result.regions:
        MASKED_FRACTION.observe(result.masked_pixel_count / (result.width * result.height))
        UNCERTAINTY.observe(result.mean_uncertainty)


def _is_alive(process_id: int) -> bool:
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def generate_exposition() -> bytes:
    """Sums over all workers when there are several."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    for path in Path(os.environ["PROMETHEUS_MULTIPROC_DIR"]).glob("gauge_live*.db"):
        process_id = int(path.stem.rpartition("_")[2])
        if not _is_alive(process_id):
            with suppress(FileNotFoundError):  # another worker removed it first
                multiprocess.mark_process_dead(process_id)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)
