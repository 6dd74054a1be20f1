"""Predictions from a 120-column linear model, beside MLflow's server with the same model."""

import io
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from benchmarks.jobs.base import arrow_file, numbered
from benchmarks.jobs.linear import NetJob
from benchmarks.load import Call, latencies, median_latency, reply_to, requests_a_second
from benchmarks.mlflow_server import running_mlflow
from benchmarks.results import Cells, duration, figure, times, verdict
from benchmarks.run import Row, Run
from benchmarks.service import ARROW, Service, checked, running_service
from benchmarks.workloads import Shape
from tests.harness import wait_until
from tests.harness.processes import run_riata

_SHAPE = Shape("gaussian", 10_000, 120)
# So small that every column has a coefficient.
_LAMBDA = 1e-7
_LATENCY_TARGET, _RATE_TARGET, _HEALTH_SHARE = 10, 15, 0.4
_TURNS, _TURN_SECONDS = 5, 0.4
# With so many folds, these fits outlast a measurement.
_BUSY_SHAPE, _BUSY_FOLDS, _BUSY_FITS = Shape("binomial", 20_000, 200), 1000, 2


@dataclass(eq=False)
class _Servers:
    service: Service
    model: str
    mlflow_port: int
    columns: dict[str, np.ndarray]

    def _records(self, count: int) -> list[dict[str, float]]:
        return pl.DataFrame(self.columns).head(count).to_dicts()

    def ours(self, count: int) -> Call:
        body = orjson.dumps({"rows": self._records(count)})
        return self.service.call(f"/v1/models/{self.model}/predict", body)

    def theirs(self, count: int) -> Call:
        body = orjson.dumps({"dataframe_records": self._records(count)})
        return Call(self.mlflow_port, "/invocations", body)

    @cached_property
    def their_latency(self) -> float:
        return median_latency(self.theirs(1))

    @cached_property
    def their_rate(self) -> float:
        return requests_a_second(self.theirs(1))

    @cached_property
    def their_batch(self) -> float:
        return median_latency(self.theirs(_SHAPE.n_rows))

    @cached_property
    def expected(self) -> np.ndarray:
        return np.array(orjson.loads(reply_to(self.theirs(_SHAPE.n_rows)))["predictions"])

    def difference(self, call: Call) -> str:
        """The largest difference between the predictions for `call` and MLflow's."""
        if call.headers.get("Accept") == ARROW:
            ours = pl.read_ipc_stream(io.BytesIO(reply_to(call))).to_series(-1).to_numpy()
        else:
            ours = np.array(orjson.loads(reply_to(call))["predictions"])
        return f"{np.abs(ours - self.expected[: len(ours)]).max():.0e}"

    @contextmanager
    def keyed(self) -> Iterator[Call]:
        """The one-row call by an alias, to a service that needs a key."""
        exported = checked(self.service.client.get(f"/v1/models/{self.model}/export")).content
        with running_service("api") as other:
            model = checked(other.client.post("/v1/models/import", content=exported)).json()
            checked(other.client.put("/v1/aliases/current", json={"model": model["id"]}))
            key = run_riata("keys", "create", data_dir=other.riata.data_dir).stdout.strip()
            wait_until(lambda: other.client.get("/v1/models").status_code == 401)
            call = other.call("/v1/models/current/predict", self.ours(1).body)
            yield replace(call, headers={"Authorization": f"Bearer {key}"})


@contextmanager
def _start_servers(service: Service, peers: Path, seed: int) -> Iterator[_Servers]:
    job = NetJob.simulated(_SHAPE, seed)
    spec = service.spec_of(job) | {"lambda": _LAMBDA, "fold_column": None, "exclude": ["fold"]}
    model = service.fit(spec)[1]["id"]
    coefficients = checked(service.client.get(f"/v1/models/{model}/coef")).json()["coefficients"]
    with running_mlflow(peers, coefficients) as port:
        yield _Servers(service, model, port, numbered("x", job.rows.x))


def _compared(ours: str, theirs: str, ratio: float, target: float) -> Cells:
    met = verdict(f"{target:g}x", ratio >= target)
    return {"MLflow": theirs, "Riata": ours, "ratio": times(ratio), "target": met}


def _latency(servers: _Servers, call: Call, theirs: float, target: float) -> Cells:
    ours = median_latency(call)
    cells = _compared(duration(ours), duration(theirs), theirs / ours, target)
    return cells | {"largest difference": servers.difference(call)}


def _rate(servers: _Servers, call: Call) -> Cells:
    theirs, calls = servers.their_rate, (call, Call(call.port, "/healthz"))
    # In turns, so that a slow moment of the machine falls on both.
    turns = [[requests_a_second(each, _TURN_SECONDS) for each in calls] for _ in range(_TURNS)]
    ours, health = np.median(turns, axis=0)
    share = verdict(f"(target {_HEALTH_SHARE:.0%})", ours / health >= _HEALTH_SHARE)
    cells = _compared(figure(ours), figure(theirs), ours / theirs, _RATE_TARGET)
    return cells | {"note": f"{ours / health:.0%} of `/healthz` at {figure(health)} {share}"}


def _one_row(servers: _Servers, call: Call | None = None) -> Cells:
    return _latency(servers, call or servers.ours(1), servers.their_latency, _LATENCY_TARGET)


def _as_json(servers: _Servers) -> Cells:
    return _latency(servers, servers.ours(_SHAPE.n_rows), servers.their_batch, 2.5)


def _as_arrow(servers: _Servers) -> Cells:
    headers = {"Content-Type": ARROW, "Accept": ARROW}
    call = replace(servers.ours(0), body=arrow_file(servers.columns), headers=headers)
    return _latency(servers, call, servers.their_batch, 20) | {"note": "MLflow takes JSON"}


def _while_fitting(run: Run) -> Cells:
    servers, service = _servers(run), run.service
    call, theirs = servers.ours(1), servers.their_latency
    spec = service.spec_of(NetJob.simulated(_BUSY_SHAPE, run.seed))
    spec |= {"fold_column": None, "exclude": ["fold"], "nfolds": _BUSY_FOLDS}
    fits = [service.submit(spec) for _ in range(_BUSY_FITS)]

    def running() -> bool:
        models = (service.client.get(f"/v1/models/{fit}").json() for fit in fits)
        return all(model["status"] == "running" for model in models)

    try:
        wait_until(running, 30)
        each = latencies(call)
        if not running():
            raise RuntimeError("the fits ended before the measurement did")
    finally:
        for fit in fits:
            service.cancel(fit)
    ours = statistics.median(each)
    note = f"99th percentile {duration(np.quantile(each, 0.99))}; MLflow on an idle machine"
    return _compared(duration(ours), duration(theirs), theirs / ours, _LATENCY_TARGET) | {
        "note": note
    }


def _servers(run: Run) -> _Servers:
    return run.shared(_start_servers, run.service, run.peers, run.seed)


def _row(name: str, measure: Callable[[_Servers], Cells]) -> Row:
    return Row("serving", name, lambda run: measure(_servers(run)))


def _with_key(measure: Callable[[_Servers, Call], Cells], run: Run) -> Cells:
    return measure(_servers(run), run.shared(_Servers.keyed, _servers(run)))


ROWS = [
    _row("one row, median latency", _one_row),
    _row("one row, requests a second", lambda servers: _rate(servers, servers.ours(1))),
    _row("10,000 rows as JSON records", _as_json),
    _row("10,000 rows as Arrow", _as_arrow),
    Row("serving", "one row with a key and an alias, latency", partial(_with_key, _one_row)),
    Row("serving", "one row with a key and an alias, a second", partial(_with_key, _rate)),
    Row("serving", "one row while two fits run, latency", _while_fitting),
]
