"""Request bodies within a size limit. FastAPI's own limit answers in plain text, naming none."""

from collections.abc import AsyncIterator

from fastapi import Request

from app.problems import Problem


async def body_chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Stream the body, refusing it as soon as it is known to be over `limit` bytes."""
    _check_size(int(request.headers.get("content-length", 0)), limit)
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        _check_size(received, limit)
        yield chunk


async def read_body(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in body_chunks(request, limit)])


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Problem(f"The request body is over the limit of {limit:,} bytes.", 413)
