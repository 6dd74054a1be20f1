"""From a spec's penalty fields to the solver's settings."""

import math
from typing import Any

from app.kinds.mpersonalized.spec import MOST_GRID_POINTS, RuleSpec
from app.problems import Problem
from solvers.mpersonalized.settings import DEFAULT_COUNTS, Settings, tuning_names

_COPIED = ("penalty", "single_rule", "eff_aug", "tolerance", "max_iter", "seed")


def read_settings(spec: RuleSpec) -> tuple[Settings, dict[str, Any], list[str]]:
    """The settings, the spec's fields as they were resolved, and warnings of those ignored."""
    if spec.single_rule and spec.penalty not in ("lasso", "none"):
        raise Problem(
            f"A single rule's `penalty` is 'lasso' or 'none'; '{spec.penalty}' relates several "
            "rules. Change it, or leave out `single_rule`.",
            field="penalty",
        )
    resolved: dict[str, Any] = {}
    chosen: dict[str, Any] = {field: getattr(spec, field) for field in _COPIED}
    warnings = []

    def ignore(field: str, reason: str) -> None:
        resolved[field] = None
        if getattr(spec, field) is not None:
            warnings.append(f"`{field}` was ignored: {reason}.")

    def use(field: str) -> None:
        given = getattr(spec, field)
        resolved[field] = chosen[field] = getattr(Settings, field) if given is None else given

    user = f"{'a single rule with ' if spec.single_rule else ''}penalty '{spec.penalty}'"
    used = tuning_names(spec.penalty, spec.single_rule)
    for name, default_count in DEFAULT_COUNTS.items():
        given, count = getattr(spec, name), f"num_{name}"
        if name not in used:
            ignore(name, f"{user} does not use it")
            ignore(count, f"{user} does not use it")
        elif given is None:
            resolved[count] = chosen[name] = getattr(spec, count) or default_count
        else:
            ignore(count, f"`{name}` gives the values")
            chosen[name] = given if isinstance(given, list) else [given]

    if spec.penalty.startswith("SGL"):
        use("alpha")
    elif "lambda1" in used:
        fixed = Settings(spec.penalty).l1_share
        if spec.alpha != fixed:
            ignore("alpha", f"{user} fixes it at {fixed:g}")
        resolved["alpha"] = fixed
    else:
        ignore("alpha", f"{user} does not use it")

    if spec.eff_aug:
        use("response_model")
    else:
        ignore("response_model", "there is no outcome model when `eff_aug` is false")
    chosen["estimate_propensity"] = spec.propensity == "estimate"
    if spec.eff_aug or chosen["estimate_propensity"]:
        use("contrast_folds")
    else:
        ignore("contrast_folds", "there is no outcome or propensity model")

    settings = Settings(**chosen)
    if (points := grid_size(settings)) > MOST_GRID_POINTS:
        raise Problem(
            f"`{used[0]}` by `{used[1]}` makes {points:,} points, and the limit is "
            f"{MOST_GRID_POINTS:,}. Use fewer values.",
            field=used[1],
        )
    return settings, resolved, warnings


def grid_size(settings: Settings) -> int:
    axes = [getattr(settings, n) for n in tuning_names(settings.penalty, settings.single_rule)]
    return math.prod(axis if isinstance(axis, int) else len(axis) for axis in axes)
