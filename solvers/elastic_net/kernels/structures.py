"""The arrays that kernels work on.

The columns are the features and then an indicator for each intercept. A variable is one column's
coefficient for one class, numbered class * columns + column. Rows and columns are padded to whole
vectors, with rows of weight zero and columns that may not enter. The shapes given are one fit's:
`path.follow_paths` takes several, along a leading axis.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import Bools, Floats, Ints

# Unsigned, which spares each use the test for a negative index.
Indices: TypeAlias = NDArray[np.uint32]

# Gives an index or a literal the one integer type for which a kernel is compiled.
signed = cast(Callable[[Any], int], np.int64)


class Columns(NamedTuple):
    """The leading columns as rows of `dense`, then the rest in compressed form, less `mean`.

    `rounded` is `dense` in multiples of `unit`: a quarter of the memory to read. It may be empty.
    """

    dense: Floats
    rounded: NDArray[np.int16]
    unit: Floats
    values: Floats
    rows: Indices
    starts: Ints
    mean: Floats


class Coarse(NamedTuple):
    """Features rounded to multiples of `unit`, as (blocks, pairs of rows, block, 2).

    A product with a vector of norm 1 is off by at most `error`.
    """

    codes: NDArray[np.int8]
    unit: Floats
    error: Floats


class Design(NamedTuple):
    """The columns as one fit sees them. `weights` sum to 1, and are zero on held-out rows."""

    columns: Columns
    weights: Floats
    norm: Floats  # root mean square
    sums: Floats  # weighted, of the values as stored
    gram: Floats  # empty unless the loss is quadratic and this is quicker than the rows
    n_features: int


class RiskSets(NamedTuple):
    """Cox rows by stratum and falling time, so that each risk set is a running sum."""

    order: Indices
    continues: Floats  # 0 where a stratum starts, else 1
    # The rest have an entry an event. Its denominator blends two running sums.
    with_ties: Indices
    without_ties: Indices
    tied_share: Floats
    weight: Floats


class Response(NamedTuple):
    """`y` and `offset` are (classes, rows). `saturated` is the least that the loss could be."""

    family: int
    y: Floats
    offset: Floats
    saturated: Any
    risk_sets: RiskSets
    shrinkage: Floats  # each intercept's ridge towards their average
    shares: Floats  # each intercept's part in that average


class Local(NamedTuple):
    """The loss near one linear predictor. The first four are (classes, rows)."""

    eta: Floats
    residual: Floats  # first derivative
    curvature: Floats  # diagonal of the second
    mean: Floats
    denominators: Floats
    running: Floats


class Penalty(NamedTuple):
    """An entry a variable. `block` variables share one norm."""

    lasso: Floats
    ridge: Floats
    lower: Floats
    upper: Floats
    unit: Floats  # scales a gradient to that of a standardised column
    allowed: Bools
    block: int


class Point(NamedTuple):
    """The coefficients, the loss's gradient, and the working set with its blocks side by side."""

    beta: Floats
    gradient: Floats
    gradient_at_zero: Floats
    forecast: Floats  # of the gradient at the next solution
    members: Indices
    seat: Ints  # a variable's place among the members, or -1
    # Scratch. The last two are the same memory.
    picked: Indices
    marks: Bools
    mark_words: Ints


class Step(NamedTuple):
    """An entry a member. `moves` and `changes` are the last few steps and their change of slope."""

    role: NDArray[np.int8]
    slope: Floats
    low: Floats
    high: Floats
    drift: Floats
    direction: Floats
    origin: Floats
    diagonal: Floats
    overlap: Floats  # the column as stored, times the curvature
    moves: Floats
    changes: Floats
    pair_terms: Floats


class Factor(NamedTuple):
    """A lower triangle M such that M'M inverts the Hessian of `variables`."""

    matrix: Floats
    variables: Indices
    holds: Bools
    panel: Floats  # scratch, (classes, 4, rows)
    pairs: Floats  # scratch, (rows, 2)
    vectors: Floats  # scratch, (8, capacity)


class Request(NamedTuple):
    """One fit's settings, with an entry a feature in each array."""

    factors: Floats
    spread: Floats  # the scale on which a coefficient is penalised; 0 for a constant column
    lower: Floats
    upper: Floats
    en_alpha: float
    scale_ridge: bool
    relative_lambdas: bool  # the lambdas are shares of the largest, and the path may end early
    n_lambdas: int
    relax: bool
    tolerance: float
    max_iter: int


class Trace(NamedTuple):
    """The solutions so far: each one's non-zero variables, in turn. Relaxed fits come last."""

    deviance: Floats
    converged: Bools
    starts: Ints
    lambdas: Floats
    variables: Indices
    values: Floats
    ever_active: Bools
    # The last three solutions in full, to extrapolate from.
    recent_lambdas: Floats
    recent_betas: Floats
    recent_gradients: Floats


STATE = np.dtype(
    [
        # Along the path.
        ("stage", np.int64),
        ("index", np.int64),  # solutions recorded
        ("n_fitted", np.int64),  # lambdas on the path
        ("n_recent", np.int64),
        ("ending", np.int64),
        ("lam_max", np.float64),
        ("null_deviance", np.float64),
        ("loss_at_zero", np.float64),
        ("has_ridge", np.bool_),
        ("may_separate", np.bool_),
        ("screening", np.bool_),  # coarse products still spare enough exact ones
        ("rough", np.bool_),  # gradients outside the working set are coarse
        # When to stop.
        ("threshold", np.float64),  # on the violation
        ("path_threshold", np.float64),
        ("gap", np.float64),  # on the gain that is left
        ("rounding", np.float64),  # in a gradient
        ("slack", np.float64),  # rounding in the objective
        # At one lambda.
        ("lam", np.float64),
        ("loss", np.float64),
        ("shrinkage_loss", np.float64),
        ("least_violation", np.float64),
        ("size", np.int64),  # of the working set
        ("block", np.int64),  # as the penalty's
        ("steps", np.int64),
        ("idle_steps", np.int64),
        ("checked_at", np.int64),  # the step after which the other variables were last checked
        ("solving", np.bool_),
        ("predicting", np.bool_),  # the next step follows the forecast
        ("rounded", np.bool_),  # the loss and the gradient are those of the rounded columns
        ("moved", np.bool_),
        ("converged", np.bool_),
        # The metric.
        ("factored", np.bool_),
        ("building", np.bool_),
        ("refresh", np.bool_),
        ("quasi_newton", np.bool_),  # the last step began a pair
        ("rank", np.int64),
        ("n_pairs", np.int64),
        ("n_diagonal", np.int64),
        ("factored_lam", np.float64),
        ("mean_curvature", np.float64),
        ("step_scale", np.float64),
        ("patience", np.float64),  # how many plain steps a step with the factor may cost
        # Costs, in matrix entries read.
        ("work", np.float64),  # since the last pause
        ("pass_cost", np.float64),
        ("debt", np.float64),  # of the steps that a fresh factor might have spared
    ],
    align=True,
)
# A record of STATE: all that a paused fit needs, beside its arrays, to go on.
State: TypeAlias = Any
