"""Probes and metrics. They need no API key."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from rigatino.errors import UnavailableError
from rigatino.service import metrics

router = APIRouter(include_in_schema=False)


@router.api_route("/livez", methods=["GET", "HEAD"])
async def check_liveness() -> Response:
    return Response("\n", media_type="text/plain")


@router.api_route("/readyz", methods=["GET", "HEAD"])
async def check_readiness(request: Request) -> Response:
    if not await request.app.state.data_plane.is_ready():
        raise UnavailableError("The models are not ready. The service's log has the cause.")
    return Response("\n", media_type="text/plain")


@router.get("/metrics")
def get_metrics() -> Response:
    return Response(metrics.generate_exposition(), media_type=CONTENT_TYPE_LATEST)
