"""How the benchmark talks to a process that fits: a line of JSON in, a line of JSON out.

The process says `{}` once it is warm, and `{}` again as each timed call starts, so that a time
limit counts the call alone. The peers' environments import this file too.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Answer = TypeVar("Answer")

_replies = sys.stdout


def serve(answer: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Answer requests until there are no more."""
    sys.stdout = sys.stderr
    _say({})
    for line in sys.stdin:
        _say(answer(json.loads(line)))


def timed(call: Callable[[], Answer]) -> tuple[float, Answer]:
    _say({})
    started = time.perf_counter()
    answer = call()
    return time.perf_counter() - started, answer


def write_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    """As float64, column after column, which R reads too."""
    for name, array in arrays.items():
        np.asarray(array, float).T.tofile(folder / name)


def read_array(request: dict[str, Any], name: str) -> np.ndarray:
    return np.fromfile(Path(request["folder"]) / name)


def _say(reply: dict[str, Any]) -> None:
    print(json.dumps(reply), file=_replies, flush=True)
