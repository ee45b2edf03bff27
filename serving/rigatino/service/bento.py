"""The BentoML service, which `rigatino serve` and `bentoml serve` both run."""

import os

os.environ.setdefault("BENTOML_DO_NOT_TRACK", "True")

import bentoml
from starlette.applications import Starlette

from rigatino.service.access_log import configure_logging
from rigatino.service.app import create_app
from rigatino.service.data_plane import DataPlane
from rigatino.service.tracing import configure_tracing
from rigatino.settings import Settings

_BENTOML_PATHS = ("/healthz", "/schema.json")  # the application serves every other path


class _ApplicationService(bentoml.Service):
    def to_asgi(self, is_main: bool = True) -> Starlette:
        """Mounts the application, and loads the models, in the process that will serve it."""
        configure_logging()
        configure_tracing()
        settings = Settings.load_for_server()
        application = create_app(settings, DataPlane.load(settings))
        self.mount_asgi_app(application)
        server: Starlette = super().to_asgi(is_main)
        # The application has its own deadlines, logs and metrics. BentoML's timeout retains every request's memory.
        server.user_middleware.clear()
        server.router.default = application
        server.router.routes = [route for route in server.routes if getattr(route, "path", "") in _BENTOML_PATHS]
        return server


# `bentoml containerize` installs the project from the Bento's source directory.
_IMAGE = (
    bentoml.images.Image(lock_python_packages=False)
    .build_include("pyproject.toml", "README.md", "serving", "training", "export", "model_repository")
    .python_packages(".")
)


@bentoml.service(name="rigatino", image=_IMAGE, service_class=_ApplicationService, metrics={"enabled": False})
class Rigatino:
    """Inpainting with a calibrated per-pixel uncertainty map."""


def create_server_app() -> Starlette:
    return Rigatino.to_asgi()  # type: ignore[attr-defined]
