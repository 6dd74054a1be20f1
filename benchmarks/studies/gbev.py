"""The accuracy figures of docs/gbev.md: python -m benchmarks.studies.gbev [DRAWS] [NAME ...]"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from solvers.arrays import Floats
from solvers.folds import assign_folds
from solvers.gbev import Data, Measurements, choose_settings, fit_gbev, simulations
from solvers.gbev.measurements import calibrate, replicate_covariance
from solvers.gbev.simulations import Simulated, with_error

Knowledge = Literal["all", "sigma_me", "replicates", "validation", "ignored"]
Sampler = Callable[[np.random.Generator, int], Floats]


@dataclass(frozen=True)
class Case:
    """The error is the mean squared distance from `truth` at `test` points.

    The last `n_exact` columns are seen without error. `manual` are the settings of R's manual.
    """

    simulate: Callable[[int], Simulated]
    variance: float
    truth: Callable[[Floats], Floats]
    test: Floats
    knowledge: tuple[Knowledge, ...] = ("sigma_me", "ignored")
    n_exact: int = 0
    manual: dict[str, Any] = field(default_factory=dict)


def curve_error(case: Case, knowledge: Knowledge, seed: int) -> float:
    """The error of one fit: with `all` known and R's settings, or with our defaults."""
    sample = case.simulate(seed)
    n, d = len(sample.y), sample.x.shape[1] - case.n_exact
    w, exact, names = sample.w[:, :d], sample.x[:, d:], ["x"] * d
    measured, sigma_me = Measurements.single(w), case.variance * np.eye(d)
    if knowledge == "replicates":
        pairs = [np.column_stack([w[:, j], sample.again[:, j]]) for j in range(d)]
        measured, sigma_me = Measurements.averaged(pairs), replicate_covariance(pairs, names)
    elif knowledge == "validation":
        truth = np.where(np.arange(n)[:, None] < n // 5, sample.x[:, :d], np.nan)
        calibration, sigma_me = calibrate(w, truth, names)
        measured = Measurements.validated(calibration.corrected(w), truth)
    elif knowledge == "ignored":
        sigma_me = np.zeros((d, d))
    binary, known = bool(np.isin(sample.y, [0, 1]).all()), knowledge == "all"
    given = case.manual if known else {}
    model = fit_gbev(
        Data(measured, exact, sample.y, np.ones(n)),
        sigma_me,
        choose_settings("logLike" if binary else "L2", sample.y, sample.x.shape[1], **given),
        mixture=simulations.standard_normal(d) if known else None,
        folds=None if known else assign_folds(n, 10, seed, strata=(sample.y * binary).astype(int)),
        seed=seed,
    ).model
    fitted = model.predict_true(case.test[:, :d], case.test[:, d:])
    return float(np.mean((fitted - case.truth(case.test)) ** 2))


def _case(
    n_rows: int,
    draw_x: Sampler,
    truth: Callable[[Floats], Floats],
    variance: float,
    noise: Callable[[np.random.Generator, Floats], Floats],
) -> Case:
    """Scored at new true values, leaving out the outer 2% of each column."""

    def simulate(seed: int) -> Simulated:
        rng = np.random.default_rng(seed)
        x = draw_x(rng, n_rows)
        return with_error(x, noise(rng, truth(x)), variance, rng)

    test = draw_x(np.random.default_rng(2**31), 2000)
    low, high = np.quantile(test, [0.01, 0.99], axis=0)
    return Case(simulate, variance, truth, test[((test >= low) & (test <= high)).all(axis=1)])


def _normal(rng: np.random.Generator, n: int) -> Floats:
    return rng.standard_normal((n, 1))


def _gamma(rng: np.random.Generator, n: int) -> Floats:
    return rng.gamma(2, np.sqrt(0.5), (n, 1))


def _lognormal(rng: np.random.Generator, n: int) -> Floats:
    return rng.lognormal(0, 0.6, (n, 1))


def _two_humps(rng: np.random.Generator, n: int) -> Floats:
    return rng.normal(np.where(rng.random((n, 1)) < 0.7, -0.6, 1.4), 0.45)


def _confounded(rng: np.random.Generator, n: int) -> Floats:
    return rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n)


def _additive(rng: np.random.Generator, mean: Floats) -> Floats:
    return rng.normal(mean, 0.3)


def _proportional(rng: np.random.Generator, mean: Floats) -> Floats:
    return mean * rng.lognormal(-0.045, 0.3, len(mean))


def _coin(rng: np.random.Generator, mean: Floats) -> Floats:
    return (rng.random(len(mean)) < mean).astype(float)


def _bump(x: Floats) -> Floats:
    return 1.5 * np.exp(-2 * (x[:, 0] - 0.3) ** 2)


CASES = {
    "sine": Case(
        simulations.sine_example,
        simulations.SINE_ERROR_VARIANCE,
        lambda x: simulations.sine_curve(x[:, 0]),
        np.linspace(-2, 2, 201)[:, None],
        ("all", "sigma_me", "replicates", "validation", "ignored"),
        manual=simulations.SINE_SETTINGS,
    ),
    "binary": Case(
        simulations.binary_example,
        simulations.BINARY_ERROR_VARIANCE,
        simulations.binary_rule,
        simulations.binary_example(2**31, 5000).x,
        ("all", "sigma_me", "replicates", "ignored"),
        manual=simulations.BINARY_SETTINGS,
    ),
    # The defaults were not tuned on any of these.
    "bump-150": _case(150, _normal, _bump, 0.25, _additive),
    "bump-3000": _case(3000, _normal, _bump, 0.25, _additive),
    "threshold-gamma": _case(600, _gamma, lambda x: np.maximum(x[:, 0] - 1.5, 0), 0.3, _additive),
    "saturation-lognormal": _case(
        800, _lognormal, lambda x: 3 * x[:, 0] / (1 + x[:, 0]), 0.2, _proportional
    ),
    "wave-two-humps": _case(400, _two_humps, lambda x: np.cos(2 * x[:, 0]), 0.3, _additive),
    "risk-gamma": _case(1500, _gamma, lambda x: expit(2 * x[:, 0] - 4), 0.4, _coin),
    "confounded": replace(
        _case(700, _confounded, lambda x: np.tanh(2 * x[:, 0]) - x[:, 1] / 2, 0.4, _additive),
        n_exact=1,
    ),
}


def main(draws: str = "30", *names: str) -> None:
    for name in names or CASES:
        for knowledge in CASES[name].knowledge:
            errors = np.array([curve_error(CASES[name], knowledge, k) for k in range(int(draws))])
            se = errors.std(ddof=1) / np.sqrt(len(errors))
            print(f"{name:22}{knowledge:12}{errors.mean():.4f} +- {se:.4f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
