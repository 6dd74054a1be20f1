"""Thousands of second-stage fits in a few arrays, which are quick to store and to load."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from app.kinds.elastic_net.checked import require
from app.kinds.stored import BoolArray, FloatArray, IntArray, Stored
from solvers.arrays import Floats, Ints
from solvers.elastic_net import GAMMAS, Choice, Curve, Ending, Measure, Path, Result

_Key = tuple[int, int]


class PackedStages(Stored):
    """The fits end to end, without their folds.

    Arrays along lambda have an entry on their first axis for each lambda of each fit. `parts` is
    an axis with the penalised path and, under `relax`, the relaxed one.
    """

    # For each fit: its task and index of alpha; its numbers of lambdas, columns and coefficients
    # that are not zero; and (gamma, lambda) indexes for lambda.min and lambda.1se.
    keys: IntArray
    counts: IntArray
    choices: IntArray
    null_deviance: FloatArray
    all_converged: BoolArray
    endings: list[Ending]
    # None for a fit without a CV curve.
    measures: list[Measure | None]

    lambdas: FloatArray
    # (lambdas, parts), and with a last axis of width for the intercepts.
    deviance_ratio: FloatArray
    converged: BoolArray
    intercepts: FloatArray
    # (lambdas, mean and se, gammas)
    curves: FloatArray

    columns: IntArray
    fills: FloatArray
    # A bit for each of a fit's (parts, lambdas, columns, width), and the values where it is set.
    nonzero: np.ndarray
    values: FloatArray

    @classmethod
    def of(cls, stages: Mapping[_Key, Result], width: int, relax: bool) -> Self:
        fits, n_parts, n_gammas = list(stages.values()), 1 + relax, len(_gammas(relax))
        parts = [[fit.path, fit.path.relaxed or fit.path][:n_parts] for fit in fits]

        def joined(arrays: list[Any], *shape: int, dtype: type = np.float64) -> Any:
            return np.concatenate([np.empty((0, *shape), dtype), *arrays])

        def by_part(read: Callable[[Path], Any], *shape: int, dtype: type = np.float64) -> Any:
            each = [[read(own[part]) for own in parts] for part in range(n_parts)]
            return np.stack([joined(arrays, *shape, dtype=dtype) for arrays in each], axis=1)

        bits, values, counts = [], [], []
        for own in parts:
            coefficients = np.array([path.coefficients for path in own])
            is_set = coefficients != 0
            bits.append(np.packbits(is_set))
            values.append(coefficients[is_set])
            counts.append((*coefficients.shape[1:3], len(values[-1])))
        return cls(
            keys=np.array(list(stages), np.int64).reshape(-1, 2),
            counts=np.array(counts, np.int64).reshape(-1, 3),
            choices=np.array([_choices(fit.curve) for fit in fits], np.int64).reshape(-1, 2, 2),
            null_deviance=np.array([fit.path.null_deviance for fit in fits], float),
            all_converged=np.array([fit.converged for fit in fits], bool),
            endings=[fit.path.ending for fit in fits],
            measures=[fit.curve.measure if fit.curve else None for fit in fits],
            lambdas=joined([fit.path.lambdas for fit in fits]),
            deviance_ratio=by_part(lambda path: path.deviance_ratio),
            converged=by_part(lambda path: path.converged, dtype=bool),
            intercepts=by_part(lambda path: path.intercepts, width),
            curves=joined([_curve_values(fit, n_gammas) for fit in fits], 2, n_gammas),
            columns=joined([fit.path.columns for fit in fits], dtype=np.int64),
            fills=joined([fit.path.fills for fit in fits]),
            nonzero=joined(bits, dtype=np.uint8),
            values=joined(values),
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        count, (length, n_parts, _) = len(self.keys), self.intercepts.shape
        n_gammas = len(_gammas(n_parts > 1))
        require(self.keys, (count, 2), np.int64)
        require(self.counts, (count, 3), np.int64)
        require(self.choices, (count, 2, 2), np.int64)
        require(self.null_deviance, (count,))
        require(self.all_converged, (count,), np.bool_)
        most = (length, self.columns.size, self.values.size)
        if n_parts not in (1, 2) or ((self.counts < (1, 0, 0)) | (self.counts > most)).any():
            raise ValueError("the fits have impossible sizes")
        n_lambdas, n_columns, n_values, n_bytes = self._starts[-1].tolist()
        require(self.lambdas, (n_lambdas,))
        require(self.intercepts[..., 0], (n_lambdas, n_parts))
        require(self.deviance_ratio, (n_lambdas, n_parts))
        require(self.converged, (n_lambdas, n_parts), np.bool_)
        require(self.curves, (n_lambdas, 2, n_gammas))
        require(self.columns, (n_columns,), np.int64)
        require(self.fills, (n_columns,))
        require(self.values, (n_values,))
        require(self.nonzero, (n_bytes,), np.uint8)
        bits_before = np.r_[0, np.bitwise_count(self.nonzero).cumsum()][self._starts[:, 3]]
        gamma_index, index = self.choices.T
        sound = (
            len(self.endings) == len(self.measures) == count
            and (bits_before == self._starts[:, 2]).all()
            and self.choices.min(initial=0) >= 0 <= self.columns.min(initial=0)
            and (gamma_index < n_gammas).all()
            and (index < self.counts[:, 0]).all()
            and all(np.isfinite(a).all() for a in (self.lambdas, self.intercepts, self.values))
            and np.isfinite(self.fills).all()
        )
        if not sound:
            raise ValueError("the fits do not agree with their sizes")
        return self

    @cached_property
    def _starts(self) -> Ints:
        """Where each fit starts among the lambdas, columns, values and bytes of `nonzero`."""
        bits = self.counts[:, 0] * self.counts[:, 1] * np.prod(self.intercepts.shape[1:])
        sizes = np.column_stack([self.counts, -(-bits // 8)])
        return np.vstack([np.zeros(4, np.int64), sizes.cumsum(axis=0)])

    def unpack(self, position: int) -> Result:
        along, columns, values, bytes_ = map(slice, *self._starts[position : position + 2].tolist())
        lambdas, (_, n_parts, width) = self.lambdas[along], self.intercepts.shape
        coefficients = np.zeros((n_parts, *self.counts[position, :2], width))
        is_set = np.unpackbits(self.nonzero[bytes_], count=coefficients.size).view(bool)
        np.place(coefficients, is_set, self.values[values])

        def path(part: int) -> Path:
            return Path(
                lambdas=lambdas,
                columns=self.columns[columns],
                coefficients=coefficients[part],
                intercepts=self.intercepts[along, part],
                group_effects=np.zeros((len(lambdas), 0, width)),
                deviance_ratio=self.deviance_ratio[along, part],
                null_deviance=float(self.null_deviance[position]),
                converged=self.converged[along, part],
                ending=self.endings[position],
                fills=self.fills[columns],
                relaxed=path(1) if part + 1 < n_parts else None,
            )

        curve = self._curve(position, along)
        return Result(path(0), {}, curve, None, bool(self.all_converged[position]))

    def _curve(self, position: int, along: slice) -> Curve | None:
        measure = self.measures[position]
        if measure is None:
            return None
        gammas, (mean, se) = (
            _gammas(self.intercepts.shape[1] > 1),
            self.curves[along].T.swapaxes(0, 1),
        )
        best, one_se = (
            Choice(float(self.lambdas[along][i]), float(gammas[m]), i, m, float(mean[m, i]))
            for m, i in self.choices[position].tolist()
        )
        no_folds = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, *mean.shape))
        return Curve(measure, gammas, mean, se, *no_folds, best, one_se)


class Unpacked(Mapping[_Key, Result]):
    """Packed fits by task and index of alpha, each unpacked when it is read."""

    def __init__(self, packed: PackedStages) -> None:
        self._packed = packed
        self._positions = {(k, index): i for i, (k, index) in enumerate(packed.keys.tolist())}

    def __getitem__(self, key: _Key) -> Result:
        return self._packed.unpack(self._positions[key])

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


def _gammas(relax: bool) -> Floats:
    return np.array(GAMMAS if relax else [1.0])


def _choices(curve: Curve | None) -> list[tuple[int, int]]:
    if curve is None:
        return [(0, 0), (0, 0)]
    return [(choice.gamma_index, choice.index) for choice in (curve.best, curve.one_se)]


def _curve_values(fit: Result, n_gammas: int) -> Floats:
    if fit.curve is None:
        return np.full((len(fit.path.lambdas), 2, n_gammas), np.nan)
    return np.array([fit.curve.mean, fit.curve.se]).transpose(2, 0, 1)
