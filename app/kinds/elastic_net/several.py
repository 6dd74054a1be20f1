"""Answers at several lambdas, which come as `{"path": [...]}`."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from pydantic import Field

from app.kinds.elastic_net.options import S
from app.problems import Problem
from app.schema import GenericSchema

Reply = TypeVar("Reply")

# One request must not exhaust the API's memory by multiplying rows, lambdas and times.
MOST_VALUES = 10_000_000


class AlongPath(GenericSchema, Generic[Reply]):
    """The answer at several lambdas."""

    path: list[Reply] = Field(
        description="An answer for each `s` in the order asked, or for each lambda of the path."
    )


def one_or_several(reply: Any) -> Any:
    """The type of a reply that may come along a path."""
    return reply | AlongPath[reply]


def at_each(
    asked: Sequence[S], answer: Callable[[S], Reply], size: int, repeats: int = 1
) -> Reply | list[Reply]:
    """The answer at one `s`, or a list for several. Each has `size` values, `repeats` times."""
    asked = asked or ["lambda.min"]
    total = len(asked) * repeats * size
    if total > max(size, MOST_VALUES):
        raise Problem(
            f"The answer would hold {total:,} values, over the limit of {MOST_VALUES:,}. "
            "Ask for fewer rows or `times`, or choose fewer lambdas with `s`.",
            field="s",
        )
    answers = [answer(s) for s in asked]
    return answers if len(answers) > 1 else answers[0]


def as_path(answers: dict[str, Any] | list[dict[str, Any]]) -> dict[str, Any]:
    return {"path": answers} if isinstance(answers, list) else answers
