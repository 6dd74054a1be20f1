"""Work that no peer does, over HTTP: whole specs, answers from stored models, lists and queues."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
import orjson
import polars as pl

from app.kinds.registry import KINDS
from app.settings import Settings
from app.store.store import Store
from benchmarks.contenders import BRIEF_SECONDS, Effort, repeated
from benchmarks.jobs.base import Job, arrow_file
from benchmarks.jobs.boosting import SINE_SETTINGS, BoostJob
from benchmarks.jobs.linear import NetJob, PretrainedJob
from benchmarks.jobs.rules import RuleJob
from benchmarks.load import Call, median_latency, reply_to
from benchmarks.results import Cells, duration, figure
from benchmarks.run import Row, Run
from benchmarks.service import ARROW, Service, checked, running_service, wait_until_warm
from benchmarks.workloads import SHAPES, Shape
from tests.harness import finished
from tests.harness.processes import Riata

_SECONDS_A_REQUEST = 0.2
_MANY_ROWS = 100_000
_MANY_MODELS = 10_000
_QUEUED_FITS = 100
_SMALL = Shape("gaussian", 100, 5)

_PRETRAINED = {"kind": "pretrained_lasso"}
_RULES = {"kind": "mpersonalized", "larger_is_better": False, "penalty": "SGL+fused"}
_REAL_SPECS: dict[tuple[str, str], dict[str, Any]] = {
    ("schools", "pretrained lasso"): _PRETRAINED | {"response": "mAch", "groups": "school"},
    ("contraception", "pretrained lasso"): _PRETRAINED
    | {"family": "binomial", "response": "use", "groups": "district", "exclude": ["woman"]},
    ("lung", "pretrained lasso"): _PRETRAINED
    | {"family": "cox", "response": {"time": "time", "event": "status"}}
    | {"groups": "inst", "missing": "impute"},
    ("indo_rct", "pretrained lasso"): _PRETRAINED
    | {"family": "binomial", "response": "outcome", "event_level": "1_yes"}
    | {"groups": "site", "exclude": ["id", "bleed"], "missing": "impute"},
    ("indo_rct", "treatment rules"): _RULES
    | {"response": "outcome", "event_level": "1_yes", "study": "site"}
    | {"treatment": "rx", "treated": "1_indomethacin"}
    | {"features": ["age", "risk", "gender", "sod", "pep", "recpanc"]},
    ("licorice", "treatment rules"): _RULES
    | {"response": ["pacu30min_throatPain", "pacu90min_throatPain", "postOp4hour_throatPain"]}
    | {"treatment": "treat", "missing": "drop"}
    | {"features": ["preOp_gender", "preOp_asa", "preOp_calcBMI", "preOp_age", "preOp_smoking"]},
    ("davis", "gbev"): {"kind": "gbev", "response": "height", "features": ["repwt", "sex"]}
    | {"error_model": {"validation": {"repwt": "weight"}}, "missing": "drop"},
}
_STORED: dict[str, Callable[[int], Job]] = {
    "elastic net, 120 columns": partial(NetJob.simulated, Shape("gaussian", 1_000, 120)),
    "elastic net, 20,000 columns": partial(NetJob.simulated, Shape("gaussian", 100, 20_000)),
    "pretrained lasso, 120 columns": partial(PretrainedJob.simulated, SHAPES["pt_seed"]),
    "treatment rules, 50 columns": partial(RuleJob.simulated, "SGL"),
    "gbev, 1,000 trees": partial(BoostJob.sine, SINE_SETTINGS),
}


def _fit_time(run: Run, spec: Mapping[str, Any]) -> Cells:
    each = repeated(lambda: run.service.fit(spec)[0], Effort(run.runs, BRIEF_SECONDS))
    return {"submit to `succeeded`": f"{duration(np.median(each))} (n={len(each)})"}


def _real_fit(name: str, spec: dict[str, Any], run: Run) -> Cells:
    return _fit_time(run, spec | {"dataset": run.service.upload(run.real_table(name).read_bytes())})


def _outer_folds(run: Run) -> Cells:
    spec = run.service.spec_of(PretrainedJob.simulated(SHAPES["pt_seed"], run.seed))
    return _fit_time(run, spec | {"outer_folds": 5, "fold_column": None, "exclude": ["fold"]})


def _answers(make: Callable[[int], Job], run: Run) -> Cells:
    job, service = make(run.seed), run.service
    model = service.fit(service.spec_of(job))[1]
    table = pl.read_ipc_stream(job.table())

    def call(route: str, body: bytes | None = None, **headers: str) -> Call:
        return service.call(f"/v1/models/{model['id']}/{route}", body, headers)

    def warm(request: Call) -> str:
        return duration(median_latency(request, _SECONDS_A_REQUEST))

    def once(request: Call) -> float:
        started = time.perf_counter()
        reply_to(request)
        return time.perf_counter() - started

    cells = {
        "predict 1 row": warm(call("predict", orjson.dumps({"rows": [table.row(0, named=True)]})))
    }
    if 8 * table.width * _MANY_ROWS < Settings().max_upload_bytes:
        rows = arrow_file(table.sample(_MANY_ROWS, with_replacement=True, seed=run.seed).to_dict())
        cells["100,000 rows"] = duration(
            once(call("predict", rows, **{"Content-Type": ARROW, "Accept": ARROW}))
        )
    if "coef" in KINDS[model["kind"]].answers:
        cells["`coef`"] = warm(call("coef"))
    plots = {name: once(call(f"plots/{name}?format=png")) for name in model["plots"]}
    cells["median plot"] = duration(np.median(list(plots.values())))
    cells["slowest plot"] = duration(max(plots.values()))
    return cells | {route: duration(once(call(route))) for route in ("report", "export")}


@contextmanager
def _service_with_many_models(fitting: Service, seed: int) -> Iterator[Service]:
    """The copies go straight into the store, which is faster than importing each."""
    model_id = fitting.fit(fitting.spec_of(NetJob.simulated(_SMALL, seed)))[1]["id"]
    with (
        running_service("api") as service,
        closing(Store(Settings(data_dir=fitting.riata.data_dir))) as source,
        closing(Store(Settings(data_dir=service.riata.data_dir))) as store,
    ):
        model = source.view().model(model_id)
        for _ in range(_MANY_MODELS):
            store.models.add_imported(model.spec, model.fit, [])
        yield service


def _list_page(query: str, run: Run) -> Cells:
    service = run.shared(_service_with_many_models, run.service, run.seed)
    return {
        "time": duration(median_latency(service.call(f"/v1/models{query}"), _SECONDS_A_REQUEST))
    }


def _list_all(run: Run) -> Cells:
    client = run.shared(_service_with_many_models, run.service, run.seed).client
    started, count, query = time.perf_counter(), 0, {"limit": 1000}
    while query.get("cursor", "first"):
        page = orjson.loads(checked(client.get("/v1/models", params=query)).content)
        count, query["cursor"] = count + len(page["items"]), page["next"]
    if count != _MANY_MODELS:
        raise RuntimeError(f"the pages held {count} models")
    return {"time": duration(time.perf_counter() - started)}


def _queue(n_workers: int, run: Run) -> Cells:
    service = run.service
    spec = service.spec_of(NetJob.simulated(_SMALL, run.seed))
    with ExitStack() as stack:
        for _ in range(n_workers - 1):
            worker = Riata("worker", service.riata.data_dir, warm_up=True)
            wait_until_warm(stack.enter_context(worker))
        started = time.perf_counter()
        fits = [service.submit(spec) for _ in range(_QUEUED_FITS)]
        finished(service.client, fits[-1], 60)
        seconds = time.perf_counter() - started
        if any(finished(service.client, fit, 60)["status"] != "succeeded" for fit in fits):
            raise RuntimeError("a fit did not succeed")
    return {"time": duration(seconds), "fits a second": figure(_QUEUED_FITS / seconds)}


_OPERATION = "lists and queues"

ROWS = [
    *(
        Row("whole specs", f"{name}.csv, {kind}", partial(_real_fit, name, spec))
        for (name, kind), spec in _REAL_SPECS.items()
    ),
    Row("whole specs", "pt_seed, `outer_folds` 5", _outer_folds),
    *(Row("answers", name, partial(_answers, make)) for name, make in _STORED.items()),
    Row(_OPERATION, "10,000 models: the first page", partial(_list_page, "")),
    Row(
        _OPERATION, "10,000 models: a filter that none meets", partial(_list_page, "?status=failed")
    ),
    Row(_OPERATION, "10,000 models: every page", _list_all),
    Row(_OPERATION, "100 small fits, one worker", partial(_queue, 1)),
    Row(_OPERATION, "100 small fits, two workers", partial(_queue, 2)),
]
