"""A running Riata to time requests against."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from app.kinds.registry import KINDS
from benchmarks.jobs.base import Job
from benchmarks.load import Call
from tests.harness import wait_until
from tests.harness.processes import Riata
from tests.harness.servers import PostgreSQL, Redis

ARROW = "application/vnd.apache.arrow.stream"

_SECONDS_TO_COMPILE = 300


def checked(reply: httpx.Response) -> httpx.Response:
    if not reply.is_success:
        raise RuntimeError(f"{reply.status_code} from {reply.url.path}: {reply.text[:300]}")
    return reply


def wait_until_warm(riata: Riata) -> None:
    """Return once every process that runs fits has loaded the kernels of every kind."""

    def warm() -> bool:
        loaded = [line.get("pid") for line in riata.logs("kernels ready")]
        pool = riata.pool()
        return bool(pool) and all(loaded.count(each.pid) >= len(KINDS) for each in pool)

    wait_until(warm, _SECONDS_TO_COMPILE)


class Service:
    def __init__(self, riata: Riata) -> None:
        self.riata = riata
        self.client = riata.client()

    def call(self, path: str, body: bytes | None = None, headers: Mapping[str, str] = {}) -> Call:
        return Call(self.client.base_url.port or 80, path, body, headers)

    def upload(self, file: bytes) -> str:
        return checked(self.client.post("/v1/datasets", content=file)).json()["id"]

    @contextmanager
    def uploaded(self, file: bytes) -> Iterator[str]:
        dataset = self.upload(file)
        try:
            yield dataset
        finally:
            self.client.delete(f"/v1/datasets/{dataset}")

    def spec_of(self, job: Job) -> dict[str, Any]:
        """The job's whole spec, once its table is uploaded."""
        return job.spec() | {"dataset": self.upload(job.table())}

    def submit(self, spec: Mapping[str, Any]) -> str:
        return checked(self.client.post("/v1/models", json=spec)).json()["id"]

    def fit(self, spec: Mapping[str, Any], limit: int = 60) -> tuple[float, dict[str, Any]]:
        """The seconds from submitting to `succeeded`, and the model."""
        started = time.perf_counter()
        reply = self.client.post("/v1/models", json=spec, params={"wait": min(limit, 60)})
        seconds = time.perf_counter() - started
        model = checked(reply).json()
        while not model["done"] and seconds < limit:
            wait = {"wait": min(limit - seconds, 60)}
            model = checked(self.client.get(f"/v1/models/{model['id']}", params=wait)).json()
            seconds = time.perf_counter() - started
        if not model["done"]:
            self.cancel(model["id"])
            raise TimeoutError(f"the fit was stopped after {limit} s")
        if model["status"] != "succeeded":
            raise RuntimeError(f"the fit failed: {model['error']}")
        return seconds, model

    def cancel(self, model_id: str) -> None:
        self.client.post(f"/v1/models/{model_id}/cancel")
        checked(self.client.get(f"/v1/models/{model_id}", params={"wait": 10}))


@contextmanager
def running_service(command: str = "serve", **settings: Any) -> Iterator[Service]:
    """A warm service at its default settings, on loopback, with an empty data folder."""
    with (
        tempfile.TemporaryDirectory(prefix="riata-benchmark-") as folder,
        Riata(command, Path(folder), warm_up=True, **settings) as riata,
    ):
        service = Service(riata)
        if command == "serve":
            wait_until_warm(riata)
        with service.client:
            yield service


@contextmanager
def service_on_servers() -> Iterator[Service]:
    """As `running_service`, on throwaway PostgreSQL and Redis servers."""
    with (
        PostgreSQL() as postgresql,
        Redis() as redis,
        running_service(database_url=postgresql.new_database(), broker_url=redis.url) as service,
    ):
        yield service
