"""What a route works with."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Path, Request
from starlette.requests import HTTPConnection

from app.broker import Broker
from app.settings import Settings
from app.store.loader import View
from app.store.store import Store

MODEL_REFERENCE = "A model's id, or an alias."
ModelReference = Annotated[str, Path(alias="id", description=MODEL_REFERENCE)]


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    broker: Broker


def context(request: HTTPConnection) -> Context:
    return request.app.state.context


def view(request: Request) -> View:
    """Keys, tables and fitted models as they were when this request first asked."""
    if "view" not in request.scope:
        request.scope["view"] = context(request).store.view()
    return request.scope["view"]
