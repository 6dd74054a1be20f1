"""Which columns a spec uses, and for what."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from app.problems import Problem, listed
from app.tables.formula import formula_response, formula_terms
from app.tables.rows import NOT_NUMBERS_ADVICE, require_columns
from app.tables.spec import Response, SurvivalResponse, TableSpec
from app.tables.table import Table

# For each spec field, the column or columns that it names.
Roles: TypeAlias = Mapping[str, str | Sequence[str] | None]

# These say how rows are counted and split, so a column may do that and something else.
_SHARED_ROLES = ("weights", "fold_column", "cluster")


@dataclass(frozen=True)
class Selection:
    features: list[str]
    no_main_effect: list[str]
    interactions: list[list[str]]
    # Every column that has a role other than feature.
    others: list[str]


def response_of(spec: TableSpec) -> Response:
    """The response, whether `response` or `formula` gives it."""
    if spec.formula is not None:
        for field in ("response", "features", "exclude"):
            if getattr(spec, field):
                raise Problem(f"Give either `formula` or `{field}`, not both.", field=field)
        return formula_response(spec.formula)
    if not spec.response:
        raise Problem("Name the column to predict in `response`, or a `formula`.", field="response")
    return spec.response


def response_columns(response: Response) -> list[str]:
    if isinstance(response, SurvivalResponse):
        return [response.time, response.event]
    return [response] if isinstance(response, str) else response


def select_columns(table: Table, spec: TableSpec, roles: Roles, own: Sequence[str]) -> Selection:
    """Check every name in the spec. `own` are features that the kind reads for itself."""
    role_of = _other_roles(table, spec, roles)
    require_columns(table, spec.exclude, "exclude")
    require_columns(table, spec.categorical, "categorical")
    require_columns(table, own)
    doubts = table.summary.doubts
    left_out = {*role_of, *spec.exclude}
    unwanted = left_out | {name for name, doubt in doubts.items() if doubt.cause == "unnamed"}
    field, only_interacting, interactions = "features", [], []
    if spec.formula is not None:
        field = "formula"
        formula = formula_terms(spec.formula, [n for n in table.names if n not in unwanted])
        require_columns(table, formula.written, field)
        features = list(dict.fromkeys(name for term in formula.terms for name in term))
        interactions = sorted((list(term) for term in formula.terms if len(term) > 1), key=len)
        main = {term[0] for term in formula.terms if len(term) == 1}
        only_interacting = [name for name in features if name not in main]
        asked_for = set(formula.written)
    elif spec.features is not None:
        require_columns(table, spec.features, field)
        asked_for = set(spec.features)
        if len(asked_for) < len(spec.features):
            _refuse_repeats(spec.features, field)
        excluded = set(spec.exclude)
        features = [name for name in spec.features if name not in excluded]
    else:
        features, asked_for = [name for name in table.names if name not in unwanted], set()
    chosen = set(features)
    features += [name for name in dict.fromkeys(own) if name not in chosen]
    chosen.update(own)
    for name, role in role_of.items():
        if name in chosen and role not in _SHARED_ROLES:
            detail = f"Column '{name}' is in `{role}`, so it cannot also be a feature."
            raise Problem(detail, field=field, column=name)
    if not features:
        raise Problem("No column is left to be a feature.", field=field)
    _refuse_doubts(table, spec, chosen, asked_for.union(own), role_of)
    no_main_effect = list(dict.fromkeys([*only_interacting, *own]))
    return Selection(features, no_main_effect, interactions, list(role_of))


def _other_roles(table: Table, spec: TableSpec, roles: Roles) -> dict[str, str]:
    if spec.fold_column is not None and spec.cluster is not None:
        detail = "Give either `fold_column` or `cluster`: given folds leave nothing to assign."
        raise Problem(detail, field="cluster")
    every: Roles = {
        "response": response_columns(response_of(spec)),
        **roles,
        **{field: getattr(spec, field) for field in _SHARED_ROLES},
    }
    role_of: dict[str, str] = {}
    for field, given in every.items():
        names = [given] if isinstance(given, str) else given or []
        require_columns(table, names, "formula" if spec.formula and field == "response" else field)
        _refuse_repeats(names, field)
        for name in names:
            first = role_of.setdefault(name, field)
            if first != field and (first == "response" or field not in _SHARED_ROLES):
                detail = f"Column '{name}' cannot be in both `{first}` and `{field}`."
                raise Problem(detail, field=field, column=name)
    return role_of


def _refuse_repeats(names: Sequence[str], field: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise Problem(f"Column '{name}' is in `{field}` twice.", field=field, column=name)


def _refuse_doubts(
    table: Table,
    spec: TableSpec,
    features: Collection[str],
    asked_for: Collection[str],
    role_of: Mapping[str, str],
) -> None:
    """Refuse to guess at a doubtful column. `categorical` says that its labels are meant."""
    unasked = []
    for name, doubt in table.summary.doubts.items():
        is_feature = name in features
        if not is_feature and name not in role_of:
            continue
        advice = None
        if doubt.cause == "infinite":
            advice = "Correct the cell, or leave it blank to make it a missing value."
        elif name in spec.categorical:
            continue
        elif doubt.cause == "near_twins":
            advice = "Spell them alike or, if they do differ, list the column in `categorical`."
        elif doubt.cause == "not_numbers" and is_feature:
            advice = f"{NOT_NUMBERS_ADVICE} If these are categories, list it in `categorical`."
        elif is_feature and name not in asked_for:
            unasked.append(name)
        elif is_feature and doubt.cause == "date":
            advice = "Give it as a number, such as days from a start, or list it in `categorical`."
        if advice:
            raise Problem(f"{doubt.text} {advice}", column=name, row=doubt.row)
    if unasked:
        reasons = " ".join(table.summary.doubts[name].text for name in unasked[:10])
        advice = (
            f"Take {listed(unasked)} out of the formula with `-`, or write out the terms you want."
            if spec.formula
            else f"Put {listed(unasked)} in `exclude`, or list the columns you want in `features`."
        )
        field = "formula" if spec.formula else "exclude"
        raise Problem(f"{reasons} {advice}", field=field, column=unasked[0])
