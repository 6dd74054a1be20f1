"""The options and replies of a treatment-rule model."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from app.kinds.mpersonalized.spec import RuleProblem
from app.schema import Schema
from app.tables.labels import Label
from app.tables.spec import EncodingOptions
from solvers.mpersonalized.settings import Penalty

PropensitySource: TypeAlias = Literal["share_treated", "number", "column", "estimate"]


class RulePointOptions(Schema):
    penalty_index: int | None = Field(None, ge=1)
    """A point of `path`, from 1. Default: the cross-validated choice; without one, every point."""


class RulePlotOptions(Schema):
    penalty_index: int | None = Field(None, ge=1)
    """A point of `path`, from 1. Default: the cross-validated choice; without one, the middle."""
    rules: list[str] = Field([], max_length=12)
    """The studies or outcomes to draw; repeat it for several. Default: the largest that fit."""


class RuleAssessOptions(RulePointOptions, EncodingOptions):
    pass


class RulePredictOptions(RuleAssessOptions):
    vote_weights: list[Annotated[float, Field(ge=0, le=1e100)]] = []
    """Repeat it for each rule, in the order of `coef`, to weight `overall`. Default: equal."""


class RulePoint(Schema):
    """A point of the grid. A value that the penalty does not use is null."""

    penalty_index: int
    """Its place in `path`, from 1."""
    lambda1: float | None = None
    """The strength of selection."""
    lambda2: float | None = None
    """The strength of fusion."""
    tau0: float | None = None
    """The cost of leaving the common rule."""
    single_rule_lambda: float | None = None
    """The strength of a single rule's lasso."""


class RuleEstimate(Schema):
    """A mean outcome, or a difference of two, on the outcome's own scale."""

    estimate: float
    """The augmented inverse-probability estimate."""
    se: float | None
    """Its standard error."""
    lower: float | None
    """The lower end of its 95% interval."""
    upper: float | None
    """The upper end of its 95% interval."""


class RuleValue(Schema):
    """The mean outcome under the rule, beside treating everyone and no one."""

    n_rows: int
    """The rows behind the estimates."""
    share_recommended: float
    """The share of them that the rule treats."""
    rule: RuleEstimate
    """If everyone followed the rule."""
    treat_all: RuleEstimate
    """If everyone were treated."""
    treat_none: RuleEstimate
    """If no one were treated."""
    rule_minus_all: RuleEstimate
    """The rule less treating everyone. Negative favours the rule if smaller is better."""
    rule_minus_none: RuleEstimate
    """The rule less treating no one. Negative favours the rule if smaller is better."""


class RuleValues(Schema):
    value: dict[str, RuleValue]
    """By outcome. In a meta-analysis it pools the rows, each under its own study's rule."""
    value_by_study: dict[str, RuleValue] | None
    """By study, in a meta-analysis."""


class RulePropensity(Schema):
    """The chances of treatment that the fit used."""

    source: PropensitySource
    """Where they came from."""
    min: float
    """The smallest."""
    max: float
    """The largest."""


class RuleSummary(Schema):
    """A treatment-rule model in brief."""

    problem: RuleProblem
    """Whether the rules are by study or by outcome."""
    penalty: Penalty
    """The penalty."""
    n_rules: int = Field(title="Rules")
    """How many rules there are."""
    left_out: list[str]
    """The studies or outcomes with one arm, no events or a constant outcome."""
    n_rows: int
    """The rows that were fitted."""
    n_dropped: int
    """The rows left out for missing values, no weight, another arm or their study."""
    n_filled: int
    """The rows with an imputed value."""
    propensity: RulePropensity
    """The chances of treatment that the fit used."""
    n_points: int = Field(title="Grid points")
    """The size of the grid."""
    chosen: RulePoint | None
    """The cross-validated choice, or the only point."""
    n_features_used: int | None
    """The features that some rule uses at that point."""
    value: dict[str, RuleValue] | None
    """The held-out value by outcome; null without cross-validation."""
    converged: bool
    """Whether every fit of the rules converged, those of the folds included."""


class RuleCoefficients(RulePoint):
    """The benefit score's coefficients. A rule treats where the score is above 0.5."""

    coefficients: dict[str, dict[str, float]] | dict[str, float]
    """By study or outcome and then by feature; for a single rule, by feature."""


class RuleCoefficientPath(Schema):
    """The coefficients at every point."""

    path: list[RuleCoefficients]
    """An entry for each point."""


class RulePathPoint(RulePoint):
    """A point of the grid, and the rules there."""

    n_features_used: int
    """The features that some rule uses."""
    converged: bool
    """Whether the fit to all rows converged."""


class RuleGrid(Schema):
    """The penalties that were fitted."""

    path: list[RulePathPoint]
    """An entry for each point. `lambda1` changes fastest."""


class RuleCvPoint(RulePoint):
    """A point of the grid, and its held-out loss."""

    mean: float
    """The mean over the folds."""
    se: float
    """Its standard error."""


class RuleCv(RuleValues):
    """The held-out loss and value. For the value, each fold chose its penalty on the others."""

    nfolds: int
    """The number of folds."""
    chosen: RuleCvPoint
    """The point with the least loss."""
    path: list[RuleCvPoint]
    """An entry for each point."""


class RuleAdvice(Schema):
    """Keyed by study or outcome, unless one rule applies. Null for a row with missing values."""

    benefit_score: dict[str, float | None] | float | None
    """Above 0.5, the rule treats."""
    treatment: dict[str, Label | None] | Label | None
    """The recommended arm, in the data's own labels."""


class RulePrediction(RuleAdvice):
    """Keyed by study or outcome, unless the rule is single. Null for a row with missing values."""

    overall: Label | None
    """The weighted vote of the rules; null if it is tied."""


class RulePredictions(RulePoint):
    """Whom to treat."""

    predictions: list[RulePrediction]
    """An entry for each row."""


class RulePredictionPath(Schema):
    """Predictions at every point."""

    path: list[RulePredictions]
    """An entry for each point."""


class RuleHeldOutRow(Schema):
    """A training row under its own study's rule, fitted and tuned without its fold."""

    row: int
    """Its number in the dataset, from 1."""
    fold: Label
    """Its fold: a number from 1, or its label in `fold_column`."""
    prediction: RuleAdvice
    """Its score and recommended arm."""


class RuleHeldOut(Schema):
    """The recommendations that the value rests on."""

    predictions: list[RuleHeldOutRow]
    """An entry for each row that was fitted."""


class RuleAssessment(RuleValues, RulePoint):
    """The rules on new rows."""

    n_rows: int
    """The rows that were scored."""
    left_out: list[str]
    """The studies that have no rule, or only one arm among these rows."""
    loss: float
    """The loss that cross-validation measures, summed over the studies or outcomes scored."""


class RuleAssessmentPath(Schema):
    """The assessment at every point."""

    path: list[RuleAssessment]
    """An entry for each point."""
