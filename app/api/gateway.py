"""What every request passes through: its id, the access check, a log line and its timing."""

import re
import secrets
import time

import structlog
from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.access import check_access
from app.api.errors import problem_reply
from app.api.metrics import observe_request
from app.problems import Problem

log = structlog.get_logger()

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class Gateway:
    """Plain ASGI, since Starlette's middleware base class costs more than a prediction."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        request = Request(scope)
        request_id = request.headers.get("x-request-id", "")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = secrets.token_hex(8)
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(request_id=request_id)

        async def send_labelled(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            await check_access(request)
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise Problem("A URL cannot hold a NUL character.")
            await self._app(scope, receive, send_labelled)
        except Exception as error:
            problem = error if isinstance(error, Problem) else _unexpected(request_id)
            if not status:
                await problem_reply(problem)(scope, receive, send_labelled)
        seconds = time.perf_counter() - started
        observe_request(scope, status, seconds)
        log.info(
            "request",
            method=scope["method"],
            path=scope["path"],
            status=status,
            ms=round(1000 * seconds, 2),
        )
        return None


def _unexpected(request_id: str) -> Problem:
    log.exception("request failed")
    return Problem(f"The service failed. Its log has the cause, under request {request_id}.", 500)
