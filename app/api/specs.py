"""Specs of every kind, as one union on `kind`."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any

from pydantic import BaseModel

from app.api.validation import parse_json
from app.kinds.registry import KINDS
from app.kinds.spec import Spec
from app.problems import Problem, listed, suggestion


class _Tagged(BaseModel):
    kind: str = ""


def parse_spec(body: bytes) -> Spec:
    """The kind is read first, so that errors speak of that kind's fields alone."""
    kind = parse_json(body, _Tagged).kind
    if kind not in KINDS:
        message = f"`kind` must be one of {listed(KINDS)}.{suggestion(kind, KINDS)}"
        raise Problem(message, field="kind")
    return parse_json(body, KINDS[kind].spec)


def union_of(types: Iterable[Any]) -> Any:
    return reduce(or_, types)


def spec_body() -> dict[str, Any]:
    """The OpenAPI request body of a spec. `Model.spec` puts the schemas among the components."""
    schemas = {name: f"#/components/schemas/{kind.spec.__name__}" for name, kind in KINDS.items()}
    examples = {
        f"{kind.name}.{name}": {"summary": example.summary, "value": example.spec}
        for kind in KINDS.values()
        for name, example in kind.examples.items()
    }
    schema = {
        "oneOf": [{"$ref": reference} for reference in schemas.values()],
        "discriminator": {"propertyName": "kind", "mapping": schemas},
    }
    content = {"application/json": {"schema": schema, "examples": examples}}
    return {"required": True, "content": content}
