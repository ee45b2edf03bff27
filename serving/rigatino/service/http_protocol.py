"""Connection limits that apply before the application sees a request. uvicorn has none of its own."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 2**16
_MAX_OPEN_FILES = 2**16


class LimitedHttpProtocol(HttpToolsProtocol):
    """Closes a connection whose request headers are too large, or take longer than `idle_timeout_seconds`."""

    def __init__(self, *args: Any, idle_timeout_seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._idle_timeout_seconds = idle_timeout_seconds
        self._timer: asyncio.TimerHandle | None = None
        self._header_bytes: int | None = None  # None outside the headers

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()
        # Otherwise a closed connection with unread data stays open for as long as the client does.
        with suppress(AttributeError, OSError):  # the option exists only on Linux
            milliseconds = round(2000 * self._idle_timeout_seconds)
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > MAX_HEADER_BYTES:
                self.send_400_response(f"The request headers exceed the limit of {MAX_HEADER_BYTES:,} bytes.")
        # This also covers the remaining body of a request that was rejected early.
        if self.cycle is None or self.cycle.response_complete:
            self._start_timer()

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._cancel_timer()
        super().on_headers_complete()

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(self._idle_timeout_seconds, self.transport.close)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def raise_open_file_limit() -> None:
    """The usual soft limit of 1,024 descriptors would let one client's idle connections exclude all others."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit, and macOS may reject the value
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, _MAX_OPEN_FILES)), hard_limit))
