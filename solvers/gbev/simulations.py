"""The two standard examples of boosting with errors in variables."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Floats
from solvers.gbev.posterior import Mixture

SINE_ERROR_VARIANCE = 0.25
BINARY_ERROR_VARIANCE = 0.5

# The settings that R's manual shows for each, as arguments of `choose_settings`.
SINE_SETTINGS = {
    "nboost": 1000,
    "lambda_": 5,
    "max_depth": 2,
    "min_split": 3,
    "s_points": 10,
    "mc": 2,
}
BINARY_SETTINGS = {
    "nboost": 1000,
    "lambda_": 40,
    "max_depth": 3,
    "min_split": 10,
    "s_points": 2,
    "mc": 2,
}


@dataclass(frozen=True)
class Simulated:
    """True values `x` and measurements `w`, rows by columns; `again` is a second measurement."""

    x: Floats
    w: Floats
    again: Floats
    y: Floats


def standard_normal(n_columns: int) -> Mixture:
    """The distribution of the true values in both examples."""
    return Mixture(np.ones(1), np.zeros((1, n_columns)), np.eye(n_columns)[None])


def sine_curve(x: Floats) -> Floats:
    """The mean response of the sine example at true values `x`."""
    return np.sin(np.pi * x / 2) / (1 + 4 * x**2 * (x >= 0))


def binary_rule(x: Floats) -> Floats:
    """The response of the binary example, 0 or 1, at rows of three true values."""
    return ((x * np.roll(x, 1, axis=1)).sum(axis=1) > 0).astype(float)


def sine_example(seed: int = 0, n_rows: int = 500, n_columns: int = 1) -> Simulated:
    """A damped sine of the first column, with noise. Further columns have no effect."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, n_columns))
    y = sine_curve(x[:, 0]) + 0.3 * rng.standard_normal(n_rows)
    return with_error(x, y, SINE_ERROR_VARIANCE, rng)


def binary_example(seed: int = 0, n_rows: int = 1000) -> Simulated:
    """Whether the pairwise products of three columns sum to more than zero."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, 3))
    return with_error(x, binary_rule(x), BINARY_ERROR_VARIANCE, rng)


def with_error(x: Floats, y: Floats, variance: float, rng: np.random.Generator) -> Simulated:
    """Measure `x` twice, with independent normal errors."""
    w, again = x + np.sqrt(variance) * rng.standard_normal((2, *x.shape))
    return Simulated(x, w, again, y)
