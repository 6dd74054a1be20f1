"""JSON replies, and the shapes that every resource shares."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import numpy as np
import orjson
from fastapi import Response
from pydantic import BaseModel, Field

from app.schema import GenericSchema, Schema

Item = TypeVar("Item")

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


class Page(GenericSchema, Generic[Item]):
    """Part of a list, newest first."""

    items: list[Item] = Field(description="The entries.")
    next: str | None = Field(
        description="Pass this as `cursor` to get the following entries; null after the last."
    )


class PageOptions(Schema):
    limit: int = Field(50, ge=1, le=1000)
    """The most entries to give."""
    cursor: str | None = Field(None, max_length=200)
    """The `next` of the page before."""


def to_json(value: Any) -> bytes:
    """Write JSON values, schemas and numpy arrays. NaN and infinity become null."""
    return orjson.dumps(value, default=_plain, option=_OPTIONS)


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, media_type="application/json")


def binary_content(*media_types: str) -> dict[str, Any]:
    """The OpenAPI `content` of a body that is a file."""
    return {name: {"schema": {"type": "string", "format": "binary"}} for name in media_types}


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, np.ndarray | np.generic):  # orjson takes contiguous numbers only
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")
