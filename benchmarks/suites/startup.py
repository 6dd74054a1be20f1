"""How soon a new service answers, has its kernels, and finishes a fit."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from app.kinds.registry import KINDS
from benchmarks.results import Cells, duration, verdict
from benchmarks.run import Row, Run
from benchmarks.service import Service, wait_until_warm
from tests.harness.processes import Riata


@contextmanager
def _start_times() -> Iterator[dict[str, float]]:
    """Seconds from launching `riata serve`, first with empty folders and then again."""
    seconds = {}
    with tempfile.TemporaryDirectory(prefix="riata-benchmark-") as folder:
        start = partial(
            Riata,
            "serve",
            Path(folder) / "data",
            warm_up=True,
            kernel_cache=Path(folder) / "kernels",
        )
        launched = time.perf_counter()
        with start() as riata, riata.client():
            seconds["first answer"] = time.perf_counter() - launched
            wait_until_warm(riata)
            seconds["kernels"] = time.perf_counter() - launched
        for name, kind in KINDS.items():
            launched = time.perf_counter()
            with start() as riata, (service := Service(riata)).client:
                seconds["answer"] = time.perf_counter() - launched
                service.fit(next(iter(kind.examples.values())).spec)
                seconds[name] = time.perf_counter() - launched
    yield seconds


def _row(name: str, moment: str, limit: float) -> Row:
    def measure(run: Run) -> Cells:
        seconds = run.shared(_start_times)[moment]
        return {"from launch": duration(seconds), "limit": verdict(f"{limit} s", seconds <= limit)}

    return Row("start-up", name, measure)


ROWS = [
    _row("first start: the API answers", "first answer", 3),
    _row("first start: every kernel is compiled", "kernels", 90),
    _row("restart: the API answers", "answer", 3),
    *(_row(f"restart: the first `{name}` example is fitted", name, 5) for name in KINDS),
]
