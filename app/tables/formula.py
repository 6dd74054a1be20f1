"""Model formulas: names and operators, parsed and never run."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from app.problems import Problem
from app.tables.spec import Response, SurvivalResponse

MOST_INTERACTIONS = 100_000
_MOST_NESTING = 20
_TOKEN = re.compile(r"`[^`]+`|[\w.]+|\S")
_NAME = re.compile(r"`[^`]+`|[\w.]+")

# The columns that are multiplied together; one for a main effect.
Term: TypeAlias = tuple[str, ...]
# Terms in order of appearance, under a key that makes a:b and b:a the same.
_Terms: TypeAlias = dict[Term, Term]


@dataclass(frozen=True)
class Formula:
    terms: list[Term]
    # Every name that is written out on the right, even if only to remove it.
    written: list[str]


def formula_response(text: str) -> Response:
    """The left side: `y`, `y1 + y2`, `cbind(y1, y2)` or `Surv(time, event)`."""
    tokens = _sides(text)[0]
    wrapper, separator = None, "+"
    if tokens[:2] in (["Surv", "("], ["cbind", "("]) and tokens[-1] == ")":
        wrapper, separator, tokens = tokens[0], ",", tokens[2:-1]
    names = [token.strip("`") for token in tokens[::2]]
    if (
        len(tokens) % 2 == 0
        or set(tokens[1::2]) - {separator}
        or not all(map(_NAME.fullmatch, tokens[::2]))
        or (wrapper == "Surv" and len(names) != 2)
    ):
        raise _problem("The left side must be `y`, `cbind(y1, y2)` or `Surv(time, event)`.")
    if wrapper == "Surv":
        return SurvivalResponse(time=names[0], event=names[1])
    return names if wrapper or len(names) > 1 else names[0]


def formula_terms(text: str, others: Sequence[str]) -> Formula:
    """The right side, in which `.` stands for `others`."""
    parser = _Parser(_sides(text)[1], others)
    terms = parser.sum(0)
    if parser.tokens:
        raise _unexpected(parser.tokens[-1])
    return Formula(list(terms.values()), parser.written)


class _Parser:
    """From loosest to tightest: + and -, *, :, ^."""

    def __init__(self, tokens: list[str], others: Sequence[str]) -> None:
        self.tokens = tokens[::-1]
        self.others = others
        self.written: list[str] = []
        # Bounds the work as well as the result: a short formula can ask for billions of terms.
        self.allowance = 4 * MOST_INTERACTIONS + 4 * len(others)

    def sum(self, depth: int) -> _Terms:
        if depth > _MOST_NESTING:
            raise _problem(f"Brackets may nest {_MOST_NESTING} deep.")
        terms = {} if self.tokens[-1:] == ["-"] else self._product(depth)
        while sign := self._take("+", "-"):
            if sign == "+":
                terms.update({k: t for k, t in self._product(depth).items() if k not in terms})
            elif self.tokens[-1:] == ["1"]:
                raise _no_intercept()
            else:
                for key in self._product(depth):
                    terms.pop(key, None)
        return terms

    def _product(self, depth: int) -> _Terms:
        return self._chain("*", lambda: self._interaction(depth), self._crossed)

    def _interaction(self, depth: int) -> _Terms:
        return self._chain(":", lambda: self._power(depth), self._multiplied)

    def _chain(
        self, operator: str, operand: Callable[[], _Terms], join: Callable[[_Terms, _Terms], _Terms]
    ) -> _Terms:
        terms = operand()
        while self._take(operator):
            terms = join(terms, operand())
        return terms

    def _power(self, depth: int) -> _Terms:
        base = terms = self._atom(depth)
        if self._take("^"):
            power = self.tokens.pop() if self.tokens else ""
            if not re.fullmatch("[1-9]", power) or len(base) < 2:
                raise _problem(
                    "`^` gives the interactions of a sum up to an order, as in `(a + b + c)^2`. "
                    "For the square of a column, add it to the table."
                )
            for _ in range(int(power) - 1):
                terms = self._crossed(terms, base)
        return terms

    def _atom(self, depth: int) -> _Terms:
        if not self.tokens:
            raise _problem("It ends where a column name should follow.")
        token = self.tokens.pop()
        if token == "(":
            terms = self.sum(depth + 1)
            if not self._take(")"):
                raise _unexpected(self.tokens[-1]) if self.tokens else _problem("A `)` is missing.")
            return terms
        if token == ".":
            self._spend(len(self.others))
            return {(name,): (name,) for name in self.others}
        if token == "0":
            raise _no_intercept()
        if token == "1" and not {"*", ":"} & set(self.tokens[-1:]):
            return {}
        if not _NAME.fullmatch(token):
            raise _unexpected(token)
        if self.tokens[-1:] == ["("]:
            raise _problem(
                f"It takes names and operators only, not `{token}(...)`. Add the computed column "
                "to the table, or use `categorical` to treat numbers as categories."
            )
        name = token.strip("`")
        self.written.append(name)
        return {(name,): (name,)}

    def _multiplied(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        terms: _Terms = {}
        for first in left.values():
            for second in right.values():
                term = tuple(dict.fromkeys(first + second))
                terms.setdefault(tuple(sorted(term)), term)
        return terms

    def _crossed(self, left: _Terms, right: _Terms) -> _Terms:
        return left | right | self._multiplied(left, right) | left

    def _spend(self, terms: int) -> None:
        self.allowance -= terms
        if self.allowance < 0:
            raise _problem(f"It has too many terms; the limit is about {MOST_INTERACTIONS:,}.")

    def _take(self, *operators: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in operators else None


def _sides(text: str) -> tuple[list[str], list[str]]:
    tokens = _TOKEN.findall(text)
    if tokens.count("~") != 1:
        raise _problem("It needs one `~`, as in `y ~ a + b`.")
    return tokens[: tokens.index("~")], tokens[tokens.index("~") + 1 :]


def _no_intercept() -> Problem:
    return _problem("To leave out the intercept, set `intercept` to false where the kind has it.")


def _unexpected(token: str) -> Problem:
    return _problem(
        f"'{token[:60]}' is out of place. The operators are + - * : ^ and brackets; put a name "
        "that has spaces or symbols between backticks."
    )


def _problem(detail: str) -> Problem:
    return Problem(f"The formula cannot be read. {detail}", field="formula")
