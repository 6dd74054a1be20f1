"""Submitting, following and removing models."""

import hashlib
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any, Literal

import orjson
import structlog
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from app.api.bodies import read_body
from app.api.context import ModelReference, context, view
from app.api.model_document import Model, model_document, state_document
from app.api.query import NoQuery
from app.api.replies import Page, PageOptions, json_reply, to_json
from app.api.specs import parse_spec, spec_body
from app.api.waiting import WaitOptions, follow, seconds_to_wait
from app.kinds.registry import KINDS
from app.problems import Problem
from app.store.database import DatabaseUnavailable
from app.store.models import Idempotency, ModelRow, Status

log = structlog.get_logger()
router = APIRouter(prefix="/v1/models", tags=["Models"])

_KEEP_ALIVE_SECONDS = 15
_KindName: Any = Literal[tuple(KINDS)] | None

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Makes a retry safe: the same key and spec give the same model again.",
    ),
]


class ModelFilters(PageOptions):
    kind: _KindName = None
    """Only models of this kind."""
    status: Status | None = None
    """Only models with this status."""
    dataset: str | None = None
    """Only models fitted on this dataset."""


@router.post("", status_code=202, response_model=Model, openapi_extra={"requestBody": spec_body()})
async def fit_model(
    request: Request, options: Annotated[WaitOptions, Query()], key: IdempotencyKey = None
) -> Response:
    """Check a spec and queue its fit. Each example runs as it is; copy the `id` from the reply."""
    body = await read_body(request, context(request).settings.max_json_bytes)
    model = await run_in_threadpool(_submit, request, body, key)
    # The fit is accepted, so the caller gets its id even if the database goes away meanwhile.
    with suppress(DatabaseUnavailable):
        model = await _waited_for(request, model, options)
    return json_reply(model_document(model), 202, {"Location": f"/v1/models/{model.id}"})


@router.get("", response_model=Page[Model])
def list_models(request: Request, filters: Annotated[ModelFilters, Query()]) -> Response:
    """The models, newest first."""
    page = context(request).store.models.list(**filters.model_dump())
    return json_reply({"items": [model_document(row) for row in page.items], "next": page.next})


@router.get("/{id}", response_model=Model)
async def get_model(
    request: Request, reference: ModelReference, options: Annotated[WaitOptions, Query()]
) -> Response:
    """A model's status, summary, warnings and spec."""
    model = await run_in_threadpool(context(request).store.models.get, reference)
    return json_reply(model_document(await _waited_for(request, model, options)))


@router.delete("/{id}", status_code=204)
def delete_model(request: Request, reference: ModelReference, _: NoQuery) -> None:
    """Delete a model, stopping its fit. 409 while an alias or an unfinished fit needs it."""
    context(request).store.models.delete(reference)


@router.post("/{id}/cancel", response_model=Model)
def cancel_fit(request: Request, reference: ModelReference, _: NoQuery) -> Response:
    """Stop a queued or running fit. 409 if it has already succeeded or failed."""
    return json_reply(model_document(context(request).store.models.cancel(reference)))


@router.get(
    "/{id}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
def stream_progress(request: Request, reference: ModelReference, _: NoQuery) -> Response:
    """Server-sent events: `progress` at each change, then one `done`.

    Each holds the model's `id`, `status`, `done` and `progress` as JSON. If the model is deleted or
    the database fails meanwhile, the last event is an `error` with a `detail`.
    """
    model_id = context(request).store.models.state(reference).id
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(request, model_id), 200, headers, "text/event-stream")


def _submit(request: Request, body: bytes, key: str | None) -> ModelRow:
    models = context(request).store.models
    spec = parse_spec(body)
    idempotency = None
    if key is not None:
        sent = spec.model_dump(mode="json", exclude_unset=True)
        digest = hashlib.sha256(orjson.dumps(sent, option=orjson.OPT_SORT_KEYS)).hexdigest()
        idempotency = Idempotency(key, digest)
        if earlier := models.replay(idempotency):
            return earlier
    try:
        table = view(request).table(spec.dataset)
    except Problem as problem:
        # The route exists: it is the spec that is wrong.
        raise (
            Problem(problem.detail, field="dataset") if problem.status == 404 else problem
        ) from None
    model = models.submit(KINDS[spec.kind].plan(spec, table, view(request).model), idempotency)
    context(request).broker.notify()
    log.info("fit queued", model_id=model.id, kind=model.kind)
    return model


async def _waited_for(request: Request, model: ModelRow, options: WaitOptions) -> ModelRow:
    if model.done or not (seconds := seconds_to_wait(request, options)):
        return model
    async for _ in follow(request, model.id, seconds):
        pass
    return await run_in_threadpool(context(request).store.models.get, model.id)


async def _events(request: Request, model_id: str) -> AsyncIterator[bytes]:
    sent, sent_at = None, time.monotonic()
    try:
        async for state in follow(request, model_id, math.inf):
            if state != sent:
                yield _event("done" if state.done else "progress", state_document(state))
            elif time.monotonic() - sent_at > _KEEP_ALIVE_SECONDS:
                yield b": waiting\n\n"  # Proxies close a silent stream.
            else:
                continue
            sent, sent_at = state, time.monotonic()
    except Problem as problem:
        yield _event("error", {"detail": problem.detail})


def _event(name: str, data: Any) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), to_json(data))
