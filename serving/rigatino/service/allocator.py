"""Returns freed memory to the operating system."""

import ctypes
import platform


def release_free_memory() -> None:
    """glibc keeps freed blocks of up to 32 MB in each thread's arena, which adds up to hundreds of megabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
