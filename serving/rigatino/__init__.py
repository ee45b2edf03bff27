"""Image inpainting with a calibrated per-pixel uncertainty map."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from rigatino.errors import (
    DeadlineError,
    InvalidInputError,
    MalformedError,
    OverloadedError,
    RigatinoError,
    SetupError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
    UnsupportedPictureError,
)

if TYPE_CHECKING:
    from rigatino.client import Client
    from rigatino.inpainter import Inpainter, create_mask, inpaint
    from rigatino.schemas.options import Options
    from rigatino.schemas.result import MaskResult, Region, Result, Variant
    from rigatino.settings import Settings

# ONNX Runtime reads this at import; its disable_telemetry_events() leaves the uploader running.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Imported on first access, so that a client or `--help` does not load the pipeline.
_MODULES = {
    "Client": "client",
    "Inpainter": "inpainter",
    "create_mask": "inpainter",
    "inpaint": "inpainter",
    "MaskResult": "schemas.result",
    "Options": "schemas.options",
    "Region": "schemas.result",
    "Result": "schemas.result",
    "Settings": "settings",
    "Variant": "schemas.result",
}

__all__ = [
    "Client",
    "DeadlineError",
    "Inpainter",
    "InvalidInputError",
    "MalformedError",
    "MaskResult",
    "Options",
    "OverloadedError",
    "Region",
    "Result",
    "RigatinoError",
    "Settings",
    "SetupError",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "UnsupportedPictureError",
    "Variant",
    "create_mask",
    "inpaint",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'rigatino' has no attribute {name!r}")
    return getattr(import_module(f"rigatino.{_MODULES[name]}"), name)
