"""API key and origin checks, which run before the request body is read."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers

from rigatino.errors import ForbiddenOriginError
from rigatino.service.callers import Caller

_Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(scheme_name="key", auto_error=False))]


async def authenticate(request: Request, credentials: _Credentials) -> Caller:
    log_fields = request.state.log_fields = {}
    _check_origin(request.headers, request.app.state.settings.cors_origins)
    token = credentials.credentials.strip().encode("latin-1") if credentials else b""
    caller = request.app.state.data_plane.callers.identify_caller(token, request.client.host if request.client else "")
    log_fields["key"] = caller.key_name
    return caller


AuthenticatedCaller = Annotated[Caller, Depends(authenticate)]


def _check_origin(headers: Headers, allowed_origins: tuple[str, ...]) -> None:
    """Browsers post forms across origins without a preflight request, so CORS headers alone prevent no work."""
    origin = headers.get("origin")
    if origin is None or headers.get("sec-fetch-site") == "same-origin" or {origin, "*"} & set(allowed_origins):
        return
    if origin.partition("://")[2] != headers.get("host"):
        raise ForbiddenOriginError(f"The origin {origin!r:.100} is not allowed. Add it to RIGATINO_CORS_ORIGINS.")
