"""The fits that have a target ratio."""

from collections.abc import Callable
from functools import partial

from benchmarks.fits import Case, fit_row, server_row
from benchmarks.jobs.boosting import BINARY_SETTINGS, SINE_SETTINGS, BoostJob
from benchmarks.jobs.linear import LinearJob, NetJob, PretrainedJob
from benchmarks.jobs.rules import RuleJob
from benchmarks.workloads import SHAPES
from solvers.mpersonalized.settings import Penalty

_NET_TARGETS = {
    "en_gauss_tall": 25,
    "en_gauss_wide": 3,
    "en_gauss_corr": 3,
    "en_binom_tall": 4,
    "en_binom_wide": 3,
    "en_pois": 4,
    "en_multi": 3,
    "en_cox": 3,
    "en_sparse": 2,
}
# On a square table, glmnet's folds stop earlier than its full path unless they are given a ratio.
_SQUARE_RATIOS = {"en_gauss_corr": 0.0001, "en_sparse": 0.01}
# The target, and the R package's time in U.
_PRETRAINED_TARGETS = {
    "pt_seed": (15, 1.6),
    "pt_gauss_tall": (30, 13.3),
    "pt_gauss_wide": (8, 9.6),
    "pt_binom": (5, 2.4),
    "pt_cox": (6, 3.2),
}
# The target, and the R package's time in U.
_RULE_TARGETS: dict[Penalty, tuple[float, float]] = {
    "lasso": (10, 1.07),
    "GL": (10, 0.89),
    "SGL": (10, 1.04),
    "SGL+SL": (20, 5.4),
    "fused": (100, 18),
    "SGL+fused": (500, 257),
}
LARGE_SINE = partial(BoostJob.sine, SINE_SETTINGS | {"max_depth": 3}, n_rows=20_000, n_columns=5)


def _net(name: str, lambda_min_ratio: float | None = None) -> Callable[[int], LinearJob]:
    return partial(NetJob.simulated, SHAPES[name], lambda_min_ratio=lambda_min_ratio)


def _pretrained(name: str) -> Callable[[int], LinearJob]:
    return partial(PretrainedJob.simulated, SHAPES[name])


ROWS = [
    *(
        fit_row("elastic net", name, Case(_net(name), target, peer_limit=30))
        for name, target in _NET_TARGETS.items()
    ),
    *(
        fit_row(
            "elastic net",
            f"{name}, `lambda_min_ratio` {ratio}",
            Case(_net(name, ratio), _NET_TARGETS[name]),
        )
        for name, ratio in _SQUARE_RATIOS.items()
    ),
    *(
        fit_row("pretrained lasso", name, Case(_pretrained(name), *figures))
        for name, figures in _PRETRAINED_TARGETS.items()
    ),
    fit_row(
        "treatment rules",
        "single rule",
        Case(partial(RuleJob.simulated, "lasso", single_rule=True), 10, 0.69),
    ),
    *(
        fit_row("treatment rules", penalty, Case(partial(RuleJob.simulated, penalty), *figures))
        for penalty, figures in _RULE_TARGETS.items()
    ),
    fit_row("gbev", "sine", Case(partial(BoostJob.sine, SINE_SETTINGS), 4, 0.057)),
    fit_row("gbev", "binary", Case(partial(BoostJob.binary, BINARY_SETTINGS), 5, 0.31)),
    fit_row("gbev", "sine at depth 3, 20,000 x 5", Case(LARGE_SINE, 15, 15)),
    *(
        server_row("servers", name, Case(_net(name)))
        for name in ("en_cox", "en_binom_tall", "en_gauss_tall")
    ),
    server_row("servers", "pt_seed", Case(_pretrained("pt_seed"))),
]
