"""Connects an HTTP request to a data plane session."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request

from rigatino.errors import CanceledError
from rigatino.service.authentication import AuthenticatedCaller
from rigatino.service.data_plane import Session


async def open_session(request: Request, caller: AuthenticatedCaller) -> AsyncIterator[Session]:
    with request.app.state.data_plane.open_session(caller) as session:
        yield session


OpenSession = Annotated[Session, Depends(open_session)]


async def run_while_connected[T](request: Request, session: Session, work: Coroutine[Any, Any, T]) -> T:
    """Cancels `work` at the deadline, or when the client disconnects. The body must have been read."""
    task, disconnect = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        timeout = session.context.remaining_seconds
        await asyncio.wait((task, disconnect), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        if disconnect.done():
            raise CanceledError("The client disconnected.")
        raise session.context.create_deadline_error()
    finally:
        task.cancel()
        disconnect.cancel()
        del task  # it refers to the exception, whose traceback refers to this frame
        request.state.log_fields["tiles"] = session.context.tile_counts.total()
