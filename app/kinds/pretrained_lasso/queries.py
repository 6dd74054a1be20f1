"""The query options of a pretrained lasso's answers."""

from typing import Literal, TypeAlias

from pydantic import Field

from app.kinds.elastic_net.options import Gamma, PredictionType, S, Times
from app.kinds.elastic_net.spec import MOST_LAMBDAS
from app.kinds.pretrained_lasso.spec import MOST_GROUPS, Alpha
from app.schema import Schema
from app.tables.spec import EncodingOptions
from solvers.elastic_net import Measure

Component: TypeAlias = Literal["pretrained", "individual", "overall"]


class AlphaOptions(Schema):
    alpha: Alpha | None = None
    """Any alpha that was fitted. Default: `alpha_hat`, the choice of cross-validation."""
    alphatype: Literal["fixed", "varying"] = "fixed"
    """One alpha for all groups (`fixed`), or for each group its own best (`varying`)."""

    @property
    def picks_alpha(self) -> bool:
        return self.alpha is not None or self.alphatype == "varying"


class ComponentOptions(AlphaOptions):
    component: Component = "pretrained"
    """The two-stage models (`pretrained`), each group fitted alone (`individual`), or the one model
    for all groups (`overall`)."""


class LambdaOptions(Schema):
    s: list[S] = Field([], max_length=MOST_LAMBDAS)
    """`lambda.min` (the default), `lambda.1se` or a number, on each model's own path. It never
    changes what a pretrained model takes from the overall one. Repeat it to get
    `{"path": [...]}`."""


class PointOptions(LambdaOptions):
    gamma: Gamma | None = None
    """For a model fitted with `relax`: from the unpenalised refit (0) to the penalised fit (1).
    Default: the choice of cross-validation, or 1."""


class GroupOptions(Schema):
    group: list[str] = Field([], max_length=MOST_GROUPS)
    """A group, class or response to show. Repeat it for several. Default: all that fit."""


class RowsOptions(PointOptions, AlphaOptions, EncodingOptions):
    unseen: Literal["error", "overall"] = "error"
    """Refuse a group that was not in training, or give it the overall model at the average of the
    groups' intercepts."""


class PredictOptions(RowsOptions, ComponentOptions):
    type: PredictionType = "link"
    """The linear predictor (`link`); the mean, probability or relative risk (`response`); the
    likeliest label (`class`); or for Cox the probability of surviving to `times` (`survival`)."""
    times: Times = []
    """For `type=survival`: a time to survive to. Repeat it for several."""


class AssessOptions(RowsOptions):
    alpha: Alpha | None = None
    """One alpha that was fitted. Default: all of them, so that each pretrained score is a list."""
    type_measure: Measure | None = None
    """What to score. Default: the model's own measure."""


class SupportOptions(PointOptions, ComponentOptions):
    pass


class CoefOptions(GroupOptions, SupportOptions):
    stage: int | None = Field(None, ge=2, le=2)
    """2 gives the second stage alone, without the share taken from the overall model."""
    nonzero: bool = False
    """Leave out the features whose coefficients are all zero."""


class PathOptions(GroupOptions, ComponentOptions):
    pass


class HeldOutOptions(LambdaOptions, ComponentOptions):
    type: Literal["link", "response", "class"] = "link"
    """The linear predictor (`link`); the mean, probability or relative risk (`response`); or the
    likeliest label (`class`)."""


class PlotOptions(GroupOptions, AlphaOptions):
    s: S = "lambda.min"
    """`lambda.min`, `lambda.1se` or a number, on each model's own path."""
