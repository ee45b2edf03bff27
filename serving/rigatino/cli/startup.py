"""Process-wide settings of a command, which precede its imports."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


def limit_blas_threads() -> None:
    """The pipeline's matrices are small. On busy cores, OpenBLAS's threads spin for four times as long as they work."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def shorten_startup() -> None:
    # pydantic's search for plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Collecting the libraries' objects at exit takes longer than a small request.
    atexit.register(gc.freeze)


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """For imports, whose objects live as long as the process. Later collections skip them too."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
