"""The spec of a boosting model with errors in variables."""

from typing import Annotated, Literal

from pydantic import Field

from app.kinds.spec import Spec
from app.schema import Schema
from solvers.gbev.settings import MOST_MC, MOST_NOISY_COLUMNS, MOST_ROUNDS, Measure, Method

MOST_GIVEN_COMPONENTS = 100
MOST_REPLICATES = 50
MOST_DEPTH = 8

_Vector = Annotated[list[float], Field(max_length=MOST_NOISY_COLUMNS)]
_Matrix = Annotated[list[_Vector], Field(max_length=MOST_NOISY_COLUMNS)]
_Replicates = Annotated[list[str], Field(min_length=2, max_length=MOST_REPLICATES)]


class GbevErrorModel(Schema):
    """What is measured with error. Give `columns` with `sigma_me`, `replicates` or `validation`."""

    columns: list[str] | None = Field(None, min_length=1, max_length=MOST_NOISY_COLUMNS)
    """The noisy columns, in the order of the rows of `sigma_me`."""
    sigma_me: _Matrix | None = None
    """The covariance matrix of the errors: variances, not standard deviations. `[[0.25]]` for one
    column; zero means that a column is exact."""
    replicates: dict[str, _Replicates] | None = Field(
        None, min_length=1, max_length=MOST_NOISY_COLUMNS
    )
    """For each true quantity, under a name of your choice, the columns that measure it:
    `{"x": ["w1", "w2"]}`. A row needs one of them. Columns at the same place in different lists
    were measured together, so their errors may correlate."""
    validation: dict[str, str] | None = Field(None, min_length=1, max_length=MOST_NOISY_COLUMNS)
    """For each noisy column, the column of its true values, blank where they are not known:
    `{"w": "x_true"}`."""
    mu: list[_Vector] | None = Field(None, min_length=1, max_length=MOST_GIVEN_COMPONENTS)
    """If the true values are a known mixture of normals, each component's means. Default: the
    mixture is estimated."""
    sigma_x: list[_Matrix] | None = Field(None, min_length=1, max_length=MOST_GIVEN_COMPONENTS)
    """With `mu`, each component's covariance matrix."""
    p_comp: list[float] | None = Field(None, min_length=1, max_length=MOST_GIVEN_COMPONENTS)
    """With `mu`, each component's share. They sum to 1; one component needs none."""


class GbevSpec(Spec):
    """Boosted trees that estimate the response at the true values of noisy features."""

    kind: Literal["gbev"]
    """Which model to fit."""
    error_model: GbevErrorModel
    """Which features are measured with error, and how much. All other features are exact."""
    method: Method | None = None
    """The loss: squared error (`L2`) or the likelihood of a two-label response (`logLike`).
    Default: `logLike` for labels, 0/1 or 1/2, else `L2`."""
    nboost: int | None = Field(None, ge=1, le=MOST_ROUNDS)
    """The number of trees. Default: the number with the lowest cross-validated loss."""
    lambda_: float | None = Field(None, alias="lambda", ge=0, le=1e9)
    """The ridge penalty on each step: the larger, the shorter the steps and the more trees are
    needed. Default: 10 for one feature and 5 for more; under `logLike`, 0.75 / (q * (1 - q)) with
    q the share of events."""
    max_depth: int | None = Field(None, ge=2, le=MOST_DEPTH)
    """The levels of a tree, counting its root: 2 is a stump. Default: 2 for one feature, else 3,
    or 4 under `logLike`."""
    min_split: float | None = Field(None, ge=0, le=1e12)
    """The expected number of rows that a node needs to split. Default: 10."""
    min_bucket: float | None = Field(None, ge=0, le=1e12)
    """The least expected number of rows in a child. Default: 1."""
    s_points: int | None = Field(None, ge=1, le=1000)
    """The random cut points tried for each feature at each node. Default: 4 for one feature under
    `L2`, else 1."""
    max_split_attempts: int | None = Field(None, ge=1, le=1000)
    """How often a cut point is drawn while a child would be under `min_bucket`. Default: 10."""
    cut_jitter: float | None = Field(None, ge=0, le=3)
    """Smoothing: a chosen cut on a noisy feature moves at random by this many standard deviations
    of the true value given its measurement. 0 leaves cuts where they were chosen. Default: 1.4 at
    500 rows, and less with more; if you set `lambda`, 0.7 times the smaller of it and 1."""
    mc: int | None = Field(None, ge=1, le=MOST_MC)
    """The draws of each row's true values that a tree is grown on. Default: 4, or 8 under
    `logLike`."""
    indep_fit_update: bool = True
    """Under `L2`, whether a tree is added to the fit on other draws than it was grown on."""
    interm_pred: int | None = Field(None, ge=1, le=MOST_ROUNDS)
    """The loss is taken every so many rounds. Default: 1 with `nboost`, else 10."""
    type_measure: Measure | None = None
    """The loss that is reported and cross-validated. Default: `mse`, or `deviance` under
    `logLike`."""
    tolerance: float | None = Field(None, gt=0)
    """Ignored with a warning: boosting has no optimality conditions."""
    max_iter: int | None = Field(None, ge=1, le=10_000_000)
    """Ignored with a warning: `nboost` sets the number of rounds."""
