"""Query options as schemas, for routes whose options depend on the model's kind."""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from fastapi import Query, Request
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from app.api.validation import validation_problem
from app.kinds.base import NoOptions
from app.problems import Problem
from app.schema import Schema

Options = TypeVar("Options", bound=Schema)

# As a route's parameter, this refuses every query option.
NoQuery = Annotated[NoOptions, Query()]


def parse_query(request: Request, schema: type[Options], *beside: type[Schema]) -> Options:
    """Read the query as `schema`. The options of the schemas `beside` it are left to them."""
    return _parsed(request.scope["query_string"], schema, beside)


@lru_cache(256)
def _parsed(query: bytes, schema: type[Options], beside: tuple[type[Schema], ...]) -> Any:
    """Callers that predict send one query again and again."""
    repeatable = _repeatable_by_name(schema)
    others = {name for other in beside for name in _repeatable_by_name(other)}
    values: dict[str, Any] = {}
    for name, value in QueryParams(query).multi_items():
        if repeatable.get(name):
            values.setdefault(name, []).append(value)
        elif name in values:
            raise Problem(f"Give the query option `{name}` only once.", field=name)
        elif name in repeatable or name not in others:
            values[name] = value
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise validation_problem(error.errors(), "query option", [*repeatable, *others]) from None


def query_parameters(schemas: Mapping[str, type[Schema]]) -> list[dict[str, Any]]:
    """OpenAPI parameters for the options of `schemas`, keyed by the kind they apply to, or "".

    A kind's default is told in words: Swagger UI would send a declared one to every kind.
    """
    forms: dict[str, list[dict[str, Any]]] = {}
    kinds_by_text: dict[str, dict[str, list[str]]] = {}
    for kind, schema in schemas.items():
        document = schema.model_json_schema()
        for name, option in document.get("properties", {}).items():
            text = option.get("description", "")
            if (default := option.get("default")) not in (None, []):
                text += (
                    f" Default: `{default if isinstance(default, str) else json.dumps(default)}`."
                )
            kinds_by_text.setdefault(name, {}).setdefault(text, []).append(kind)
            forms.setdefault(name, []).extend(_forms(option, document.get("$defs", {})))
    return [
        {
            "name": name,
            "in": "query",
            "description": "\n\n".join(
                f"**{', '.join(kinds)}**: {text}" if any(kinds) else text
                for text, kinds in kinds_by_text[name].items()
            ),
            "schema": _widest(forms[name]),
        }
        for name in forms
    ]


@cache
def _repeatable_by_name(schema: type[Schema]) -> dict[str, bool]:
    return {
        field.alias or name: _takes_list(field.annotation)
        for name, field in schema.model_fields.items()
    }


def _takes_list(annotation: Any) -> bool:
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return any(map(_takes_list, get_args(annotation)))
    return get_origin(annotation) is list


def _forms(option: Mapping[str, Any], definitions: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The plain JSON types that an option may have."""
    if "$ref" in option:
        return _forms(definitions[option["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in option:
        return [form for member in option["anyOf"] for form in _forms(member, definitions)]
    if option.get("type") == "array":
        return [{"type": "array", "items": _widest(_forms(option["items"], definitions))}]
    form = {key: option[key] for key in ("type", "enum") if key in option}
    return [] if option.get("type") == "null" else [form]


def _widest(forms: list[dict[str, Any]]) -> dict[str, Any]:
    """One type that admits all of `forms`, since Swagger UI draws no input for a union."""
    if any(form.get("type") == "array" for form in forms):
        return {"type": "array", "items": _widest([form.get("items", form) for form in forms])}
    types = {form.get("type", "string") for form in forms}
    if len(types) > 1:
        return {"type": "number" if types == {"integer", "number"} else "string"}
    if all("enum" in form for form in forms):
        choices = dict.fromkeys(choice for form in forms for choice in form["enum"])
        return {"type": types.pop(), "enum": list(choices)}
    return {"type": types.pop()}
