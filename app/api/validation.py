"""pydantic's errors as problems that name the field and never echo the input."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from app.problems import Problem, suggestion

Parsed = TypeVar("Parsed", bound=BaseModel)

_MOST_READ, _MOST_SHOWN = 100, 5
_CLASS_NAME = re.compile("([A-Z][a-z]+){2,}")


def parse_json(body: bytes, schema: type[Parsed]) -> Parsed:
    """Read a body as JSON whatever its Content-Type says, which `curl -d` gets wrong."""
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        known = [field.alias or name for name, field in schema.model_fields.items()]
        raise validation_problem(error.errors(), known=known) from None


def validation_problem(
    errors: Sequence[Mapping[str, Any]], noun: str = "field", known: Iterable[str] = ()
) -> Problem:
    """Describe the first few faults. `known` holds the names to suggest for an unknown one."""
    known = list(known)
    # A value that fits no member of a union has an error for each; they are told together.
    by_field: dict[str, dict[str, None]] = {}
    for error in _without_misfits(errors[:_MOST_READ]):
        field = _field(error["loc"])
        by_field.setdefault(field, {})[_message(error, field, noun, known)] = None
    sentences = [
        f"{f'`{field}`: ' if field else ''}{', or '.join(messages)}"
        for field, messages in list(by_field.items())[:_MOST_SHOWN]
    ]
    detail = " ".join(text if text.endswith((".", "?")) else f"{text}." for text in sentences)
    return Problem(detail, field=next(iter(by_field)) or None)


def _without_misfits(errors: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Once a value has the type of one member of a union, the other types are beside the point."""

    def is_misfit(error: Mapping[str, Any]) -> bool:
        return error["type"].endswith(("_type", "_parsing", "literal_error"))

    def is_outdone(error: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
        field, other_field = _field(error["loc"]), _field(other["loc"])
        return other_field.startswith(f"{field}.") or (
            other_field == field and not is_misfit(other)
        )

    return [
        error
        for error in errors
        if not (is_misfit(error) and any(is_outdone(error, other) for other in errors))
    ]


def _field(location: Sequence[str | int]) -> str:
    """The path to a value, less the labels that pydantic gives the members of a union."""
    steps = [str(step)[:100] for step in location]
    return ".".join(steps[:1] + [step for step in steps[1:] if not _is_type_label(step)])


def _is_type_label(step: str) -> bool:
    plain = step in {"str", "int", "float", "bool"} or step.startswith("constrained-")
    return plain or "[" in step or _CLASS_NAME.fullmatch(step) is not None


def _message(error: Mapping[str, Any], field: str, noun: str, known: list[str]) -> str:
    if error["type"] == "extra_forbidden":
        nested = len(error["loc"]) > 1
        return f"there is no such {noun}.{'' if nested else suggestion(field, known)}"
    if error["type"] == "missing":
        return f"this {noun} is required"
    message = error["msg"].removeprefix("Value error, ")
    return message[0].lower() + message[1:] if field else message
