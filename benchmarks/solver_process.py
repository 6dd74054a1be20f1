"""Runs our solver calls, in a process that can hang or crash without ending the benchmark."""

import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any

from app.kinds.registry import KINDS
from benchmarks.jobs.base import Job
from benchmarks.peers.protocol import serve, timed
from solvers.elastic_net import Result
from solvers.threads import limit_threads

_last_answer: dict[str, Any] = {}


@lru_cache(1)
def _job(file: str) -> Job:
    return pickle.loads(Path(file).read_bytes())


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    job = _job(request["job"])
    if "peer_answers" in request:
        files = {peer: Path(file) for peer, file in request["peer_answers"].items()}
        return {"accuracy": job.accuracy(_last_answer.pop(request["job"]), files)}
    _last_answer.clear()
    with limit_threads(request["cores"]):
        seconds, answer = timed(job.solve)
    _last_answer[request["job"]] = answer
    if not isinstance(answer, Result):
        return {"seconds": seconds}
    lambdas = answer.path.lambdas
    return {
        "seconds": seconds,
        "path": {"nlambda": len(lambdas), "min_ratio": lambdas[-1] / lambdas[0]},
    }


if __name__ == "__main__":
    for kind in KINDS.values():
        kind.warm_up()
    serve(_answer)
