"""The query options and the replies of a boosting model."""

from typing import Literal

from pydantic import Field

from app.kinds.gbev.noise import Source
from app.schema import Schema
from app.tables.labels import Label
from app.tables.spec import EncodingOptions
from solvers.gbev.settings import Measure, Method


class GbevTreeOptions(Schema):
    first_tree: int = Field(1, ge=1)
    """The first tree to use, counted from 1. The intercept goes with tree 1."""
    last_tree: int | None = Field(None, ge=1)
    """The last tree to use. Default: the model's last."""


class GbevPredictOptions(GbevTreeOptions, EncodingOptions):
    inputs: Literal["observed", "true"] = "observed"
    """Whether the rows hold measurements as noisy as the training rows', or true values."""


class GbevDependenceOptions(GbevTreeOptions):
    features: list[str] = Field(min_length=1, max_length=2)
    """A feature to vary. Repeat it for a surface over two."""
    ngrid: int | None = Field(None, ge=2, le=2500)
    """Grid points along each number; 2,500 in all at most. Default: 50 for one feature, 20 for
    two."""


class GbevPlotOptions(Schema):
    features: list[str] = Field([], max_length=2)
    """For `partial-dependence`: one feature for its curve, or two for their surface. Default: the
    curves of the most important features."""


class GbevErrorsUsed(Schema):
    """The error model that the fit used. Vectors and matrices follow the order of `features`."""

    source: Source
    """Where `sigma_me` came from."""
    features: list[str]
    """The noisy features."""
    sigma_me: list[list[float]]
    """The error covariance of one measurement, in its own units."""
    intercept: list[float] | None
    """From validation rows: a measurement is `intercept` + `slope` * the true value + error."""
    slope: list[float] | None
    """From validation rows: see `intercept`."""
    mixture: Literal["given", "estimated"]
    """Where `p_comp`, `mu` and `sigma_x` came from."""
    p_comp: list[float]
    """The share of each normal component of the true values."""
    mu: list[list[float]]
    """Each component's means, where every column in `conditioned_on` is zero."""
    sigma_x: list[list[list[float]]]
    """Each component's covariance matrix."""
    conditioned_on: dict[str, list[float]]
    """The exact columns that predict the true values, with their slope for each feature."""


class GbevSummary(Schema):
    """The main figures of a boosting model."""

    method: Method
    """The loss that was fitted."""
    event: Label | None
    """Under `logLike`, the label whose probability is predicted."""
    n_rows: int
    """The rows that were fitted."""
    n_dropped: int
    """The rows left out for missing values or a weight of zero."""
    n_filled: int
    """The rows in which a missing value was filled in."""
    n_trees: int
    """The trees in the model."""
    measure: Measure
    """What the losses measure."""
    training_loss: float
    """The loss on the training rows after the last tree."""
    best_round: int | None
    """The number of trees with the lowest cross-validated loss."""
    cv_loss: float | None
    """That loss."""
    error_model: GbevErrorsUsed
    """The error model that the fit used."""


class _TreeRange(Schema):
    first_tree: int
    """The first tree used."""
    last_tree: int
    """The last tree used."""


class _FromInputs(_TreeRange):
    inputs: Literal["observed", "true"]
    """How the noisy features were read."""


class GbevPredictions(_FromInputs):
    """Predictions of a boosting model."""

    predictions: list[float | None]
    """Each row's mean, or probability of the event; null for a row that `missing` leaves out."""


class GbevAssessment(_FromInputs):
    """How well a boosting model predicts new rows."""

    n_rows: int
    """The rows that were scored."""
    weighted: bool
    """Whether the rows had the model's `weights` column, which then weights every measure."""
    mse: float | None
    """The mean squared error; under `logLike`, the Brier score."""
    deviance: float | None
    """Under `logLike`, the mean deviance."""


class _ByRound(Schema):
    measure: Measure
    """What the loss measures."""
    round: list[int]
    """Numbers of trees, `interm_pred` apart."""


class GbevTrainingLoss(_ByRound):
    """The loss on the training rows as trees are added."""

    loss: list[float]
    """The loss at each round."""


class GbevCv(_ByRound):
    """The held-out loss as trees are added."""

    mean: list[float]
    """The loss at each round, averaged over folds."""
    se: list[float]
    """Its standard error."""
    best_round: int
    """The round with the lowest loss."""


class GbevHeldOutRow(Schema):
    """A training row, predicted by the trees that were grown without its fold."""

    row: int
    """The row's number in the dataset, counted from 1."""
    fold: Label
    """Its fold: counted from 1, or its value in `fold_column`."""
    prediction: float
    """The mean or probability, given the row's measurements."""


class GbevHeldOut(Schema):
    """Out-of-fold predictions at the best round."""

    round: int
    """The number of trees."""
    predictions: list[GbevHeldOutRow]
    """An entry for each row that was fitted."""


class GbevImportance(_TreeRange):
    """How much each feature matters."""

    importance: dict[str, float]
    """Each feature's share of the fall in training loss that splits made, largest first."""


class GbevDependence(_TreeRange):
    """The mean or probability as true values are set, averaged over the other features."""

    features: list[str]
    """The features that were varied."""
    grid: list[list[Label]]
    """For each of them, its values or categories."""
    values: list[float] | list[list[float]]
    """An entry for each value of the first feature; with two, a list along the second."""


class GbevNode(Schema):
    """One node of a tree."""

    tree: int
    """The tree, counted from 1."""
    node: int
    """The root is 1, and the children of node k are 2k (left) and 2k + 1 (right)."""
    feature: str | None
    """The column that the node splits on; null for a leaf."""
    cut: float | None
    """Values above this go right."""
    value: float
    """What a leaf adds to the fit; on the logit scale under `logLike`."""
    size: float
    """The expected number of training rows in the node when it was grown."""
    gain: float | None
    """The split's fall in the weighted mean squared residual."""


class GbevTrees(Schema):
    """The trees as a table. The fit at true values is `intercept` plus one leaf of each tree."""

    intercept: float
    """The value before any tree; on the logit scale under `logLike`."""
    items: list[GbevNode]
    """The nodes, tree by tree."""
    next: int | None
    """If the table was cut short for size, the `first_tree` that continues it."""
