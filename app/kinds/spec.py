"""The fields that every kind's spec has."""

from pydantic import Field

from app.tables.spec import MOST_FOLDS, TableSpec


class Spec(TableSpec):
    kind: str
    """Which model to fit."""
    dataset: str = Field(max_length=200)
    """The id of the dataset to fit on."""
    name: str | None = Field(None, max_length=200)
    """A label of your choice."""
    nfolds: int = Field(10, ge=0, le=MOST_FOLDS)
    """The number of cross-validation folds; 0 turns cross-validation off."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the folds and every other random draw."""

    def models_used(self) -> list[str]:
        """The ids of the stored models that this fit reads."""
        return []
