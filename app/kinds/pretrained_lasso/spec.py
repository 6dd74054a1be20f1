"""The spec of a pretrained lasso."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from app.kinds.elastic_net.options import S
from app.kinds.elastic_net.spec import PenalisedSpec
from app.schema import Schema
from solvers.pretrained_lasso import DEFAULT_ALPHAS, AlphaChoice, UseCase

MOST_ALPHAS = 101
MOST_GROUPS = 2000
MOST_OUTER_FOLDS = 20
# With a `lambda` this short, held-out predictions and baseline hazards are kept at every value.
MOST_LISTED = 20

Alpha: TypeAlias = Annotated[float, Field(ge=0, le=1)]
_Alphas: TypeAlias = Annotated[list[Alpha], Field(min_length=1, max_length=MOST_ALPHAS)]


class Reuse(Schema):
    """Stored models, by id or alias, fitted on the same dataset with the same settings."""

    overall: str | None = Field(None, max_length=200)
    """A `pretrained_lasso` whose overall model is taken over, or a plain `elastic_net`."""
    individual: str | None = Field(None, max_length=200)
    """A `pretrained_lasso` whose individual models are taken over."""


class PretrainedLassoSpec(PenalisedSpec):
    """One model for all rows, then one for each group that starts from it, as in R's ptLasso."""

    kind: Literal["pretrained_lasso"]
    """Which model to fit."""
    use_case: UseCase = "input_groups"
    """What gets a model of its own: each value of `groups` (`input_groups`), each class of the
    response (`target_groups`), each of several responses (`multiresponse`), or each of several
    responses in order of time (`time_series`)."""
    groups: str | None = None
    """For `input_groups`: the column that says which group a row is in."""
    alpha: Alpha | _Alphas = list(DEFAULT_ALPHAS)
    """From 0, where the groups only adjust the overall model, to 1, where they ignore it. Give a
    list to choose from by cross-validation."""
    overall_lambda: S = "lambda.1se"
    """Where the overall model is taken to pretrain the others: `lambda.1se`, `lambda.min` or a
    number. In a time series it applies to each earlier model."""
    group_intercepts: bool | None = None
    """For `input_groups`: whether the overall model has an unpenalised intercept for each group.
    Default: true, unless `reuse` names an overall model that has none."""
    alphahat_choice: AlphaChoice = "overall"
    """What chooses alpha: the score over all rows (`overall`), or the `mean` of the groups' scores,
    in which small groups count as much as large ones."""
    outer_folds: int | None = Field(None, ge=2, le=MOST_OUTER_FOLDS)
    """Repeat the whole fit without each of this many folds, to learn without bias whether
    pretraining helps, and for which groups. It takes about that many times longer."""
    reuse: Reuse | None = None
    """Stored models whose fits are taken over."""
    features_by_time: dict[str, list[str | None]] = {}
    """For `time_series`: features that differ by time point, each with its column for each response
    (null where it has none), such as `{"bp": ["bp1", "bp2", "bp3"]}`. Other features are used at
    every time point."""

    @property
    def alphas(self) -> list[float]:
        return sorted(set(self.alpha)) if isinstance(self.alpha, list) else [self.alpha]

    def models_used(self) -> list[str]:
        named = [self.reuse.overall, self.reuse.individual] if self.reuse else []
        return [name for name in dict.fromkeys(named) if name is not None]
