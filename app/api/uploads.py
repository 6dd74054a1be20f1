"""A file sent as the multipart field `file` or as the raw body."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import IO, Any

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.api.bodies import body_chunks
from app.problems import Problem, listed
from app.tables.reading.text import SPOOL_BYTES, scratch_file

# Room for the boundaries and headers around a file of the largest size.
_FORM_BYTES = 4096
_WRITE_BYTES = 4 << 20


@dataclass(frozen=True)
class Upload:
    file: IO[bytes]
    name: str | None


def file_picker(description: str) -> dict[str, Any]:
    """The OpenAPI `content` for which Swagger UI shows a button to choose a file."""
    field = {"type": "string", "format": "binary", "description": description}
    form = {"type": "object", "properties": {"file": field}, "required": ["file"]}
    return {"multipart/form-data": {"schema": form}}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


@asynccontextmanager
async def received_file(request: Request, limit: int) -> AsyncIterator[Upload]:
    """The file, at its start, and on disk if it is large. It is gone on leaving."""
    if media_type(request) == "multipart/form-data":
        async with _form_file(request, limit) as upload:
            yield upload
        return
    with scratch_file() as file:
        waiting: list[bytes] = []
        size = written = 0
        async for chunk in body_chunks(request, limit):
            waiting.append(chunk)
            size += len(chunk)
            if size > SPOOL_BYTES and size - written > _WRITE_BYTES:
                await run_in_threadpool(file.writelines, waiting)
                waiting, written = [], size
        file.writelines(waiting)
        file.seek(0)
        yield Upload(file, None)


class _FormParser(MultiPartParser):
    spool_max_size = SPOOL_BYTES


@asynccontextmanager
async def _form_file(request: Request, limit: int) -> AsyncIterator[Upload]:
    async def chunks() -> AsyncGenerator[bytes, None]:
        try:
            async for chunk in body_chunks(request, limit + _FORM_BYTES):
                yield chunk
        except Problem:
            raise _too_large(limit) from None

    try:
        form = await _FormParser(request.headers, chunks(), max_files=1, max_fields=20).parse()
    except (MultiPartException, FormParserError) as error:
        raise Problem(f"The form cannot be read. {error}", 400) from None
    try:
        upload = form.get("file")
        if not isinstance(upload, UploadFile):
            raise Problem("Attach the file as the form field `file`.", field="file")
        if others := [key for key in form if key != "file"]:
            detail = f"The form has {listed(others)} beside `file`. Options go in the query."
            raise Problem(detail, field=others[0])
        if (upload.size or 0) > limit:
            raise _too_large(limit)
        yield Upload(upload.file, upload.filename)
    finally:
        await form.close()


def _too_large(limit: int) -> Problem:
    return Problem(f"The file is over the limit of {limit:,} bytes.", 413)
