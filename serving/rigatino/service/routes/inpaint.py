"""POST /inpaint."""

import re

from fastapi import APIRouter, Request, Response

from rigatino.service.forms import read_form
from rigatino.service.responses import create_result_response
from rigatino.service.routes import jobs, openapi
from rigatino.service.routes.dependencies import OpenSession, run_while_connected

router = APIRouter(responses=openapi.describe_errors())

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_HEADERS = {
    "Prefer": "`respond-async` creates a job",
    "Idempotency-Key": "with `respond-async`, repeating the request returns the same job",
}


@router.post(
    "/inpaint",
    responses={200: openapi.describe_result(), 202: jobs.JOB_RESPONSE},
    openapi_extra=openapi.describe_form() | openapi.describe_headers(_HEADERS),
)
async def inpaint(request: Request, session: OpenSession) -> Response:
    """Fill the masked region of an image."""
    if request.app.state.jobs.is_enabled and any(map(_RESPOND_ASYNC.search, request.headers.getlist("prefer"))):
        return await jobs.create_job(request, session)
    session.admit()
    work = session.run(session.data_plane.inpainter.run, await read_form(request, session))
    result = await run_while_connected(request, session, work)
    return create_result_response(result, request.headers.get("accept", ""), session)
