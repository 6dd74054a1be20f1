"""The spec fields that say which columns play which role."""

from typing import Literal, TypeAlias

from pydantic import Field

from app.schema import Schema

MOST_FOLDS = 1000


class SurvivalResponse(Schema):
    """The two columns of a time-to-event response."""

    time: str
    """The column of follow-up times."""
    event: str
    """The column that tells an event from censoring."""


Response: TypeAlias = str | list[str] | SurvivalResponse


class TableSpec(Schema):
    response: Response | None = None
    """A column, a list of columns, or `{"time": ..., "event": ...}`. Required without `formula`."""
    features: list[str] | None = None
    """The columns to predict from. Default: every column that has no other role."""
    exclude: list[str] = []
    """Columns to leave out of the features."""
    formula: str | None = Field(None, max_length=100_000)
    """In place of `response`, `features` and `exclude`: `y ~ a + b*c` or `y ~ . - id`."""
    categorical: list[str] = []
    """Number columns to treat as categories."""
    event_level: str | bool | int | float | None = None
    """Which of two labels is the event. Required unless they are 0/1, 1/2, boolean or yes/no."""
    missing: Literal["error", "drop", "impute"] = "error"
    """Refuse missing values, drop their rows, or fill features from each fold's training rows."""
    weights: str | None = None
    """A column of row weights."""
    fold_column: str | None = None
    """A column that gives each row's fold, in place of random folds."""
    cluster: str | None = None
    """A column whose rows with one value share a fold."""


class EncodingOptions(Schema):
    """The query options of every `predict` and `assess`."""

    unseen_category: Literal["error", "missing"] = "error"
    """Refuse a feature's category that training never saw, or fill it in as a missing value."""
