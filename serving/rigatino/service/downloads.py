"""Sends response bodies without letting a slow client hold their memory."""

import asyncio
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from rigatino.service.allocator import release_free_memory
from rigatino.service.data_plane import Session

_CHUNK_SIZE = 2**18
_MAX_JOINED_BYTES = 4_000_000
# A client that falls behind this rate, after a grace period, reads the rest from a temporary file.
_MIN_BYTES_PER_SECOND = 4_000_000
_GRACE_SECONDS = 1

type Chunks = Iterable[bytes | memoryview]


def create_download(
    chunks: Chunks, byte_count: int, media_type: str, headers: Mapping[str, str], session: Session
) -> Response:
    """`byte_count` is the memory that `chunks` retains. It stays reserved in `session` until the body is sent."""
    headers = {"Cache-Control": "no-store", **headers}
    session.reservation.resize(byte_count, force=True)
    if byte_count <= _MAX_JOINED_BYTES:
        body = b"".join(chunks)
        if len(body) <= _CHUNK_SIZE:
            return Response(body, headers=headers, media_type=media_type)
        chunks, headers = [body], headers | {"Content-Length": str(len(body))}
    return _Download(chunks, media_type, headers, session)


class _Download(StreamingResponse):
    def __init__(self, chunks: Chunks, media_type: str, headers: Mapping[str, str], session: Session) -> None:
        super().__init__((), headers=headers, media_type=media_type)
        self._chunks = _split_chunks(chunks)
        self._settings = session.data_plane.settings

    async def stream_response(self, send: Send) -> None:
        # After a timeout or a full disk the response is incomplete, and the server closes the connection.
        with suppress(OSError), ExitStack() as cleanup:
            async with asyncio.timeout(self._settings.timeout_seconds):
                await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
                await self._send_chunks(send, cleanup)
                await send({"type": "http.response.body", "body": b""})

    async def _send_chunks(self, send: Send, cleanup: ExitStack) -> None:
        spool_at, is_spooled = time.monotonic() + _GRACE_SECONDS, False
        while chunk := next(self._chunks, None):
            spool_at += len(chunk) / _MIN_BYTES_PER_SECOND
            sending = asyncio.ensure_future(send({"type": "http.response.body", "body": chunk, "more_body": True}))
            try:
                if not is_spooled:
                    await asyncio.wait([sending], timeout=max(0, spool_at - time.monotonic()))
                    if not sending.done():
                        await self._spool_chunks(cleanup)
                        is_spooled = True
                await asyncio.wait_for(sending, self._settings.idle_timeout_seconds)
            finally:
                sending.cancel()

    async def _spool_chunks(self, cleanup: ExitStack) -> None:
        """Moves the unsent chunks to an unnamed temporary file."""
        file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        await asyncio.to_thread(file.writelines, self._chunks)
        file.seek(0)
        self._chunks = iter(partial(file.read, _CHUNK_SIZE), b"")
        await asyncio.to_thread(release_free_memory)


def _split_chunks(chunks: Chunks) -> Iterator[bytes]:
    for chunk in chunks:
        for start in range(0, len(chunk), _CHUNK_SIZE):
            yield bytes(chunk[start : start + _CHUNK_SIZE])
