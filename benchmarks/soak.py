"""Runs many mixed fits while killing processes, with predictions beside them.

    python -m benchmarks.soak [--fits 500] [--embedded]

Two APIs and two workers share PostgreSQL and Redis, or SQLite and the file broker. Every few
seconds one API, one worker or a process of that worker's pool gets SIGKILL. The other API serves
the predictions. It and the other worker are spared, since only a long life can show memory growing.
"""

import random
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click
import httpx
import psutil

from app.kinds.registry import KINDS
from tests.harness import finished, fit
from tests.harness.processes import Riata, signal_each
from tests.harness.servers import PostgreSQL, Redis

_SECONDS_BETWEEN_KILLS = (2, 5)
# Or a busy machine would spend all its time restarting processes.
_FEWEST_FITS_BETWEEN_KILLS = 10
_FITS_IN_FLIGHT = 6
# Small enough to fill early, so that later growth is a leak.
_CACHE_BYTES = 8 * 2**20
_MOST_GROWTH = 0.1


class Soak:
    def __init__(self, start: Callable[..., Riata]) -> None:
        self._start = start
        self.spared = {role: start(role) for role in ("api", "worker")}
        self.victims = {role: start(role) for role in ("api", "worker")}
        self.client = self.spared["api"].client()
        self._victim_url = self.victims["api"].url
        self.specs = [dict(each.spec) for kind in KINDS.values() for each in kind.examples.values()]
        self.undisturbed = [fit(self.client, spec) for spec in self.specs]
        self.expected = [self._predictions(model) for model in self.undisturbed]
        self.models: list[tuple[int, dict[str, Any]]] = []
        self.counts: Counter[str] = Counter()
        self.memory: list[dict[str, float]] = []
        self.over = threading.Event()

    def _predictions(self, model: dict[str, Any]) -> bytes:
        rows = {"dataset": model["dataset"]}
        reply = self.client.post(f"/v1/models/{model['id']}/predict", json=rows)
        return reply.raise_for_status().content

    def run_fit(self, number: int) -> None:
        example = number % len(self.specs)
        request = {"json": self.specs[example], "headers": {"Idempotency-Key": f"soak-{number}"}}
        try:
            reply = self.client.post(f"{self._victim_url}/v1/models", **request)
        except httpx.TransportError:
            self.counts["submissions retried"] += 1
            reply = self.client.post("/v1/models", **request)
        model = finished(self.client, reply.raise_for_status().json()["id"])
        self.counts[f"fits {model['status']}"] += 1
        self.counts["fits started more than once"] += model["attempt"] > 1
        if model["status"] == "succeeded":
            self.counts["wrong results"] += self._predictions(model) != self.expected[example]
            self.models.append((example, model))
        else:
            self.counts["wrong results"] += "stopped 3 times" not in model["error"]["detail"]
        self.memory.append(
            {
                "API": _megabytes([self.spared["api"].process]),
                "worker": _megabytes(self.spared["worker"].family()),
            }
        )

    def kill_at_random(self) -> None:
        ended_at_last_kill = 0
        while not self.over.wait(random.uniform(*_SECONDS_BETWEEN_KILLS)):
            if len(self.memory) < ended_at_last_kill + _FEWEST_FITS_BETWEEN_KILLS:
                continue
            ended_at_last_kill = len(self.memory)
            role = random.choice(["api", "worker", "pool process", "pool process"])
            if role in self.victims:
                self.victims[role].process.kill()
                self.victims[role].process.wait()
                self.victims[role] = self._start(role, port=httpx.URL(self._victim_url).port)
            elif pool := self.victims["worker"].pool():
                signal_each([random.choice(pool)], psutil.Process.kill)
            else:
                continue
            self.counts[f"kills: {role}"] += 1

    def predict_meanwhile(self) -> None:
        while not self.over.wait(0.5):
            example, model = random.choice([*enumerate(self.undisturbed), *self.models])
            self.counts["predictions"] += 1
            self.counts["wrong results"] += self._predictions(model) != self.expected[example]

    def stored_models(self) -> int:
        count, query = 0, {}
        while True:
            page = self.client.get("/v1/models", params=query).json()
            count += len(page["items"])
            if not page["next"]:
                return count
            query = {"cursor": page["next"]}


def _megabytes(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def _report_memory(samples: list[dict[str, float]]) -> bool:
    """Print each fifth of the run; say whether the last is level with the third."""
    flat, size = True, len(samples) // 5
    for role in samples[0]:
        values = [sample[role] for sample in samples]
        fifths = [statistics.median(values[i * size : (i + 1) * size]) for i in range(5)]
        click.echo(f"{role} memory by fifths of the run, MB: {[round(each) for each in fifths]}")
        flat &= fifths[4] <= (1 + _MOST_GROWTH) * fifths[2]
    return flat


@click.command(help=__doc__)
@click.option("--fits", default=500, type=click.IntRange(5), show_default=True)
@click.option("--embedded", is_flag=True, help="Use SQLite and the file broker.")
def main(fits: int, embedded: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings: dict[str, Any] = {"warm_up": True, "cache_bytes": _CACHE_BYTES}
        if not embedded:
            settings["database_url"] = stack.enter_context(PostgreSQL()).new_database()
            settings["broker_url"] = stack.enter_context(Redis()).url
        soak = Soak(
            lambda role, **more: stack.enter_context(Riata(role, folder, **settings, **more))
        )
        started = time.monotonic()
        with ThreadPoolExecutor(2) as beside, ThreadPoolExecutor(_FITS_IN_FLIGHT) as fitting:
            jobs = [beside.submit(soak.kill_at_random), beside.submit(soak.predict_meanwhile)]
            try:
                list(fitting.map(soak.run_fit, range(fits)))
            finally:
                soak.over.set()
            for job in jobs:
                job.result()
        stored = soak.stored_models() - len(soak.specs)

    click.echo(f"{fits} fits of {len(soak.specs)} examples in {time.monotonic() - started:.0f} s")
    for name, count in sorted(soak.counts.items()):
        click.echo(f"{name}: {count}")
    click.echo(f"models stored: {stored}")
    if not _report_memory(soak.memory) or stored != fits or soak.counts["wrong results"]:
        raise click.ClickException("A fit was lost, repeated or changed, or memory grew.")


if __name__ == "__main__":
    main()
