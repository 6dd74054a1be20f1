"""The benchmark: `python -m benchmarks`. docs/speed.md describes its method."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import click
import pytest

from benchmarks.machine import machine_rows
from benchmarks.options import CACHE, FOLDER, ROOT, peers_option
from benchmarks.results import Results, with_tables
from benchmarks.run import Row, Run, Skipped
from benchmarks.suites import memory, requests, serving, startup, targets, untuned

_SUITES = {
    "targets": targets.ROWS,
    "memory": memory.ROWS,
    "serving": serving.ROWS + startup.ROWS,
    "untuned": untuned.ROWS + requests.ROWS,
}
_PAGE = ROOT / "docs" / "speed.md"
# These tie OpenBLAS to kernels for another processor.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@click.command()
@click.option(
    "--suite", "suites", multiple=True, type=click.Choice(list(_SUITES)), help="Default: all."
)
@click.option(
    "--row",
    "patterns",
    multiple=True,
    help="A row's or a table's name, or a pattern such as 'en_*'.",
)
@click.option(
    "--seed", default=0, type=click.IntRange(0), show_default=True, help="Of the tables and folds."
)
@click.option(
    "--runs",
    default=5,
    type=click.IntRange(1),
    show_default=True,
    help="The most runs in a median.",
)
@peers_option
@click.option("--reuse-peers", is_flag=True, help="Take the peers' fits from an earlier run.")
@click.option("--http/--no-http", "with_http", default=True, help="Time fits over HTTP too.")
@click.option(
    "--real-tables",
    type=FOLDER,
    default=ROOT.parent / "shared" / "real",
    help="The folder of the public tables.",
)
@click.option(
    "--results",
    type=FOLDER,
    default=CACHE / "benchmark",
    show_default=True,
    help="Where each row is saved.",
)
@click.option("--list", "only_list", is_flag=True, help="Name the rows and time nothing.")
@click.option(
    "--write-docs", is_flag=True, help="Put the latest result of every row into docs/speed.md."
)
def main(
    suites: Sequence[str],
    patterns: Sequence[str],
    results: Path,
    only_list: bool,
    write_docs: bool,
    **options: Any,
) -> None:
    """Time Riata beside its peers, and print the tables of docs/speed.md."""
    rows = [row for suite in suites or _SUITES for row in _SUITES[suite] if _matches(row, patterns)]
    if not rows:
        raise click.UsageError("No row matches. --list names them.")
    if only_list:
        click.echo("\n".join(f"{row.table}: {row.name}" for row in rows))
        return
    _prepare_process()
    run = Run(folder=results / f"seed-{options['seed']}", **options)
    run.folder.mkdir(parents=True, exist_ok=True)
    saved = Results(run.folder / "results.json")
    with closing(run):
        failures = sum(not _measure(row, run, saved) for row in rows)
    machine = machine_rows(run)
    for name, cells in machine.items():
        saved.save("machine", name, cells)

    def tables(rows: Sequence[Row]) -> dict[str, str]:
        # Saved estimates rest on the saved U, even if this run did not time it.
        facts = dict.fromkeys([*machine, "U"])
        return saved.tables(
            [*(("machine", name) for name in facts), *((row.table, row.name) for row in rows)]
        )

    for name, table in tables(rows).items():
        click.echo(f"\n## {name}\n\n{table}")
    if write_docs:
        every_row = [row for suite in _SUITES.values() for row in suite]
        _PAGE.write_text(with_tables(_PAGE.read_text(), tables(every_row)))
    sys.exit(f"{failures} of {len(rows)} rows failed." if failures else 0)


def _prepare_process() -> None:
    for name in _HANDICAPS:
        os.environ.pop(name, None)
    # So that the servers are stopped on SIGTERM, as they are on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _matches(row: Row, patterns: Sequence[str]) -> bool:
    names = row.name, row.table
    return any(fnmatchcase(name, pattern) for pattern in patterns or ["*"] for name in names)


def _measure(row: Row, run: Run, saved: Results) -> bool:
    """Measure and save a row, and say whether that worked."""
    started = time.monotonic()
    try:
        cells = row.measure(run)
    except (Skipped, pytest.skip.Exception) as reason:
        cells = {"note": f"skipped: {reason}"}
    except Exception as error:
        traceback.print_exc()
        cells = {"note": f"FAILED: {' '.join(str(error).split())[:200]}"}
    saved.save(row.table, row.name, cells)
    line = "; ".join(f"{heading}: {cell}" for heading, cell in cells.items())
    click.echo(f"[{time.monotonic() - started:.0f} s] {row.name} - {line}", err=True)
    return "FAILED" not in line


if __name__ == "__main__":
    main()
