"""IOPaint's API, as it behaves with an erase model such as LaMa."""

import asyncio
import base64
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field, ValidationError

from rigatino.errors import InvalidInputError, MalformedError, RigatinoError, TooLargeError
from rigatino.service.authentication import authenticate
from rigatino.service.data_plane import Session, Upload
from rigatino.service.forms import read_query, stream_body
from rigatino.service.responses import create_result_response, get_error_headers
from rigatino.service.routes import openapi
from rigatino.service.routes.dependencies import OpenSession, run_while_connected
from rigatino.validation import format_validation_error

MAX_BODY_BYTES = 256_000_000  # parsing holds the body three times in memory
MAX_JSON_VALUES = 10_000  # a parsed value takes many times the bytes of its text
_MODEL = {"name": "rigatino", "path": "rigatino", "model_type": "inpaint", "need_prompt": False}


class IOPaintRequest(BaseModel):
    """Other fields tune diffusion models, and are ignored."""

    image: str = Field(description="base64 or a data URL")
    mask: str = Field(description="base64 or a data URL; white marks the pixels to fill")
    prompt: str | None = Field(None, description="must be empty")
    paint_by_example_example_image: str | None = Field(None, description="must be empty")
    sd_seed: int = Field(42, description="is only returned in X-Seed")


class _IOPaintRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def format_errors(request: Request) -> Response:
            try:
                return await handle_request(request)
            except RigatinoError as error:
                body = {"error": type(error).__name__, "detail": str(error), "body": "", "errors": str(error)}
                return JSONResponse(body, error.status, get_error_headers(error))

        return format_errors


router = APIRouter(prefix="/api/v1", route_class=_IOPaintRoute, tags=["IOPaint"])

_BODY = {"required": True, "content": {"application/json": {"schema": IOPaintRequest.model_json_schema()}}}
_RESPONSE = {"description": "The result, in the input's format", "content": {"image/*": {"schema": openapi.FILE}}}


@router.post("/inpaint", responses={200: _RESPONSE}, openapi_extra={"requestBody": _BODY})
async def iopaint_inpaint(request: Request, session: OpenSession) -> Response:
    """Fill the masked region of an image, with IOPaint's request and response."""
    session.admit()
    upload, seed = await _read_request(request, session)
    work = session.run(session.data_plane.inpainter.run, upload)
    del upload
    response = create_result_response(await run_while_connected(request, session, work), "image/*", session)
    response.headers["X-Seed"] = str(max(0, seed))
    return response


@router.get("/model", dependencies=[Depends(authenticate)], include_in_schema=False)
async def get_iopaint_model() -> Response:
    return JSONResponse(_MODEL)


@router.get("/server-config", dependencies=[Depends(authenticate)], include_in_schema=False)
async def get_iopaint_configuration() -> Response:
    """Clients call this to test the connection and to list models."""
    return JSONResponse({"plugins": [], "modelInfos": [_MODEL], "samplers": [], "disableModelSwitch": True})


async def _read_request(request: Request, session: Session) -> tuple[Upload, int]:
    # IOPaint's clients cannot send invert_mask, and their masks are never inverted.
    fields = {"invert_mask": "false"} | read_query(request)
    body, separator_count = bytearray(), 0
    async for chunk in stream_body(request, session, min(MAX_BODY_BYTES, session.data_plane.settings.max_bytes)):
        body += chunk
        separator_count += chunk.count(b",")
        if separator_count > MAX_JSON_VALUES:
            raise TooLargeError(f"The body has more than {MAX_JSON_VALUES:,} JSON values. Send images as base64.")
    files, seed = await asyncio.to_thread(_parse_body, body)
    return Upload(files, fields), seed


def _parse_body(body: bytearray) -> tuple[dict[str, bytes], int]:
    try:
        request = IOPaintRequest.model_validate_json(body)
    except ValidationError as error:
        raise InvalidInputError(format_validation_error(error, IOPaintRequest)) from None
    for name in ("prompt", "paint_by_example_example_image"):
        if (getattr(request, name) or "").strip():
            raise InvalidInputError(f"`{name}` is not supported: Rigatino fills from the image alone. Leave it empty.")
    return {name: _decode_file(name, getattr(request, name)) for name in ("image", "mask")}, request.sd_seed


def _decode_file(name: str, text: str) -> bytes:
    if text.startswith("data:"):
        text = text.partition(",")[2]
    try:
        return base64.b64decode(text + "==")  # surplus padding is ignored, and missing padding is common
    except ValueError:
        raise MalformedError(f"`{name}` is neither base64 nor a base64 data URL.") from None
