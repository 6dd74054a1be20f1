"""Following a fit. The database is the one thing that the API and every worker share."""

import asyncio
import re
import time
from collections.abc import AsyncIterator

from fastapi import Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.api.context import context
from app.schema import Schema
from app.store.models import ModelState

MOST_WAIT_SECONDS = 60

_PREFER_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?(\d{1,9})', re.ASCII | re.IGNORECASE)
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25
# Waiting adds at most this share to a fit's time, and a long fit is asked about seldom.
_PAUSE_SHARE = 0.03


class WaitOptions(Schema):
    wait: float | None = Field(None, ge=0, le=MOST_WAIT_SECONDS, examples=[MOST_WAIT_SECONDS])
    """Answer as soon as the fit is done, or after this many seconds. Or send `Prefer: wait=60`."""


def seconds_to_wait(request: Request, options: WaitOptions) -> float:
    if options.wait is not None:
        return options.wait
    preferred = _PREFER_WAIT.search(request.headers.get("prefer", ""))
    return min(int(preferred[1]), MOST_WAIT_SECONDS) if preferred else 0


async def follow(request: Request, model_id: str, seconds: float) -> AsyncIterator[ModelState]:
    """The fit's state, again and again, until it is done or the time is up."""
    started = time.monotonic()
    while True:
        state = await run_in_threadpool(context(request).store.models.state, model_id)
        yield state
        waited = time.monotonic() - started
        if state.done or waited >= seconds:
            return
        pause = min(max(_PAUSE_SHARE * waited, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        await asyncio.sleep(min(pause, seconds - waited))
