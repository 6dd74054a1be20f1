"""What the report says of a treatment-rule model."""

import math
from typing import TYPE_CHECKING

from app.kinds.base import Findings, ReportTable
from app.kinds.mpersonalized.plots import shown_tasks, strongest_features
from app.kinds.mpersonalized.replies import RuleEstimate, RuleValue, RuleValues

if TYPE_CHECKING:
    from app.kinds.mpersonalized.fit import RuleModel

_TITLE = "Treatment rules"
_MOST_RULES, _MOST_FEATURES = 8, 50
_SOURCES = {
    "share_treated": "the share treated",
    "number": "the number given",
    "column": "read from a column",
    "estimate": "estimated by a logistic lasso",
}


def findings_of(fit: "RuleModel") -> Findings:
    if fit.values is None:
        point = fit.shown_point()
        headline = (
            f"With {fit.named(point)}, the rules use {fit.n_features_used[point]:,} of "
            f"{fit.encoding.width:,} features; without cross-validation their value is unknown."
        )
        return Findings(_TITLE, headline, [_coefficient_table(fit)])
    tables = [_value_table(fit, fit.values), _coefficient_table(fit)]
    return Findings(_TITLE, _headline(fit, fit.values), tables)


def _headline(fit: "RuleModel", values: RuleValues) -> str:
    outcomes = fit.layout.outcomes
    better = [_beats_both(values.value[o.name], o.larger_is_better) for o in outcomes]
    # The vote of several rules is another policy, whose value is not estimated.
    rule = f"each {fit.layout.noun}'s own rule" if len(fit.rule_names) > 1 else "the rule"
    if len(outcomes) > 1:
        return (
            f"On held-out rows, following {rule} is clearly better than both treating everyone "
            f"and treating no one for {sum(better)} of {len(outcomes)} outcomes."
        )
    value = values.value[outcomes[0].name]
    everyone, no_one = (
        _rounded(v.estimate, value.rule) for v in (value.treat_all, value.treat_none)
    )
    verdict = "clearly better than both" if better[0] else "not clearly better than both"
    return (
        f"Following {rule} gives a held-out {outcomes[0].description} of "
        f"{_with_interval(value.rule)}, against {everyone} for treating "
        f"everyone and {no_one} for treating no one: {verdict}."
    )


def _beats_both(value: RuleValue, larger_is_better: bool) -> bool:
    gains = (value.rule_minus_all, value.rule_minus_none)
    if larger_is_better:
        return all(gain.lower is not None and gain.lower > 0 for gain in gains)
    return all(gain.upper is not None and gain.upper < 0 for gain in gains)


def _with_interval(value: RuleEstimate) -> str:
    if value.lower is None or value.upper is None:
        return _rounded(value.estimate, value)
    lower, upper = _rounded(value.lower, value), _rounded(value.upper, value)
    return f"{_rounded(value.estimate, value)} ({lower} to {upper})"


def _rounded(number: float, value: RuleEstimate) -> str:
    """`number`, to the second digit of the standard error of `value`."""
    if not value.se or not 1e-8 < value.se < 1e12:
        return f"{number:.4g}"
    return f"{number:z.{max(1 - math.floor(math.log10(value.se)), 0)}f}"


def _value_table(fit: "RuleModel", values: RuleValues) -> ReportTable:
    layout = fit.layout
    entries = list(values.value.items())
    if values.value_by_study is not None:
        entries = [("all studies", entries[0][1]), *values.value_by_study.items()]
    lower = [outcome.name for outcome in layout.outcomes if not outcome.larger_is_better]
    shares = [outcome.description for outcome in layout.outcomes if outcome.events is not None]
    smallest, largest = fit.propensity_range
    spread = f"{smallest:.3g}" + (f" to {largest:.3g}" if largest > smallest else "")
    return ReportTable(
        "Held-out value",
        [
            layout.noun,
            "rows",
            "share advised treatment",
            "rule",
            "treat everyone",
            "treat no one",
            "rule less everyone",
            "rule less no one",
        ],
        [
            [
                name,
                value.n_rows,
                value.share_recommended,
                _with_interval(value.rule),
                value.treat_all.estimate,
                value.treat_none.estimate,
                _with_interval(value.rule_minus_all),
                _with_interval(value.rule_minus_none),
            ]
            for name, value in entries
        ],
        "Mean outcomes, with 95% intervals. "
        + (f"A binary outcome's mean is the {', or the '.join(shares)}. " if shares else "")
        + (f"Smaller is better for {', '.join(lower)}. " if lower else "Larger is better. ")
        + f"The propensity ({spread}) is {_SOURCES[fit.propensity_source]}.",
    )


def _coefficient_table(fit: "RuleModel") -> ReportTable:
    point, path = fit.shown_point(), fit.path
    rules, note = ([0], "") if fit.single_rule else shown_tasks(fit, [], _MOST_RULES)
    used = strongest_features(fit, point)
    if len(used) > _MOST_FEATURES:
        note += f" Shown: the {_MOST_FEATURES} strongest of {len(used):,} features in use."
    rows = [["(Intercept)", *path.intercepts[point, rules].tolist()]] + [
        [fit.encoding.names[path.support[j]], *path.coefficients[point, rules, j].tolist()]
        for j in used[:_MOST_FEATURES]
    ]
    control, treated = fit.layout.arms.names[:2]
    return ReportTable(
        "Benefit score",
        ["feature", *(fit.rule_names[k] for k in rules)],
        rows,
        f"Above 0.5 the rule recommends {treated}, and otherwise {control}. "
        f"At {fit.named(point)}.{note}",
    )
