"""The types of the query options and reply fields that penalised models share."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from app.kinds.elastic_net.spec import Lambda

MOST_TIMES = 1000

# Where on a path to answer.
S: TypeAlias = Literal["lambda.min", "lambda.1se"] | Lambda
Gamma: TypeAlias = Annotated[float, Field(ge=0, le=1)]
PredictionType: TypeAlias = Literal["link", "response", "class", "survival"]
Times: TypeAlias = Annotated[list[Annotated[float, Field(ge=0)]], Field(max_length=MOST_TIMES)]

# A number, a label, a survival probability for each time, or a number for each class or response.
Prediction: TypeAlias = float | str | bool | list[float | None] | dict[str, float | None] | None
NamedCoefficients: TypeAlias = dict[str, float] | dict[str, dict[str, float]]
