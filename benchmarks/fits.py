"""Times a fit: each peer, our solver call, and the same fit over HTTP."""

import json
import pickle
import re
import statistics
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.contenders import (
    BRIEF_SECONDS,
    THOROUGH_SECONDS,
    Effort,
    Timing,
    best_timing,
    repeated,
)
from benchmarks.jobs.base import Job
from benchmarks.jobs.linear import NetJob
from benchmarks.peers.protocol import write_arrays
from benchmarks.results import Cells, duration, times, verdict
from benchmarks.run import Row, Run
from benchmarks.service import Service, service_on_servers
from benchmarks.workloads import SHAPES

_OUR_LIMIT = 300
# A peer may go on past the time that meets the target, by at most this share and these seconds.
_PEER_SHARE, _PEER_SECONDS = 0.5, 30
# A fit that takes longer is not repeated over HTTP.
_LONGEST_OVER_HTTP = 40
_HTTP_SECONDS, _HTTP_SHARE = 0.06, 0.15
_UNIT_WORKLOAD = "en_binom_tall"


@dataclass(frozen=True)
class Case:
    """A job from a seed, the ratio that it should reach, and how long its peers may take."""

    job: Callable[[int], Job]
    target: float = 2
    # The R package's time in U, for one that cannot be installed.
    r_units: float | None = None
    peer_limit: float = 12
    # Whether to spend less time on repeats.
    brief: bool = False

    def effort(self, run: Run) -> Effort:
        return Effort(run.runs, BRIEF_SECONDS if self.brief else THOROUGH_SECONDS)


def fit_row(table: str, name: str, case: Case) -> Row:
    return Row(table, name, lambda run: _measure(run, name, case))


def server_row(table: str, name: str, case: Case) -> Row:
    """The service's overhead on PostgreSQL and Redis."""
    return Row(table, f"{name} on PostgreSQL", lambda run: _on_servers(run, case))


def unit_seconds(run: Run) -> float:
    """U: the median time of `cv.glmnet` on one core on en_binom_tall, timed once a run."""
    if "U" not in run.figures:
        job = NetJob.simulated(SHAPES[_UNIT_WORKLOAD], run.seed)
        with tempfile.TemporaryDirectory(prefix="riata-benchmark-") as folder:
            peers = _Peers(run, job, Path(folder), Effort(run.runs, 3 * THOROUGH_SECONDS))
            run.figures["U"] = peers.time("U", "glmnet", _OUR_LIMIT, cores=(1,)).seconds
    return run.figures["U"]


class _Peers:
    """The peers' runs of one job. Their times and answers are kept for `--reuse-peers`."""

    def __init__(self, run: Run, job: Job, folder: Path, effort: Effort, path: Any = None) -> None:
        """adelie follows glmnet's path or, if glmnet was stopped, our `path`."""
        self._run, self._effort = run, effort
        settings, arrays = job.for_peers()
        write_arrays(folder, arrays)
        self._request = settings | {"folder": str(folder), "path": path}
        self.answers: dict[str, str] = {}

    def time(
        self, row: str, peer: str, limit: float, cores: Sequence[int], to_beat: float = float("inf")
    ) -> Timing:
        stem = re.sub(r"\W+", "_", f"{row} {peer}")
        saved, answer = (self._run.folder / "peers" / f"{stem}.{end}" for end in ("json", "f64"))
        saved.parent.mkdir(exist_ok=True)
        path: dict[str, Any] = {}

        def once(count: int, seconds: float) -> float:
            request = self._request | {"cores": count, "answer": str(answer)}
            reply = self._run.contender(peer).run(request, seconds)
            path.update(reply.get("path", {}))
            return reply["seconds"]

        if not (self._run.reuse_peers and saved.exists()):
            timing = best_timing(once, self._effort, limit, cores, to_beat)
            saved.write_text(json.dumps({"timing": asdict(timing), "path": path}))
        kept = json.loads(saved.read_text())
        timing = Timing(**kept["timing"])
        if kept["path"]:
            self._request["path"] = kept["path"]
        if not timing.stopped:
            self.answers[peer] = str(answer)
        return timing


def _measure(run: Run, name: str, case: Case) -> Cells:
    job, effort, cells = case.job(run.seed), case.effort(run), {}
    # Each rival's time, and the words that go before a ratio to it.
    rivals: list[tuple[float, str]] = []
    if case.r_units is not None:
        rivals.append((case.r_units * unit_seconds(run), "est. "))
        cells["R package"] = f"{case.r_units:g} U = {duration(rivals[0][0])}"
    with tempfile.TemporaryDirectory(prefix="riata-benchmark-") as scratch:
        folder = Path(scratch)
        ours, path = _time_ours(run, job, folder / "job", effort)
        enough = case.target * ours.seconds
        limit = max(case.peer_limit, enough + min(_PEER_SHARE * enough, _PEER_SECONDS))
        answers = {}
        if job.peers:
            peers = _Peers(run, job, folder, effort, path)
            answers = _time_peers(name, job.peers, peers, limit, cells, rivals)
        cells["Riata"] = _described(ours)
        if rivals and not ours.stopped:
            seconds, qualifier = min(rivals)
            ratio = seconds / ours.seconds
            cells["ratio"] = qualifier + times(ratio)
            undecided = qualifier == ">" and ratio < case.target
            target = f"{case.target:g}x"
            cells["target"] = (
                f"{target} unknown" if undecided else verdict(target, ratio >= case.target)
            )
        if ours.stopped:
            return cells | {"target": verdict(f"{case.target:g}x", False)}
        request = {"job": str(folder / "job"), "peer_answers": answers}
        cells["accuracy"] = run.contender("riata").ask(request)["accuracy"]
        if (served := job.served()) is not job:
            ours, _ = _time_ours(run, served, folder / "served", effort)
            cells["with value"] = _described(ours)
    if run.with_http and ours.seconds < _LONGEST_OVER_HTTP:
        cells |= _time_http(run.service, served, ours.seconds, effort)
    return cells


def _time_peers(
    name: str,
    names: Sequence[str],
    peers: _Peers,
    most_seconds: float,
    cells: Cells,
    rivals: list[tuple[float, str]],
) -> dict[str, str]:
    """Add each peer to `cells` and `rivals`, and give the files of their answers."""
    for peer in names:
        to_beat, limit = min(rivals, default=(float("inf"), ""))[0], most_seconds
        if peer == "adelie":
            # Past this, a second core could not make it the faster peer.
            limit = min(limit, max(2 * to_beat, 2.0))
        elif rivals:
            # It runs at least until it has lost, or its limit would pass for the time to beat.
            limit = max(limit, to_beat + 0.1)
        try:
            timing = peers.time(name, peer, limit, (2, 1) if peer == "glmnet" else (1, 2), to_beat)
        except RuntimeError:
            traceback.print_exc()
            cells[peer] = "fails"
        else:
            cells[peer] = _described(timing)
            rivals.append((timing.seconds, ">" if timing.stopped else ""))
    return peers.answers


def _time_ours(run: Run, job: Job, file: Path, effort: Effort) -> tuple[Timing, Any]:
    """With the length and the depth of its path, if it has one."""
    file.write_bytes(pickle.dumps(job, pickle.HIGHEST_PROTOCOL))
    reply: dict[str, Any] = {}

    def once(cores: int, limit: float) -> float:
        # The process is never stopped for losing on one core, since it holds the answer.
        reply.update(run.contender("riata").run({"job": str(file), "cores": cores}, _OUR_LIMIT))
        return reply["seconds"]

    # A fit of over two seconds is not tried on one core, which can only count against us.
    return best_timing(once, effort, _OUR_LIMIT, to_beat=1), reply.get("path")


def _time_http(service: Service, job: Job, solver_seconds: float, effort: Effort) -> Cells:
    """Each run is the first fit on a table that was just uploaded."""
    table = job.table()

    def first_fit() -> float:
        with service.uploaded(table) as dataset:
            return service.fit(job.spec() | {"dataset": dataset}, _OUR_LIMIT)[0]

    try:
        each = repeated(first_fit, effort)
    except (RuntimeError, TimeoutError) as error:
        return {"HTTP": f"FAILED: {error}"}
    seconds, allowed = statistics.median(each), _HTTP_SECONDS + (1 + _HTTP_SHARE) * solver_seconds
    return {
        "HTTP": f"{duration(seconds)} (n={len(each)})",
        "HTTP limit": verdict(duration(allowed), seconds <= allowed),
    }


def _on_servers(run: Run, case: Case) -> Cells:
    job, effort = case.job(run.seed).served(), case.effort(run)
    service = run.shared(service_on_servers)
    with tempfile.TemporaryDirectory(prefix="riata-benchmark-") as scratch:
        ours, _ = _time_ours(run, job, Path(scratch) / "job", effort)
    cells = {"Riata": _described(ours)} | _time_http(service, job, ours.seconds, effort)
    with service.uploaded(job.table()) as dataset:
        spec = job.spec() | {"dataset": dataset}
        # Each of the pool's processes keeps its own copy, and any of them may get the fit.
        for _ in service.riata.pool():
            service.fit(spec)
        again = repeated(lambda: service.fit(spec)[0], effort)
    return cells | {"a further fit": f"{duration(statistics.median(again))} (n={len(again)})"}


def _described(timing: Timing) -> str:
    if timing.stopped:
        return f">{duration(timing.seconds)} ({timing.cores}c)"
    return f"{duration(timing.seconds)} ({timing.cores}c, n={timing.runs})"
