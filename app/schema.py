"""The base of everything that users send or get."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Refuses unknown fields, NaN and infinity. A field's docstring is its text in Swagger UI."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
    )


class GenericSchema(Schema):
    """Its fields take a `description`: a search for docstrings would slow each use at start-up."""

    model_config = ConfigDict(use_attribute_docstrings=False)
