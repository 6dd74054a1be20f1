"""Simulated tables for the elastic net and the pretrained lasso."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net import Family

_MOST_NEW_ROWS = 2000


@dataclass(frozen=True)
class Shape:
    """How to simulate a table. `correlation` is between neighbouring columns."""

    family: Family
    n_rows: int
    n_columns: int
    n_groups: int = 1
    correlation: float = 0.5
    # The standard deviation of the true linear predictor.
    signal: float = 1.0
    # The share of entries that are not zero, for a sparse matrix.
    density: float | None = None
    # Whether group g has a share of the rows in proportion to 1 / g.
    uneven: bool = False
    # Whether the coefficients and the noise are those of the ptLasso manual's example.
    standard_example: bool = False


SHAPES = {
    "en_gauss_tall": Shape("gaussian", 50_000, 200),
    "en_gauss_wide": Shape("gaussian", 500, 20_000),
    "en_gauss_corr": Shape("gaussian", 1_000, 1_000, correlation=0.95),
    "en_binom_tall": Shape("binomial", 10_000, 200),
    "en_binom_wide": Shape("binomial", 300, 10_000),
    "en_pois": Shape("poisson", 5_000, 200),
    "en_multi": Shape("multinomial", 2_000, 100),
    "en_cox": Shape("cox", 2_000, 200),
    "en_sparse": Shape("gaussian", 20_000, 20_000, density=0.002),
    "pt_seed": Shape("gaussian", 1_000, 120, 5, correlation=0.0, standard_example=True),
    "pt_gauss_tall": Shape("gaussian", 20_000, 300, 5),
    "pt_gauss_wide": Shape("gaussian", 1_000, 5_000, 5),
    "pt_binom": Shape("binomial", 1_500, 100, 3),
    "pt_cox": Shape("cox", 1_500, 100, 3),
}


@dataclass(frozen=True)
class Workload:
    """`y` is rows by responses: class codes if multinomial, time and event if Cox."""

    family: Family
    x: Matrix
    y: Floats
    groups: Ints


def simulate(shape: Shape, seed: int) -> tuple[Workload, Workload]:
    """Rows to fit, and new rows from the same model."""
    rng = np.random.default_rng([seed, shape.n_rows, shape.n_columns])
    x, groups = _features(shape, shape.n_rows, rng), _groups(shape, shape.n_rows)
    coefficients, order = _coefficients(shape, rng)
    spread = _link(x, coefficients, groups).std()

    def with_response(x: Matrix, groups: Ints) -> Workload:
        link = _link(x, coefficients, groups)
        if shape.standard_example:
            y = link + 20 * rng.standard_normal(len(link))
        else:
            y = _response(shape.family, shape.signal * link / spread, x[:, order[20:23]], rng)
        return Workload(shape.family, x, y.astype(float).reshape(len(link), -1), groups)

    n_new = min(shape.n_rows, _MOST_NEW_ROWS)
    training = with_response(x, groups)
    return training, with_response(_features(shape, n_new, rng), _groups(shape, n_new))


def _features(shape: Shape, n_rows: int, rng: np.random.Generator) -> Matrix:
    size, rho = (n_rows, shape.n_columns), shape.correlation
    if shape.density is not None:
        return scipy.sparse.random_array(
            size, density=shape.density, format="csc", rng=rng, data_sampler=rng.standard_normal
        )
    x = np.asfortranarray(rng.standard_normal(size))
    for j in range(1, shape.n_columns):
        x[:, j] *= np.sqrt(1 - rho**2)
        x[:, j] += rho * x[:, j - 1]
    return x


def _groups(shape: Shape, n_rows: int) -> Ints:
    if not shape.uneven:
        return np.arange(n_rows) % shape.n_groups
    ends = np.cumsum(1 / np.arange(1, shape.n_groups + 1))
    return np.searchsorted(ends / ends[-1], (np.arange(n_rows) + 0.5) / n_rows)


def _coefficients(shape: Shape, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """A row for each group, and the order in which columns were given an effect."""
    coefficients = np.zeros((shape.n_groups, shape.n_columns))
    if shape.standard_example:
        for number, row in enumerate(coefficients, 1):
            row[:10] = 3 * number
            row[10 * number : 10 * number + 10] = 3
        return coefficients, np.arange(shape.n_columns)
    order = rng.permutation(shape.n_columns)
    # A sparse column touches few rows, so it takes many to give most rows a signal.
    shared = order[: 15 if shape.density is None else shape.n_columns // 40]
    coefficients[:, shared] = rng.choice([-1, 1], len(shared)) * rng.uniform(0.5, 1.5, len(shared))
    for group, row in enumerate(coefficients):
        own = order.take(len(shared) + 5 * group + np.arange(5), mode="wrap")
        row[own] = rng.choice([-1, 1], 5)
    return coefficients, order


def _link(x: Matrix, coefficients: Floats, groups: Ints) -> Floats:
    return (x @ coefficients.T)[np.arange(len(groups)), groups]


def _response(family: Family, link: Floats, rivals: Matrix, rng: np.random.Generator) -> np.ndarray:
    """`rivals` are three columns that drive the further classes or responses."""
    n = len(link)
    match family:
        case "gaussian":
            return link + 0.7 * rng.standard_normal(n)
        case "mgaussian":
            return link[:, None] + 0.5 * rivals + 0.7 * rng.standard_normal((n, 3))
        case "binomial":
            return rng.random(n) < 1 / (1 + np.exp(-2 * link))
        case "poisson":
            return rng.poisson(np.exp(0.5 + 0.6 * link))
        case "multinomial":
            return (np.column_stack([1.5 * link, rivals]) + rng.gumbel(size=(n, 4))).argmax(axis=1)
        case "cox":
            event, censoring = rng.exponential(np.exp(-link)), rng.exponential(2.0, n)
            return np.column_stack([np.minimum(event, censoring), event <= censoring])
