"""Fits that no solver was tuned to. Each has to be twice as fast as its fastest peer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks.fits import Case, fit_row
from benchmarks.jobs.base import Job
from benchmarks.jobs.boosting import BINARY_SETTINGS, SINE_SETTINGS, BoostJob
from benchmarks.jobs.linear import NetJob, PretrainedJob
from benchmarks.jobs.rules import RuleJob, SparseRuleJob
from benchmarks.run import Row, Run
from benchmarks.workloads import SHAPES, Shape, Workload
from solvers.elastic_net import Family

_PEER_LIMIT = 4
# Keeps these tables apart from those that have targets.
_SEED_SHIFT = 1000

Make = Callable[[int], Job]


def _like(name: str, **changes: Any) -> Shape:
    return replace(SHAPES[name], **changes)


def _ten_times(name: str) -> Shape:
    return _like(name, n_rows=10 * SHAPES[name].n_rows)


def _net(shape: Shape, **options: Any) -> Make:
    return partial(NetJob.simulated, shape, **options)


def _pretrained(shape: Shape, **options: Any) -> Make:
    return partial(PretrainedJob.simulated, shape, **options)


_MEDIUM = Shape("gaussian", 5_000, 200)
_WIDE = Shape("gaussian", 200, 4_000)
_BINARY = Shape("binomial", 3_000, 100)

_NETS = {
    "100 x 5": _net(Shape("gaussian", 100, 5)),
    "100 x 5, binomial": _net(Shape("binomial", 100, 5)),
    "100 x 5, Cox": _net(Shape("cox", 100, 5)),
    "5,000 x 200, correlation 0.99": _net(replace(_MEDIUM, correlation=0.99)),
    "200 x 4,000, uncorrelated, weak signal": _net(replace(_WIDE, correlation=0, signal=0.2)),
    "200 x 4,000, correlation 0.9, strong signal": _net(replace(_WIDE, correlation=0.9, signal=5)),
    "3,000 x 100, binomial, strong signal": _net(replace(_BINARY, signal=5)),
    "3,000 x 100, binomial, correlation 0.95": _net(replace(_BINARY, correlation=0.95)),
    "200 x 4,000, Poisson": _net(replace(_WIDE, family="poisson")),
    "100 x 500, Cox, `lambda_min_ratio` 0.1": _net(Shape("cox", 100, 500), lambda_min_ratio=0.1),
    "200 x 500, multinomial": _net(Shape("multinomial", 200, 500)),
    "2,000 x 100, three responses": _net(Shape("mgaussian", 2_000, 100)),
    "200 x 4,000, three responses": _net(replace(_WIDE, family="mgaussian")),
    "5,000 x 200, ridge": _net(_MEDIUM, en_alpha=0),
    "200 x 4,000, ridge": _net(_WIDE, en_alpha=0),
    "3,000 x 100, binomial ridge": _net(_BINARY, en_alpha=0),
    "100 x 2,000, binomial ridge": _net(Shape("binomial", 100, 2_000), en_alpha=0),
    "200 x 2,000, Cox ridge": _net(Shape("cox", 200, 2_000), en_alpha=0),
    "1,000 x 1,000, correlation 0.9, ridge": _net(
        Shape("gaussian", 1_000, 1_000, correlation=0.9), en_alpha=0
    ),
    "200 x 4,000, binomial, `en_alpha` 0.1": _net(replace(_WIDE, family="binomial"), en_alpha=0.1),
    "200 x 4,000, `en_alpha` 0.5": _net(_WIDE, en_alpha=0.5),
    "3,000 x 100, binomial, `en_alpha` 0.5": _net(_BINARY, en_alpha=0.5),
    "5,000 x 200, weights": _net(_MEDIUM, weighted=True),
    "en_cox, weights": _net(SHAPES["en_cox"], weighted=True),
    "2,000 x 50, `relax`": _net(Shape("gaussian", 2_000, 50), relax=True),
    "1,000 x 30, binomial, `relax`": _net(Shape("binomial", 1_000, 30), relax=True),
    "sparse 20,000 x 1,000 at 1%": _net(Shape("gaussian", 20_000, 1_000, density=0.01)),
    "sparse 2,000 x 10,000 at 0.5%, binomial": _net(
        Shape("binomial", 2_000, 10_000, density=0.005)
    ),
    "sparse 4,000 x 5,000 at 0.4%, binomial, `en_alpha` 0.5": _net(
        Shape("binomial", 4_000, 5_000, density=0.004), en_alpha=0.5
    ),
    "sparse 5,000 x 2,000 at 1%, Poisson": _net(Shape("poisson", 5_000, 2_000, density=0.01)),
    "sparse 3,000 x 500 at 2%, Cox": _net(Shape("cox", 3_000, 500, density=0.02)),
    "20,000 x 2,000": _net(Shape("gaussian", 20_000, 2_000)),
    "3,000 x 3,000": _net(Shape("gaussian", 3_000, 3_000)),
    "3,000 x 3,000, `lambda_min_ratio` 0.01": _net(
        Shape("gaussian", 3_000, 3_000), lambda_min_ratio=0.01
    ),
    "200,000 x 10, binomial": _net(Shape("binomial", 200_000, 10)),
    **{f"{name}, ten times the rows": _net(_ten_times(name)) for name in SHAPES if "en_" in name},
}
_PRETRAINED = {
    "100 x 5, two groups": _pretrained(Shape("gaussian", 100, 5, 2)),
    **{
        f"{name}, ten times the rows": _pretrained(_ten_times(name))
        for name in SHAPES
        if "pt_" in name
    },
    "5,000 x 50, 100 uneven groups": _pretrained(Shape("gaussian", 5_000, 50, 100, uneven=True)),
    "pt_seed, `en_alpha` 0.5 and weights": _pretrained(
        SHAPES["pt_seed"], en_alpha=0.5, weighted=True
    ),
    "pt_seed, `relax`": _pretrained(SHAPES["pt_seed"], relax=True),
    "sparse 3,000 x 2,000 at 1%": _pretrained(Shape("gaussian", 3_000, 2_000, 3, density=0.01)),
    "pt_binom as Poisson": _pretrained(_like("pt_binom", family="poisson")),
    "900 x 30, multinomial": _pretrained(Shape("multinomial", 900, 30, 3)),
    "1,000 x 100, target groups": _pretrained(
        Shape("multinomial", 1_000, 100), use_case="target_groups"
    ),
    "1,000 x 100, multi-response": _pretrained(
        Shape("mgaussian", 1_000, 100), use_case="multiresponse"
    ),
    "1,000 x 100, time series": _pretrained(Shape("mgaussian", 1_000, 100), use_case="time_series"),
}
_OTHERS: dict[str, Make] = {
    "`SGL+fused`, ten times the rows": partial(RuleJob.simulated, "SGL+fused", n_rows=2_000),
    "`SGL+fused`, 30 studies": partial(RuleJob.simulated, "SGL+fused", n_rules=30, n_features=20),
    "`SGL`, 500 features": partial(RuleJob.simulated, "SGL", n_features=500),
    "`SGL+SL`, six outcomes": partial(RuleJob.simulated, "SGL+SL", multiple_outcomes=True),
    "`lasso`, sparse 30,000 x 10,000 at 0.1%": partial(
        SparseRuleJob.of_size, 30_000, 10_000, 0.001
    ),
    "gbev, sparse 30,000 x 10,000 at 0.1%": partial(BoostJob.sparse_sine, 30_000, 10_000, 0.001),
    "gbev sine, ten times the rows": partial(BoostJob.sine, SINE_SETTINGS, n_rows=5_000),
    "gbev binary, ten times the rows": partial(BoostJob.binary, BINARY_SETTINGS, n_rows=10_000),
    "gbev sine at the defaults, with CV": partial(BoostJob.sine, {}),
    "gbev binary at the defaults, with CV": partial(BoostJob.binary, {}),
}
# A table's family, its response, and the columns that are not features.
_REAL_NETS: dict[str, tuple[Family, list[str], list[str]]] = {
    "schools": ("gaussian", ["mAch"], ["school"]),
    "contraception": ("binomial", ["use"], ["woman", "district"]),
    "lung": ("cox", ["time", "status"], ["inst"]),
    "indo_rct": ("binomial", ["outcome"], ["id", "bleed"]),
}


def _row(table: str, name: str, make: Make) -> Row:
    case = Case(lambda seed: make(seed + _SEED_SHIFT), peer_limit=_PEER_LIMIT, brief=True)
    return fit_row(table, name, case)


def _real_net(run: Run, name: str, seed: int) -> Job:
    """The complete rows of a public table, with its text columns as indicators."""
    family, response, unused = _REAL_NETS[name]
    table = pl.read_csv(run.real_table(name)).drop(unused).drop_nulls()
    if family != "gaussian":
        table = table.with_columns(pl.col(response[-1]).rank("dense") - 1)
    features = table.drop(response).to_dummies(pl.selectors.string(), drop_first=True)
    x, y = (part.cast(pl.Float64).to_numpy(order="fortran") for part in (features, table[response]))
    return NetJob(Workload(family, x, y, np.zeros(len(y), np.int64)), seed)


def _real_row(name: str) -> Row:
    table, row = "untuned elastic net", f"{name}.csv"
    return Row(table, row, lambda run: _row(table, row, partial(_real_net, run, name)).measure(run))


ROWS = [
    *(_row("untuned elastic net", name, make) for name, make in _NETS.items()),
    *map(_real_row, _REAL_NETS),
    *(_row("untuned pretrained lasso", name, make) for name, make in _PRETRAINED.items()),
    *(_row("untuned rules and gbev", name, make) for name, make in _OTHERS.items()),
]
