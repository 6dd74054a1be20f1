"""The spec of a treatment-rule model."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from app.kinds.spec import Spec
from solvers.mpersonalized.settings import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOLERANCE,
    Penalty,
    ResponseModel,
)

MOST_GRID_VALUES = 200
MOST_GRID_POINTS = 2500
MOST_STUDIES = 1000
MOST_OUTCOMES = 100
MOST_RULE_FOLDS = 50

RuleProblem: TypeAlias = Literal["meta_analysis", "multiple_outcomes"]
OutcomeType: TypeAlias = Literal["continuous", "binary"]

_Label: TypeAlias = str | bool | int | float
_Lambda = Annotated[float, Field(ge=0, le=1e12)]
_Tau = Annotated[float, Field(ge=1e-6, le=1e6)]
_LISTED = Field(min_length=1, max_length=MOST_GRID_VALUES)
_Lambdas: TypeAlias = _Lambda | Annotated[list[_Lambda], _LISTED] | None
_Count: TypeAlias = Annotated[int, Field(ge=1, le=MOST_GRID_VALUES)] | None


class RuleSpec(Spec):
    """Rules that say whom to treat, learned together over several studies or several outcomes."""

    kind: Literal["mpersonalized"]
    """Which model to fit."""
    response: str | Annotated[list[str], Field(max_length=MOST_OUTCOMES)] | None = None
    """The outcome's column, or a list of them. Required without `formula`."""
    features: list[str] | None = None
    """The columns a rule may use, all measured before treatment. Required without `formula`."""
    event_level: _Label | dict[str, _Label] | None = None  # type: ignore[assignment]
    """A binary outcome's event: one label, or by outcome. 0/1, 1/2, booleans, yes/no need none."""
    problem: RuleProblem | None = None
    """A rule for each study or for each outcome. Default: `meta_analysis` if `study` is given."""
    study: str | None = None
    """The column that names each row's study, for `meta_analysis`."""
    treatment: str
    """The column of the treatment received."""
    treated: _Label | None = None
    """The label of the treated arm. Required unless the column is 0/1 or boolean."""
    control: _Label | None = None
    """The label of the control arm. Required with over two arms; the others' rows are left out."""
    propensity: str | float | None = None
    """The chance of treatment: a column, a number or `estimate`. Default: the share treated."""
    larger_is_better: bool | dict[str, bool]
    """Whether a larger outcome, or the event of a binary one, is good. One value, or by outcome."""
    outcome_type: OutcomeType | dict[str, OutcomeType] | None = None
    """One value, or by outcome. Default: `binary` for 0/1, 1/2, booleans and two text labels."""
    single_rule: bool = False
    """Fit one rule for all studies or outcomes. Its `penalty` is `lasso` or `none`."""
    penalty: Penalty = "lasso"
    """`GL` selects features jointly, `fused` pulls rules together, `SL` adds a common part."""
    alpha: float | None = Field(None, ge=0, le=1)
    """The lasso's share of `lambda1` in the `SGL` penalties. Default: 0.95."""
    lambda1: _Lambdas = None
    """The strength of selection: a number or a list. Default: a grid down from no features."""
    lambda2: _Lambdas = None
    """The strength of fusion: a number or a list. Default: a grid down from equal rules."""
    tau0: _Tau | Annotated[list[_Tau], _LISTED] | None = None
    """For `SGL+SL`, the cost of leaving the common rule. Default: a grid from 0.01 to 100."""
    single_rule_lambda: _Lambdas = None
    """The strength of a single rule's lasso: a number or a list. Default: a grid."""
    num_lambda1: _Count = None
    """The size of the default `lambda1` grid. Default: 10."""
    num_lambda2: _Count = None
    """The size of the default `lambda2` grid. Default: 10."""
    num_tau0: _Count = None
    """The size of the default `tau0` grid. Default: 11."""
    num_single_rule_lambda: _Count = None
    """The size of the default `single_rule_lambda` grid. Default: 50."""
    eff_aug: bool = True
    """Subtract an outcome model's prediction from each outcome, for less noisy contrasts."""
    response_model: ResponseModel | None = None
    """The outcome model: a cross-validated `lasso` (default), or `linear` without penalty."""
    contrast_folds: int | None = Field(None, ge=2, le=MOST_RULE_FOLDS)
    """The folds of the outcome and propensity lassos. Default: 10."""
    nfolds: int = Field(5, ge=0, le=MOST_RULE_FOLDS)
    """The folds that choose the penalty and estimate the value, or 0 for neither."""
    tolerance: float = Field(DEFAULT_TOLERANCE, ge=1e-12, le=0.01)
    """The largest violation of the optimality conditions, as a share of the largest lambda."""
    max_iter: int = Field(DEFAULT_MAX_ITER, ge=1, le=10_000_000)
    """The most sweeps over the features at one point of the grid."""
