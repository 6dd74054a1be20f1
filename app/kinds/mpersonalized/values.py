"""A rule's value as a reply."""

import math
from collections.abc import Sequence

from app.kinds.mpersonalized.layout import Layout
from app.kinds.mpersonalized.replies import RuleEstimate, RuleValue, RuleValues
from solvers.mpersonalized.value import QUANTITIES, Value


def rule_values(value: Value, layout: Layout, names: Sequence[str]) -> RuleValues:
    """`names` are the studies or outcomes of the value's entries."""
    by_task = {name: _entry(value, k) for k, name in enumerate(names)}
    if layout.studies is None:
        return RuleValues(value=by_task, value_by_study=None)
    return RuleValues(value={layout.outcomes[0].name: _entry(value, -1)}, value_by_study=by_task)


def _entry(value: Value, k: int) -> RuleValue:
    columns = (each[k].tolist() for each in (value.estimate, value.se, value.margin))
    return RuleValue(
        n_rows=value.n_rows[k],
        share_recommended=value.share_recommended[k],
        **dict(zip(QUANTITIES, map(_estimate, *columns), strict=True)),
    )


def _estimate(estimate: float, se: float, margin: float) -> RuleEstimate:
    if math.isnan(se + margin):
        return RuleEstimate(estimate=estimate, se=None, lower=None, upper=None)
    return RuleEstimate(estimate=estimate, se=se, lower=estimate - margin, upper=estimate + margin)
