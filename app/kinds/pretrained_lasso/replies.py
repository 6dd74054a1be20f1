"""The shapes of a pretrained lasso's answers. A "group" is also a class, response or time point."""

from pydantic import Field

from app.kinds.elastic_net.options import NamedCoefficients, Prediction, S
from app.kinds.elastic_net.replies import ElasticNetHeldOutRow, ElasticNetPath
from app.kinds.pretrained_lasso.queries import Component
from app.schema import Schema
from app.tables.labels import Label
from solvers.elastic_net import Family, Measure
from solvers.pretrained_lasso import UseCase


class PretrainedSummary(Schema):
    """The main figures of a pretrained lasso."""

    use_case: UseCase
    """What has a model of its own."""
    family: Family
    """The kind of response."""
    classes: list[Label] | None
    """The labels of a `binomial` or `multinomial` response."""
    event: Label | None
    """The label whose probability (`binomial`) or hazard (`cox`) is modelled."""
    n_rows: int
    """The rows that were fitted."""
    n_dropped: int
    """The rows left out for missing values."""
    n_filled: int
    """The rows in which a missing value was filled in."""
    n_columns: int
    """The features, after categories and interactions are expanded."""
    n_groups: int
    """The groups, classes, responses or time points."""
    n_small_groups: int
    """Those with no second stage, which the overall model predicts."""
    overall_lambda: float | None
    """The lambda at which the overall model pretrains the others."""
    alpha_hat: float | None
    """The alpha with the best cross-validated score."""
    measure: Measure
    """What cross-validation scores."""
    cv_pretrained: float | None
    """The pretrained models' score over all rows, at `alpha_hat`."""
    cv_individual: float | None
    """The individual models' score over all rows."""
    cv_overall: float | None
    """The overall model's score over all rows."""
    converged: bool
    """Whether every fit, in every fold, met `tolerance`."""


class _OfComponent(Schema):
    alpha: float | dict[str, float] | None
    """The alpha that was used: by group if it varies, and null for the overall model."""
    component: Component
    """Which models answered."""
    warnings: list[str] = []
    """Options that had no effect."""


class _AtLambda(_OfComponent):
    s: S
    """The `s` that was asked for."""


class PretrainedPredictions(_AtLambda):
    """Predictions of one component."""

    times: list[float] | None = None
    """For `type=survival`: the times that each row's list follows."""
    predictions: list[Prediction | dict[str, Label | None]]
    """An entry for each row, keyed by class or response if there are several. It is null for a row
    that `missing` leaves out."""


class PretrainedHeldOutRow(ElasticNetHeldOutRow):
    """A training row, predicted by the two stages that were fitted without its fold."""

    group: Label | None = None
    """For `input_groups`: its group."""
    prediction: Prediction | dict[str, Label]  # type: ignore[assignment]
    """The out-of-fold prediction."""


class PretrainedHeldOut(_AtLambda):
    """Out-of-fold predictions of one component."""

    predictions: list[PretrainedHeldOutRow]
    """An entry for each row that was fitted."""


class PretrainedCoefficients(_AtLambda):
    """Coefficients that reproduce the linear predictor."""

    lambda_: dict[str, float] = Field(alias="lambda")
    """The lambda that was used for each group."""
    gamma: dict[str, float] | None = None
    """With `relax`: the gamma that was used for each group."""
    coefficients: dict[str, NamedCoefficients]
    """By group, then by class if there are several, then by column, on the original scale."""


class PretrainedSupport(_AtLambda):
    """The features with a non-zero coefficient."""

    common: list[str]
    """Those that the overall model chose (in a time series, the first model). For individual
    models, those that over half of the groups chose."""
    groups: dict[str, list[str]]
    """The others that each group uses. One with no second stage uses the overall model at `s`."""


class PretrainedPath(ElasticNetPath):
    """One model's path, and its cross-validation curve if it has one."""

    mean: list[float | None] | None = None
    """The folds' mean score at each lambda; with `relax`, at the best gamma."""
    se: list[float | None] | None = None
    """Its standard error."""
    lambda_min: float | None = None
    """The largest lambda with the best mean."""
    lambda_1se: float | None = None
    """The largest lambda within one standard error of the best mean."""


class PretrainedOverallPath(PretrainedPath, _OfComponent):
    """The path of the overall model."""


class PretrainedPaths(_OfComponent):
    """The paths of the second stage."""

    groups: dict[str, PretrainedPath | None]
    """By group; null for one that has no second stage."""


class PretrainedScores(Schema):
    """One component's scores; null where the rows leave the measure undefined."""

    overall: float | None
    """Over all rows. For Cox it equals `weighted_mean`."""
    mean: float | None
    """The mean of the groups' scores."""
    weighted_mean: float | None
    """That mean, weighted by the groups' sizes."""
    groups: dict[str, float | None]
    """Each group's score."""


class PretrainedScoresByAlpha(Schema):
    """The pretrained models' scores, each a list along `alpha`."""

    overall: list[float | None]
    """Over all rows. For Cox it equals `weighted_mean`."""
    mean: list[float | None]
    """The mean of the groups' scores."""
    weighted_mean: list[float | None]
    """That mean, weighted by the groups' sizes."""
    groups: dict[str, list[float | None]]
    """Each group's score."""


class PretrainedGain(Schema):
    """How much better the pretrained models score. Positive means that pretraining helped."""

    estimate: float | None
    """The mean difference over the outer folds."""
    se: float | None
    """Its standard error, allowing for the training rows that the folds share."""
    lower: float | None
    """The lower end of a 95% interval."""
    upper: float | None
    """Its upper end."""


class PretrainedGains(Schema):
    """The gain over one other component."""

    overall: PretrainedGain
    """Over all rows."""
    groups: dict[str, PretrainedGain]
    """In each group."""
    helped: list[str]
    """The groups whose interval lies above zero."""
    harmed: list[str]
    """The groups whose interval lies below zero."""


class PretrainedOuter(Schema):
    """Scores on rows that had no part in choosing alpha or any lambda."""

    nfolds: int
    """The number of outer folds."""
    alpha_hat: list[float]
    """The alpha chosen without each of them."""
    overall: PretrainedScores | None
    """The overall model. A time series has none."""
    individual: PretrainedScores
    """Each group fitted alone."""
    pretrained: PretrainedScores
    """The pretrained models, at one alpha."""
    varying: PretrainedScores
    """The pretrained models, each at its own best alpha."""
    gain_over_individual: PretrainedGains
    """The pretrained models against the individual ones."""
    gain_over_overall: PretrainedGains | None
    """The pretrained models against the overall one."""


class PretrainedCV(Schema):
    """Cross-validated scores, with every model at its `lambda.min`."""

    measure: Measure
    """What was scored. Larger is better for `auc` and `C`, and smaller for the rest."""
    sizes: dict[str, int]
    """Each group's number of rows."""
    alpha: list[float]
    """The values that were tried."""
    alpha_hat: float
    """The best of them."""
    alpha_hat_by_group: dict[str, float | None]
    """Each group's own best; null where alpha makes no difference."""
    overall: PretrainedScores | None
    """The overall model. A time series has none."""
    individual: PretrainedScores
    """Each group fitted alone."""
    pretrained: PretrainedScoresByAlpha
    """The pretrained models. The best of many scores is a little optimistic."""
    outer: PretrainedOuter | None
    """With `outer_folds`: the comparison without that optimism."""


class PretrainedAssessed(PretrainedScores):
    """One component's scores on new rows."""

    support_size: int
    """The number of features that any of its models uses."""
    common_support_size: int
    """How many of them `support` lists as common."""


class PretrainedAssessedByAlpha(PretrainedScoresByAlpha):
    """The pretrained models' scores on new rows, each a list along `alpha`."""

    support_size: list[int]
    """The number of features that any of the models uses."""
    common_support_size: list[int]
    """How many of them `support` lists as common."""


class PretrainedAssessment(Schema):
    """The table of `cv`, on new rows."""

    measure: Measure
    """What was scored. Larger is better for `auc` and `C`, and smaller for the rest."""
    n_rows: int
    """The rows that were scored."""
    weighted: bool
    """Whether the rows had the model's `weights` column, which then weights every score."""
    s: S
    """The `s` that was asked for."""
    alpha: list[float] | float | dict[str, float]
    """The spec's alphas; or the one that the query picked, by group if it varies."""
    alpha_hat: float | None
    """The choice of cross-validation on the training rows."""
    alpha_hat_by_group: dict[str, float | None] | None
    """Its choice for each group; null where alpha makes no difference."""
    overall: PretrainedAssessed | None
    """The overall model. A time series has none."""
    individual: PretrainedAssessed
    """Each group fitted alone."""
    pretrained: PretrainedAssessedByAlpha | PretrainedAssessed
    """The pretrained models: lists along `alpha`, or numbers if the query picked an alpha."""
