"""A fit to time: as a solver call, as a spec for the service, and as files for the peers."""

import io
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.io import mmwrite
from scipy.sparse import csc_array, hstack

from solvers.arrays import Floats, Matrix


class Job(ABC):
    @property
    def peers(self) -> tuple[str, ...]:
        """Those that do the same work, likely fastest first."""
        return ()

    @abstractmethod
    def solve(self) -> Any:
        """The solver call that is timed."""

    @abstractmethod
    def accuracy(self, answer: Any, peer_answers: Mapping[str, Path]) -> str:
        """How good the answer of `solve` is, beside those of the peers that finished."""

    @abstractmethod
    def table(self) -> bytes:
        """The file to upload."""

    @abstractmethod
    def spec(self) -> dict[str, Any]:
        """The spec, but for its dataset."""

    @abstractmethod
    def design(self) -> list[Matrix]:
        """The features, by which the limit on memory goes."""

    def served(self) -> "Job":
        """The job that does all that the service does for `spec`."""
        return self

    def for_peers(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Settings, and arrays by name."""
        return {}, {}


def arrow_file(columns: Mapping[str, np.ndarray | pl.Series]) -> bytes:
    pl.DataFrame(dict(columns)).write_ipc_stream(file := io.BytesIO())
    return file.getvalue()


def matrix_market_file(roles: Sequence[np.ndarray], x: csc_array) -> bytes:
    """Its columns are named `x1`, `x2` and so on, with the `roles` first."""
    mmwrite(file := io.BytesIO(), hstack([csc_array(np.column_stack(roles).astype(float)), x]))
    return file.getvalue()


def numbered(prefix: str, matrix: Floats) -> dict[str, Floats]:
    """The columns of a matrix, named from 1."""
    return {f"{prefix}{number}": column for number, column in enumerate(matrix.T, 1)}
