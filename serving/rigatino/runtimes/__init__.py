"""Runtimes execute the named graphs of a model repository, in this process or on Triton."""

from rigatino.runtimes.base import Runtime
from rigatino.runtimes.repository import Repository
from rigatino.settings import Settings


def create_runtime(repository: Repository, settings: Settings) -> Runtime:
    """Imports only the backend that `settings` selects, and loads no graph."""
    if settings.triton_url:
        from rigatino.runtimes.triton import TritonRuntime

        return TritonRuntime(repository, settings.triton_url, settings.triton_timeout_seconds)
    from rigatino.runtimes.onnx_runtime import OnnxRuntime

    return OnnxRuntime(repository, settings.device, settings.threads)
