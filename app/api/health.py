"""Liveness, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from app.api.context import context
from app.api.metrics import metrics_text
from app.api.query import NoQuery
from app.api.replies import json_reply
from app.problems import Problem
from app.schema import Schema

router = APIRouter(tags=["Operation"])


class Liveness(Schema):
    status: Literal["ok"]
    """The API process is running."""


class Readiness(Schema):
    database: Literal["ok"]
    """The database answers."""
    broker: Literal["ok"]
    """The broker answers."""
    workers: int
    """How many workers are alive."""


@router.get("/", include_in_schema=False)
async def front_door() -> Response:
    return RedirectResponse("docs")


@router.get("/healthz", response_model=Liveness)
async def check_liveness() -> Response:
    """Whether the API process runs. It needs no key and no database."""
    return json_reply({"status": "ok"})


@router.get("/readyz")
def check_readiness(request: Request, _: NoQuery) -> Readiness:
    """Whether a fit would run now: 503 unless the database, the broker and a worker all answer."""
    workers = context(request).store.workers.count_alive()
    if not context(request).broker.is_up():
        raise Problem("The broker is not answering. Fits are accepted and predictions served.", 503)
    if not workers:
        raise Problem("No worker is running, so fits wait. Start one with `riata worker`.", 503)
    return Readiness(database="ok", broker="ok", workers=workers)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, _: NoQuery) -> Response:
    """Queue depth, fit times and request latency, for Prometheus."""
    return Response(metrics_text(context(request).store), media_type=CONTENT_TYPE_PLAIN_0_0_4)
