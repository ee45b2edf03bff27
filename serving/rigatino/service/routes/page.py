"""The review page and its static files."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

_DIRECTORY = Path(__file__).parents[1] / "static"
_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'"

router = APIRouter(include_in_schema=False)


@router.get("/")
def get_page() -> Response:
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    return FileResponse(_DIRECTORY / "index.html", headers=headers)


class PageFiles(StaticFiles):
    """Makes browsers revalidate, so that they never mix modules of two releases."""

    def __init__(self) -> None:
        super().__init__(directory=_DIRECTORY)

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response
