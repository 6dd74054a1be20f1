"""Movable names for models."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import AwareDatetime, Field
from starlette.concurrency import run_in_threadpool

from app.api.bodies import read_body
from app.api.context import context
from app.api.query import NoQuery
from app.api.replies import Page, PageOptions, json_reply
from app.api.validation import parse_json
from app.schema import Schema

router = APIRouter(prefix="/v1/aliases", tags=["Aliases"])

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
_MOST_BODY_BYTES = 10_000

AliasName = Annotated[
    str,
    Path(pattern=_NAME, description="Letters, digits, `_`, `.` and `-`.", examples=["production"]),
]


class AliasTarget(Schema):
    model: str = Field(pattern=_NAME)
    """The id of a model that succeeded."""


class Alias(AliasTarget):
    """A name that is valid wherever a model's id is."""

    name: str
    """The alias."""
    updated_at: AwareDatetime
    """When it last moved."""


_TARGET_BODY = {
    "required": True,
    "content": {"application/json": {"schema": AliasTarget.model_json_schema()}},
}


@router.put("/{name}", response_model=Alias, openapi_extra={"requestBody": _TARGET_BODY})
async def set_alias(request: Request, name: AliasName, _: NoQuery) -> Response:
    """Point a name at a model. Every API process uses the new model from its next request."""
    target = parse_json(await read_body(request, _MOST_BODY_BYTES), AliasTarget)
    alias = await run_in_threadpool(context(request).store.aliases.put, name, target.model)
    return json_reply(alias)


@router.get("", response_model=Page[Alias])
def list_aliases(request: Request, page: Annotated[PageOptions, Query()]) -> Response:
    """The aliases, the one moved last first."""
    return json_reply(context(request).store.aliases.list(page.limit, page.cursor))


@router.get("/{name}", response_model=Alias)
def get_alias(request: Request, name: AliasName, _: NoQuery) -> Response:
    """The model that a name points at."""
    return json_reply(context(request).store.aliases.get(name))


@router.delete("/{name}", status_code=204)
def delete_alias(request: Request, name: AliasName, _: NoQuery) -> None:
    """Remove the name. The model stays."""
    context(request).store.aliases.delete(name)
