"""Times CSV uploads beside polars' own read and the database write: python -m benchmarks.uploads

Each shape is also run at a quarter and a half of its size, to show how time and memory grow.
"""

import statistics
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx
import numpy as np
import polars as pl
import psutil

from app.settings import Settings
from app.store.store import Store
from app.tables.table import Table
from tests.harness.processes import Riata

SHAPES = {
    "wide": lambda share: (1000, int(20_000 * share)),
    "tall": lambda share: (int(1_000_000 * share), 50),
}
MB = 1e6


@click.command()
@click.option(
    "--shape", "shapes", type=click.Choice(list(SHAPES)), multiple=True, default=[*SHAPES]
)
@click.option("--share", "shares", type=float, multiple=True, default=[0.25, 0.5, 1])
@click.option("--cells", type=click.Choice(["decimals", "counts"]), default="decimals")
@click.option("--runs", default=3)
def main(shapes: list[str], shares: list[float], cells: str, runs: int) -> None:
    print("| table | file, MB | polars, s | write, s | upload, s | ratio | peak, MB | stall, ms |")
    print("| --- " * 8 + "|")
    for shape in shapes:
        for share in shares:
            with TemporaryDirectory() as folder:
                print(measure(Path(folder), *SHAPES[shape](share), cells, runs), flush=True)
    print("\nratio: upload / (polars + write). peak: the API's memory above its idle size.")
    print("stall: the slowest /healthz during an upload.")


def measure(folder: Path, n_rows: int, width: int, cells: str, runs: int) -> str:
    rng = np.random.default_rng(0)
    size = (width, n_rows)
    values = (rng.normal(size=size).round(5) if cells == "decimals" else rng.poisson(2, size)).T
    names = [f"x{j}" for j in range(width)]
    path = folder / "table.csv"
    pl.DataFrame(values, names).write_csv(path)
    read = median_seconds(lambda: pl.read_csv(path), runs)
    table = Table(names, values.astype(float, copy=False))
    assert not table.summary.doubts  # Made here, so that it is not timed as part of the write.
    with closing(Store(Settings(data_dir=folder / "direct"))) as store:
        write = median_seconds(lambda: store.datasets.create(table, {}), runs)

    with Riata("api", folder / "service") as riata, riata.client() as client:

        def upload() -> None:
            with path.open("rb") as file:
                reply = client.post("/v1/datasets", content=iter(lambda: file.read(1 << 20), b""))
            assert reply.status_code == 201, reply.text

        peak, stall = watched(upload, riata.process, riata.url)
        seconds = median_seconds(upload, runs)
    return (
        f"| {n_rows:,} x {width:,} | {path.stat().st_size / MB:.0f} | {read:.2f} | {write:.2f} "
        f"| {seconds:.2f} | {seconds / (read + write):.2f} | {peak / MB:.0f} | {1000 * stall:.0f} |"
    )


def median_seconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def watched(work: Callable[[], None], api: psutil.Process, url: str) -> tuple[int, float]:
    """The API's growth in memory, and its slowest answer to another client, during `work`."""
    idle = peak = api.memory_info().rss
    stall = 0.0
    thread = threading.Thread(target=work)
    with httpx.Client(base_url=url, trust_env=False) as other:
        thread.start()
        while thread.is_alive():
            peak = max(peak, api.memory_info().rss)
            stall = max(stall, median_seconds(lambda: other.get("/healthz"), 1))
            time.sleep(0.01)
    return peak - idle, stall


if __name__ == "__main__":
    main()
