"""JSON logging, request IDs and status metrics. No part of an upload is logged, not even its file name."""

import asyncio
import atexit
import logging
import re
import secrets
import time
from http import HTTPStatus
from typing import Any

from pythonjsonlogger.json import JsonFormatter
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rigatino.service import metrics
from rigatino.service.responses import create_problem_response

logger = logging.getLogger("rigatino")

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class _Formatter(JsonFormatter):
    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data.pop("color_message", None)  # uvicorn's duplicate of the message
        return log_data | {"level": log_data["level"].lower()}


def configure_logging() -> None:
    handler = logging.StreamHandler()
    field_names = {"levelname": "level", "exc_info": "exception"}
    handler.setFormatter(_Formatter(["levelname", "message"], timestamp="time", rename_fields=field_names))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in ("bentoml", "uvicorn", "uvicorn.error"):  # `bentoml serve` gives them plain-text handlers
        logging.getLogger(name).handlers.clear()
    for name in ("rigatino", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # without a handler, it installs a plain-text one


class AccessLogMiddleware:
    """Assigns a request ID, and records each request for which a dependency set `state.log_fields`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._rejected_ids: list[str] | None = None
        atexit.register(self._flush_rejections)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, state, response_started = time.perf_counter(), scope.setdefault("state", {}), False
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = secrets.token_hex(16)

        async def send_and_record(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started = True
                MutableHeaders(scope=message).append("X-Request-ID", request_id)
                if "log_fields" in state:
                    elapsed_ms = round(1000 * (time.perf_counter() - start), 1)
                    fields = {"request_id": request_id, "status": message["status"], "ms": elapsed_ms}
                    self._record_request(scope["route"].path, fields | state["log_fields"])
            await send(message)

        try:
            await self._app(scope, receive, send_and_record)
        except Exception:
            logger.exception("Request failed.", extra={"request_id": request_id})
            if not response_started:
                detail = f"Internal error. The service's log has the cause under request_id {request_id}."
                await create_problem_response(500, detail)(scope, receive, send_and_record)

    def _record_request(self, route: str, fields: dict[str, Any]) -> None:
        """For one second after a 429, further ones share a log line, which saves CPU time under overload."""
        metrics.record_status(fields["status"], fields.get("key"))
        if fields["status"] == HTTPStatus.TOO_MANY_REQUESTS:
            if self._rejected_ids is not None:
                self._rejected_ids.append(fields["request_id"])
                return
            self._rejected_ids = []
            asyncio.get_running_loop().call_later(1, self._flush_rejections)
        logger.info(route, extra=fields)

    def _flush_rejections(self) -> None:
        request_ids, self._rejected_ids = self._rejected_ids, None
        if request_ids:
            logger.info("More requests were rejected.", extra={"request_ids": request_ids, "status": 429})
