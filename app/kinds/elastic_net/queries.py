"""The query options of an elastic net's answers."""

from typing import Literal, TypeAlias

from pydantic import Field

from app.kinds.elastic_net.options import Gamma, PredictionType, S, Times
from app.kinds.elastic_net.spec import MOST_LAMBDAS
from app.schema import Schema
from app.tables.spec import EncodingOptions

PathAxis: TypeAlias = Literal["lambda", "norm", "dev"]


class PointOptions(Schema):
    s: list[S] = Field([], max_length=MOST_LAMBDAS)
    """`lambda.min`, `lambda.1se` or a number, interpolated along the path and clamped to its ends.
    Repeat it to get `{"path": [...]}`. Default: `lambda.min`, or every lambda of a path that was
    not cross-validated."""
    gamma: Gamma | None = None
    """For a model fitted with `relax`: from the unpenalised refit (0) to the penalised fit (1).
    Default: the choice of cross-validation, or 1."""


class CoefOptions(PointOptions):
    nonzero: bool = False
    """Leave out the features whose coefficients are all zero."""


class AssessOptions(PointOptions, EncodingOptions):
    pass


class PredictOptions(PointOptions, EncodingOptions):
    type: PredictionType = "link"
    """The linear predictor (`link`); the mean, probability or relative risk (`response`); the
    likeliest label (`class`); or for Cox the probability of surviving to `times` (`survival`)."""
    times: Times = []
    """For `type=survival`: a time to survive to. Repeat it for several."""


class HeldOutOptions(PointOptions):
    type: Literal["link", "response", "class"] = "link"
    """The linear predictor (`link`); the mean, probability or relative risk (`response`); or the
    likeliest label (`class`)."""


class ElasticNetPlotOptions(Schema):
    xvar: PathAxis = "lambda"
    """The x axis of the `path` plot: lambda, the coefficients' L1 norm or the share of deviance
    explained."""
