"""Converts results and errors to HTTP responses."""

import json
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from mimeparse import MimeTypeParseException, parse_media_range
from starlette.responses import JSONResponse, Response

from rigatino.errors import RigatinoError
from rigatino.schemas import serialization
from rigatino.schemas.result import Result
from rigatino.service.callers import RateLimitError
from rigatino.service.data_plane import Session
from rigatino.service.downloads import Chunks, create_download

_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    409: {"Retry-After": "1"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}
_REPRESENTATIONS = {"application/json": "json", "text/html": "json", "multipart": "multipart"}
_REPRESENTATIONS |= dict.fromkeys(["image", "model", "application/zip"], "image")  # the output file alone


def create_problem(status: int, detail: str) -> dict[str, Any]:
    """Returns an RFC 9457 problem document."""
    title = HTTPStatus(status).phrase if status in HTTPStatus else "Client Closed Request"
    return {"type": "about:blank", "title": title, "status": status, "detail": detail}


def create_problem_response(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse(create_problem(status, detail), status, headers, "application/problem+json")


def get_error_headers(error: RigatinoError) -> dict[str, str]:
    if isinstance(error, RateLimitError):
        return {"Retry-After": str(error.retry_after_seconds)}
    return _ERROR_HEADERS.get(error.status, {})


def select_representation(accept: str) -> str:
    """Returns 'json', 'image' or 'multipart': the first of those with the highest q."""
    best_representation, best_quality = "json", 0.0
    for media_range in accept.lower().split(","):
        with suppress(MimeTypeParseException):
            main_type, subtype, parameters = parse_media_range(media_range)
            representation = _REPRESENTATIONS.get(f"{main_type}/{subtype}") or _REPRESENTATIONS.get(main_type)
            if representation and float(parameters["q"]) > best_quality:
                best_representation, best_quality = representation, float(parameters["q"])
    return best_representation


def _create_warning_headers(warnings: list[str]) -> dict[str, str]:
    return {serialization.WARNINGS_HEADER: json.dumps(warnings)} if warnings else {}


def create_image_response(content: bytes, media_type: str, size: tuple[int, int], session: Session) -> Response:
    """`size` is the width and the height of the upright image at full size."""
    headers = {"Rigatino-Width": str(size[0]), "Rigatino-Height": str(size[1])}
    headers |= _create_warning_headers(session.context.warnings)
    return create_download([content], len(content), media_type, headers, session)


def create_result_response(result: Result, accept: str, session: Session) -> Response:
    headers = {"Vary": "Accept", "Rigatino-Model-Version": result.model_version}
    chunks: Chunks
    match select_representation(accept):
        case "image":
            media_type, chunks = result.media_type, [result.image]
            headers |= _create_warning_headers(result.warnings)
        case "multipart":
            media_type, chunks = serialization.encode_multipart(result)
        case _:
            media_type, chunks = "application/json", serialization.encode_json(result)
    byte_count = sum(len(file.content) for file in result.get_files().values())
    return create_download(chunks, byte_count, media_type, headers, session)
