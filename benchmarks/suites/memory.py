"""The peak memory of fits, one after another in one service at its default settings."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.jobs.base import Job
from benchmarks.jobs.boosting import BoostJob
from benchmarks.jobs.linear import NetJob, PretrainedJob
from benchmarks.jobs.rules import RuleJob, SparseRuleJob
from benchmarks.results import Cells, duration, figure, verdict
from benchmarks.run import Row, Run
from benchmarks.service import Service, running_service
from benchmarks.suites.targets import LARGE_SINE
from benchmarks.workloads import SHAPES, Shape

_MB = 1e6
_SECONDS_BETWEEN_SAMPLES = 0.002
_FIT_LIMIT = 90

_JOBS: dict[str, Callable[[int], Job]] = {
    **{
        name: partial((PretrainedJob if shape.n_groups > 1 else NetJob).simulated, shape)
        for name, shape in SHAPES.items()
    },
    "1,000,000 x 10, binomial": partial(NetJob.simulated, Shape("binomial", 1_000_000, 10)),
    "200 x 4,000, ridge": partial(NetJob.simulated, Shape("gaussian", 200, 4_000), en_alpha=0),
    "`SGL+fused`": partial(RuleJob.simulated, "SGL+fused"),
    "rules, one study of 100,000 x 100": partial(
        RuleJob.simulated, "lasso", n_rules=1, n_rows=100_000, n_features=100
    ),
    "rules, sparse 30,000 x 10,000": partial(SparseRuleJob.of_size, 30_000, 10_000, 0.001),
    "gbev, 20,000 x 5": LARGE_SINE,
    "gbev binary at the defaults": partial(BoostJob.binary, {}),
    "gbev, sparse 30,000 x 10,000": partial(BoostJob.sparse_sine, 30_000, 10_000, 0.001),
}
_LARGE_SPARSE = replace(SHAPES["en_sparse"], n_rows=100_000, n_columns=100_000, density=0.0005)


@contextmanager
def _newly_installed() -> Iterator[Service]:
    """It has to compile its kernels, which must not leave its processes larger."""
    with tempfile.TemporaryDirectory() as cache, running_service(kernel_cache=cache) as service:
        yield service


def _peak_memory(make: Callable[[int], Job], limit: float | None, run: Run) -> Cells:
    """The largest resident size of the process that runs the fit."""
    job, service = make(run.seed), run.shared(_newly_installed)
    design = sum(x.size * (8 if isinstance(x, np.ndarray) else 12) for x in job.design())
    spec, limit = service.spec_of(job), limit or 3 * design + 400 * _MB
    pool, done = service.riata.pool(), threading.Event()
    sizes = {process: [process.memory_info().rss] for process in pool}

    def sample() -> None:
        while not done.wait(_SECONDS_BETWEEN_SAMPLES):
            for process, own in sizes.items():
                own.append(process.memory_info().rss)

    (sampler := threading.Thread(target=sample)).start()
    try:
        seconds, model = service.fit(spec, _FIT_LIMIT)
    finally:
        done.set()
        sampler.join()
    starts = service.riata.logs("fit started")
    pids = {line["pid"] for line in starts if line["model_id"] == model["id"]}
    own = max((own for process, own in sizes.items() if process.pid in pids), key=max)
    return {
        "design, MB": figure(design / _MB),
        "before, MB": figure(own[0] / _MB),
        "peak, MB": figure(max(own) / _MB),
        "limit, MB": verdict(figure(limit / _MB), max(own) < limit),
        "fit": duration(seconds),
    }


def _row(name: str, make: Callable[[int], Job], limit: float | None = None) -> Row:
    return Row("memory", f"memory of {name}", partial(_peak_memory, make, limit))


ROWS = [
    *(_row(name, make) for name, make in _JOBS.items()),
    _row("sparse 100,000 x 100,000", partial(NetJob.simulated, _LARGE_SPARSE), 2000 * _MB),
]
