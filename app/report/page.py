"""The report: what was fitted on what, warnings, findings, plots and the spec."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from app.kinds.base import Fit, ReportTable
from app.plots.render import render
from app.schema import Schema

if TYPE_CHECKING:
    from jinja2 import Template

_MOST_NAMES = 12
# The spec fields that say what was fitted on what. Each kind has some of them.
_ROLES = ("family", "formula", "response", "groups", "study", "treatment", "weights", "features")


def render_report(
    fit: Fit,
    plot_options: Schema,
    *,
    model_id: str,
    spec: dict[str, Any],
    dataset_name: str | None,
    warnings: list[str],
) -> str:
    """The page has no scripts and loads nothing. Every value in it is escaped."""
    findings = fit.findings()
    plots = [fit.plot(name, plot_options) for name in fit.plot_names()]
    dataset = f"{dataset_name} ({spec['dataset']})" if dataset_name else spec["dataset"]
    roles = {_words(field): _described(spec[field]) for field in _ROLES if spec.get(field)}
    spec = {"kind": spec["kind"], "dataset": spec["dataset"]} | spec
    spec_lines = [
        f"  {_json(field)}: {_json(value)}" for field, value in spec.items() if value is not None
    ]
    return _template().render(
        title=spec.get("name") or findings.title,
        model_id=model_id,
        facts={"Dataset": dataset, **roles},
        summary=_figures(fit.summary()),
        warnings=warnings,
        findings=findings,
        plots=[(plot, base64.b64encode(render(plot, "svg")).decode()) for plot in plots],
        spec="{\n" + ",\n".join(spec_lines) + "\n}",
    )


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("app.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=_cell, number_columns=_number_columns)
    return environment.get_template("page.html")


def _figures(summary: Schema) -> dict[str, str]:
    """The summary's plain values, by their fields' titles or names. Findings tell the rest."""
    titles = {
        field.alias or name: field.title for name, field in type(summary).model_fields.items()
    }
    return {
        titles.get(name) or _words(name): _described(value)
        for name, value in summary.model_dump().items()
        if value not in (None, []) and not isinstance(value, Mapping) and name not in _ROLES
    }


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _words(field: str) -> str:
    """A field's name as a label: `n_rows` gives "Rows"."""
    words = field.removeprefix("n_").capitalize().split("_")
    return " ".join("CV" if word.lower() == "cv" else word for word in words)


def _described(value: Any) -> str:
    if isinstance(value, Mapping):
        return _described([f"{key}: {_described(item)}" for key, item in value.items()])
    if isinstance(value, Sequence) and not isinstance(value, str):
        rest = f" and {len(value) - _MOST_NAMES:,} more" if len(value) > _MOST_NAMES else ""
        return ", ".join(map(_described, value[:_MOST_NAMES])) + rest
    return _cell(value)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "\N{EN DASH}"
    if not isinstance(value, Real):
        return str(value)
    number = float(value) + 0.0
    whole = isinstance(value, Integral) or 1000 <= abs(number) < 1e12
    return (f"{number:,.0f}" if whole else f"{number:.4g}").replace("-", "\N{MINUS SIGN}")


def _number_columns(table: ReportTable) -> list[bool]:
    return [any(isinstance(row[j], Real) for row in table.rows) for j in range(len(table.header))]
