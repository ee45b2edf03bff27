"""POST /masks."""

from fastapi import APIRouter, Request, Response

from rigatino.service.forms import read_form
from rigatino.service.responses import create_image_response
from rigatino.service.routes import openapi
from rigatino.service.routes.dependencies import OpenSession, run_while_connected

router = APIRouter(responses=openapi.describe_errors())

_RESPONSE = openapi.describe_image("A PNG in which white is masked")


@router.post("/masks", responses={200: _RESPONSE}, openapi_extra=openapi.describe_form())
async def create_mask(request: Request, session: OpenSession) -> Response:
    """Get the mask that POST /inpaint would fill."""
    session.admit()
    work = session.run(session.data_plane.inpainter.generate_mask, await read_form(request, session))
    mask = await run_while_connected(request, session, work)
    return create_image_response(mask.content, "image/png", (mask.width, mask.height), session)
