"""Numba compilation with a disk cache that also works on a read-only installation."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _KernelCache(FunctionCache):
    """Numba's own loader first imports its whole compiler, which takes longer than a small request.

    This overrides Numba's internals; tests/pipeline/test_jit.py checks that it still works.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Returns `numba.njit(nogil=True, **options)`, with caching if any cache directory is writable."""

    def decorate(function: Function) -> Function:
        kernel = numba.njit(nogil=True, **options)(function)
        try:
            kernel._cache = _KernelCache(function)
        except RuntimeError:  # the package directory and HOME are both read-only
            with suppress(OSError, RuntimeError):
                os.environ["NUMBA_CACHE_DIR"] = directory = _create_private_directory()
                numba.config.CACHE_DIR = directory  # type: ignore[attr-defined]
                kernel._cache = _KernelCache(function)
        return kernel

    return decorate


def _create_private_directory() -> str:
    """Numba unpickles its cache, so no other user may be able to write to the directory."""
    directory = Path(tempfile.gettempdir(), f"rigatino-numba-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"{directory} is writable by another user")
    return str(directory)
