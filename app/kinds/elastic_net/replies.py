"""The shapes of an elastic net's answers."""

from pydantic import Field

from app.kinds.elastic_net.options import NamedCoefficients, Prediction
from app.schema import Schema
from app.tables.labels import Label
from solvers.elastic_net.model import Family, Measure
from solvers.elastic_net.results import Ending


class ElasticNetSummary(Schema):
    """The main figures of an elastic net."""

    family: Family
    """The kind of response."""
    classes: list[Label] | None
    """The labels of a `binomial` or `multinomial` response."""
    event: Label | None = Field(title="Event label")
    """The label whose probability (`binomial`) or hazard (`cox`) is modelled."""
    n_rows: int
    """The rows that were fitted."""
    n_dropped: int = Field(title="Rows dropped")
    """The rows left out for missing values."""
    n_filled: int = Field(title="Rows filled in")
    """The rows in which a missing value was filled in."""
    n_columns: int
    """The features, after categories and interactions are expanded."""
    n_selected: int | None = Field(title="Columns selected")
    """The columns with a non-zero coefficient at `lambda.min`, or in a single fit."""
    n_lambdas: int
    """The length of the path."""
    lambda_min: float | None
    """The lambda with the best cross-validated score."""
    lambda_1se: float | None
    """The largest lambda within one standard error of that score."""
    gamma_min: float | None
    """With `relax`: the gamma with the best score."""
    measure: Measure | None
    """What cross-validation scored."""
    cv_score: float | None
    """The score at `lambda.min`."""
    converged: bool
    """Whether every fit, in every fold, met `tolerance`."""


class _AtPoint(Schema):
    lambda_: float = Field(alias="lambda")
    """The lambda that was used."""
    gamma: float | None = None
    """With `relax`: the gamma that was used."""


class ElasticNetCoefficients(_AtPoint):
    """The coefficients at one lambda."""

    coefficients: NamedCoefficients
    """By column, on the original scale; by class or response first if there are several."""


class ElasticNetPredictions(_AtPoint):
    """Predictions at one lambda."""

    times: list[float] | None = None
    """For `type=survival`: the times that each row's list follows."""
    predictions: list[Prediction]
    """An entry for each row, keyed by class or response if there are several. It is null for a row
    that `missing` leaves out."""


class ElasticNetHeldOutRow(Schema):
    """A training row, predicted by the model that was fitted without its fold."""

    row: int
    """The row's number in the dataset, counted from 1."""
    fold: Label
    """Its fold: counted from 1, or its value in `fold_column`."""
    prediction: Prediction
    """The out-of-fold prediction."""


class ElasticNetHeldOut(_AtPoint):
    """Out-of-fold predictions at one lambda."""

    predictions: list[ElasticNetHeldOutRow]
    """An entry for each row that was fitted."""


class ElasticNetAssessment(_AtPoint):
    """Each of the family's measures at one lambda; null if these rows leave it undefined."""

    n_rows: int
    """The rows that were scored."""
    weighted: bool
    """Whether the rows had the model's `weights` column, which then weights every measure."""
    deviance: float | None
    """The mean deviance."""
    mse: float | None = None
    """The mean squared error, summed over classes or responses."""
    mae: float | None = None
    """The mean absolute error, summed over classes or responses."""
    class_: float | None = Field(None, alias="class")
    """The share of rows misclassified."""
    auc: float | None = None
    """The area under the ROC curve."""
    C: float | None = None
    """Harrell's concordance."""
    confusion: dict[str, dict[str, int]] | None = None
    """Counts of rows by true class, then predicted class."""


class ElasticNetPath(Schema):
    """The fits along the path, from the largest lambda down."""

    lambda_: list[float] = Field(alias="lambda")
    """The penalty's strength."""
    df: list[int]
    """The number of columns with a non-zero coefficient."""
    deviance_ratio: list[float | None]
    """The share of the null deviance that the fit explains."""
    relaxed_deviance_ratio: list[float | None] | None = None
    """With `relax`: the same for the unpenalised refit."""
    null_deviance: float | None
    """The mean deviance of the model without features."""
    converged: list[bool]
    """Whether the fit met `tolerance`."""
    ending: Ending
    """Why the path ended: every lambda was fitted (`complete`), over 99.9% of the deviance was
    explained (`saturated`), the fit stopped improving (`no_gain`), or no feature could enter
    (`nothing_to_fit`)."""


class ElasticNetGammaCurve(Schema):
    """The cross-validation curve of a relaxed fit at one gamma."""

    gamma: float
    """The share of the penalised fit in the blend."""
    mean: list[float | None]
    """The mean score at each lambda."""
    se: list[float | None]
    """Its standard error."""


class ElasticNetCV(Schema):
    """The cross-validation curve."""

    measure: Measure
    """What was scored. Larger is better for `auc` and `C`, and smaller for the rest."""
    nfolds: int
    """The number of folds that were scored."""
    lambda_: list[float] = Field(alias="lambda")
    """The path's lambdas."""
    df: list[int]
    """The number of columns with a non-zero coefficient."""
    mean: list[float | None]
    """The folds' mean score; with `relax`, at `gamma_min`."""
    se: list[float | None]
    """Its standard error."""
    lambda_min: float
    """The largest lambda with the best mean."""
    lambda_1se: float
    """The largest lambda within one standard error of the best mean."""
    gamma_min: float | None = None
    """With `relax`: the gamma that goes with `lambda_min`."""
    gamma_1se: float | None = None
    """With `relax`: the gamma that goes with `lambda_1se`."""
    relaxed: list[ElasticNetGammaCurve] | None = None
    """With `relax`: the curve at each gamma."""
