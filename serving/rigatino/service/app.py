"""Assembles the ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from rigatino.errors import RigatinoError
from rigatino.service.access_log import AccessLogMiddleware
from rigatino.service.compatibility import iopaint
from rigatino.service.data_plane import DataPlane
from rigatino.service.jobs.gateway import JobGateway
from rigatino.service.responses import create_problem_response, get_error_headers
from rigatino.service.routes import health, inpaint, jobs, masks, models, page, preview
from rigatino.settings import Settings

_RIGATINO_HEADERS = [
    f"Rigatino-{name}" for name in ("Warnings", "Model-Version", "Width", "Height", "Bands", "Display-Bands")
]
_UNTRACED_PATHS = ("/livez", "/readyz", "/metrics")


def create_app(settings: Settings, data_plane: DataPlane) -> FastAPI:
    app = FastAPI(
        title="Rigatino",
        version=version("rigatino"),
        docs_url=None,  # Swagger UI loads scripts from another host
        redoc_url=None,
        lifespan=_run_jobs,
        telemetry={
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "exclude": lambda scope: scope["path"] in _UNTRACED_PATHS,
        },
        default_response_class=Response,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _handle_routing_error, RigatinoError: _handle_error},
    )
    app.state.settings, app.state.data_plane = settings, data_plane
    app.state.jobs = JobGateway(data_plane)
    for module in (inpaint, jobs, masks, models, preview, iopaint, health, page):
        app.include_router(module.router)
    app.mount("/static", page.PageFiles())
    app.add_middleware(AccessLogMiddleware)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization", "Idempotency-Key", "Prefer", "X-Request-ID"],
            expose_headers=[
                *_RIGATINO_HEADERS,
                "Location",
                "Preference-Applied",
                "Retry-After",
                "X-Request-ID",
                "X-Seed",
            ],
        )
    return app


@asynccontextmanager
async def _run_jobs(app: FastAPI) -> AsyncIterator[None]:
    app.state.jobs.start()
    yield
    await app.state.jobs.stop()


async def _handle_error(request: Request, error: RigatinoError) -> Response:
    return create_problem_response(error.status, str(error), get_error_headers(error))


async def _handle_routing_error(request: Request, error: HTTPException) -> Response:
    return create_problem_response(error.status_code, f"{error.detail}. See /openapi.json.", error.headers)
