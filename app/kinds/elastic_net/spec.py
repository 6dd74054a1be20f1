"""The spec of an elastic net, and the part of it that the pretrained lasso shares."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from app.kinds.spec import Spec
from app.tables.formula import formula_response
from app.tables.spec import SurvivalResponse
from solvers.elastic_net.model import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOLERANCE,
    LARGEST_VALUE,
    Family,
    Measure,
    Ties,
)

DEFAULT_NLAMBDA = 100
MOST_LAMBDAS = 1000

Lambda: TypeAlias = Annotated[float, Field(ge=0, le=LARGEST_VALUE)]
Lambdas: TypeAlias = Annotated[list[Lambda], Field(min_length=1, max_length=MOST_LAMBDAS)]
_Factor: TypeAlias = Annotated[float, Field(ge=0, le=LARGEST_VALUE)] | Literal["inf"]
_Lower: TypeAlias = Annotated[float, Field(le=0)]
_Upper: TypeAlias = Annotated[float, Field(ge=0)]


class PenalisedSpec(Spec):
    family: Family = "gaussian"
    """The kind of response: a number (`gaussian`), two labels (`binomial`), several labels
    (`multinomial`), a count (`poisson`), a time to an event (`cox`) or several numbers
    (`mgaussian`). Left out, it is `cox` for a time and an event."""
    en_alpha: float = Field(1.0, ge=0, le=1)
    """The mix of penalties, from ridge (0) to the lasso (1)."""
    lambda_: Lambda | Lambdas | None = Field(None, alias="lambda")
    """The penalty's strength: a list to fit as the path, or one number. For `elastic_net`, one
    number means no cross-validation. Default: a path made from the data."""
    nlambda: int = Field(DEFAULT_NLAMBDA, ge=1, le=MOST_LAMBDAS)
    """The length of the default path, which ends early once the fit stops improving."""
    lambda_min_ratio: float | None = Field(None, ge=1e-12, lt=1)
    """The default path's last lambda as a share of its first. Default: 0.0001, or 0.01 with fewer
    rows than columns. It stays null in a `pretrained_lasso` whose models differ in that."""
    standardize: bool = True
    """Whether the penalty applies to columns scaled to a standard deviation of 1. Coefficients are
    reported on the original scale either way."""
    penalty_factor: dict[str, _Factor] = {}
    """Multiplies the penalty, by column: 0 always keeps one and `"inf"` excludes it. Others have 1.
    The factors are then scaled to a mean of 1."""
    lower_limits: _Lower | dict[str, _Lower] | None = None
    """The least a coefficient may be, zero or below: one number, or by column."""
    upper_limits: _Upper | dict[str, _Upper] | None = None
    """The most a coefficient may be, zero or above: one number, or by column."""
    type_measure: Measure | None = None
    """What cross-validation scores. `class` is the share misclassified, `auc` is for `binomial` and
    `C` for `cox`. Default: `mse` for `gaussian` and `mgaussian`, otherwise `deviance`."""
    type_multinomial: Literal["ungrouped", "grouped"] | None = None
    """For `multinomial`: `grouped` selects a feature for all classes at once. Default:
    `ungrouped`."""
    cox_ties: Ties | None = None
    """For `cox`: how tied event times are handled. Default: `efron`."""
    strata: str | None = None
    """For `cox`: a column whose every value has its own baseline hazard."""
    relax: bool = False
    """Also refit each set of selected features without a penalty. Cross-validation then chooses
    `gamma`, the blend of the two fits."""
    tolerance: float = Field(DEFAULT_TOLERANCE, ge=1e-14, le=0.1)
    """The largest violation of the optimality conditions, as a share of the largest lambda."""
    max_iter: int = Field(DEFAULT_MAX_ITER, ge=1, le=10_000_000)
    """The most solver steps for one lambda. A fit that runs out of them says so."""

    @model_validator(mode="after")
    def _default_to_cox(self) -> Self:
        if "family" not in self.model_fields_set:
            response = formula_response(self.formula) if self.formula else self.response
            if isinstance(response, SurvivalResponse):
                self.family = "cox"
        return self


class ElasticNetSpec(PenalisedSpec):
    """A lasso, ridge or elastic-net regression, as in R's glmnet."""

    kind: Literal["elastic_net"]
    """Which model to fit."""
    intercept: bool = True
    """Whether to fit an intercept. `cox` never has one."""
    offset: str | list[str] | None = None
    """A column added to the linear predictor, such as log exposure; rows to predict need it too.
    `mgaussian` takes one for each response, and `multinomial` one for each class in sorted
    order."""
