"""POST /preview."""

from fastapi import APIRouter, Request, Response

from rigatino.schemas.options import PreviewOptions
from rigatino.service.forms import read_form
from rigatino.service.responses import create_image_response
from rigatino.service.routes import openapi
from rigatino.service.routes.dependencies import OpenSession, run_while_connected

router = APIRouter(responses=openapi.describe_errors())

_RESPONSE = openapi.describe_image("The upright image as JPEG or PNG; with a mask, that mask on a transparent PNG")


@router.post("/preview", responses={200: _RESPONSE}, openapi_extra=openapi.describe_form(PreviewOptions))
async def preview(request: Request, session: OpenSession) -> Response:
    """Convert an image or a mask to a format that browsers display."""
    session.admit()
    work = session.run(session.data_plane.inpainter.preview, await read_form(request, session), PreviewOptions)
    image = await run_while_connected(request, session, work)
    response = create_image_response(image.content, image.media_type, (image.width, image.height), session)
    response.headers.update(image.headers)
    return response
