"""One run of the benchmark: its options, and the processes that its rows share."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.contenders import Contender
from benchmarks.options import ROOT
from benchmarks.results import Cells
from benchmarks.service import Service, running_service

Shared = TypeVar("Shared")

PEER_SCRIPTS = ROOT / "benchmarks" / "peers"


class Skipped(Exception):
    """A row cannot be measured here."""


@dataclass
class Run:
    seed: int
    runs: int
    peers: Path
    real_tables: Path
    # Holds the results, and the peers' times and answers.
    folder: Path
    reuse_peers: bool
    with_http: bool
    # What is measured once and used by several rows.
    figures: dict[str, float] = field(default_factory=dict)
    _shared: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    _open: ExitStack = field(default_factory=ExitStack)

    def shared(
        self, start: Callable[..., AbstractContextManager[Shared]], *arguments: Any
    ) -> Shared:
        """What `start(*arguments)` gives, started on first use and kept until `close`."""
        key = start, *arguments
        if key not in self._shared:
            try:
                self._shared[key] = self._open.enter_context(start(*arguments))
            except Exception as error:
                # Kept, so that the next rows fail at once and do not each wait for a start.
                self._shared[key] = error
        if isinstance(self._shared[key], Exception):
            raise self._shared[key]
        return self._shared[key]

    @property
    def service(self) -> Service:
        return self.shared(running_service)

    def contender(self, name: str) -> Contender:
        return self.shared(_contender, name, self.peers)

    def real_table(self, name: str) -> Path:
        if not (file := self.real_tables / f"{name}.csv").exists():
            raise Skipped("the table is not in `--real-tables`")
        return file

    def close(self) -> None:
        self._shared.clear()
        self._open.close()


@dataclass(frozen=True)
class Row:
    """A line of one of the tables of docs/speed.md."""

    table: str
    name: str
    measure: Callable[[Run], Cells]


def peer_program(peers: Path, environment: str, name: str) -> Path:
    if not (program := peers / environment / "bin" / name).exists():
        raise Skipped("a peer is missing: run `python -m benchmarks.peers`")
    return program


def _contender(name: str, peers: Path) -> AbstractContextManager[Contender]:
    if name == "riata":
        return closing(Contender([sys.executable, "-m", "benchmarks.solver_process"]))
    if name == "glmnet":
        command = [peer_program(peers, "r", "Rscript"), PEER_SCRIPTS / "time_glmnet.R"]
        # Its second core goes to a second fold, which BLAS threads would only hinder.
        return closing(Contender(command, OPENBLAS_NUM_THREADS="1"))
    return closing(
        Contender([peer_program(peers, "py", "python"), PEER_SCRIPTS / f"time_{name}.py"])
    )
