"""Warnings of what makes a rule less trustworthy than it looks."""

from collections.abc import Iterator

import numpy as np

from app.kinds.mpersonalized.fit import RuleModel
from app.kinds.mpersonalized.layout import Layout
from app.kinds.mpersonalized.spec import RuleSpec
from app.problems import listed
from solvers.arrays import Floats
from solvers.mpersonalized import Trial
from solvers.mpersonalized.contrasts import PROPENSITY_FLOOR, has_room_for_linear

_EXTREME_PROPENSITY = 0.05
_SMALL_ARM, _FEW_EVENTS = 5, 5
# A last step that gains less than this many standard errors would gain little if it went on.
_MATERIAL_GAIN = 0.25


def before_fitting(spec: RuleSpec, layout: Layout, trial: Trial, n_features: int) -> Iterator[str]:
    if others := layout.arms.names[2:]:
        yield f"Left out the rows whose '{spec.treatment}' is {listed(others)}."
    given = spec.event_level
    if isinstance(given, dict):
        if unused := [o.name for o in layout.outcomes if o.name in given and o.events is None]:
            yield f"`event_level` was ignored for {listed(unused)}: not binary."
    elif given is not None and not any(
        o.events is not None and o.events.find(given) == 1 for o in layout.outcomes
    ):
        yield "`event_level` was ignored: no binary outcome has that label."

    slight, crowded, unpenalised = [], [], []
    for name, (_, rows, outcome) in zip(layout.task_names, trial.tasks, strict=True):
        treated, y = trial.treated[rows], trial.y[rows, outcome]
        rare = trial.binary[outcome] and min(y.sum(), len(y) - y.sum()) < _FEW_EVENTS
        if rare or min(treated.sum(), (~treated).sum()) < _SMALL_ARM:
            slight.append(name)
        if not has_room_for_linear(treated, n_features):
            crowded.append(name)
        if len(y) <= n_features + 1:
            unpenalised.append(name)
    if slight:
        yield (
            f"Too little data for a reliable rule or value in {layout.noun} {listed(slight)}: "
            f"under {_SMALL_ARM} rows in an arm, or under {_FEW_EVENTS} in a class of the outcome."
        )
    if crowded and spec.response_model == "linear" and spec.eff_aug:
        yield (
            f"The outcome model is a lasso in {layout.noun} {listed(crowded)}, where an arm has "
            "too few rows for a linear one."
        )
    if spec.single_rule or spec.penalty == "fused":
        unpenalised = layout.task_names if len(trial.y) <= n_features + 1 else []
    if unpenalised and spec.penalty in ("none", "fused"):
        yield (
            f"With as many features as rows, penalty '{spec.penalty}' fits the noise in "
            f"{layout.noun} {listed(unpenalised)} exactly. Choose one with a lasso."
        )
    if len(trial.tasks) == 1 and spec.penalty.endswith("fused"):
        yield f"There is only one {layout.noun}, so `lambda2` has nothing to fuse."


def after_fitting(spec: RuleSpec, model: RuleModel, propensity: Floats) -> list[str]:
    warnings = []
    extreme = int((np.minimum(propensity, 1 - propensity) < _EXTREME_PROPENSITY).sum())
    if extreme:
        held = f" Estimates are held within {PROPENSITY_FLOOR} and {1 - PROPENSITY_FLOOR}."
        warnings.append(
            f"{extreme} of {len(propensity)} rows have an extreme propensity, under "
            f"{_EXTREME_PROPENSITY} or over {1 - _EXTREME_PROPENSITY}, so a few rows can dominate "
            f"the rules and their value.{held if spec.propensity == 'estimate' else ''}"
        )
    if not model.converged:
        warnings.append(
            f"Some fits did not converge in {spec.max_iter:,} sweeps; `path` marks those on all "
            "rows. Raise `max_iter` or the smallest penalty."
        )
    return warnings + list(_grid_edges(model))


def _grid_edges(model: RuleModel) -> Iterator[str]:
    """Warn if the held-out loss is still falling at the smallest lambda."""
    curve = model.curve
    if curve is None:
        return
    points = np.arange(model.n_points).reshape(model.grid.lambda1.shape)
    row, column = divmod(curve.best, model.grid.lambda1.shape[1])
    for name, values in model.tuning.items():
        line = points[:, column] if name == "lambda2" else points[row]
        if name == "tau0" or len(line) < 2:
            continue
        last, before = line[np.argsort(values[line], kind="stable")[:2]]
        gain = curve.mean[before] - curve.mean[last]
        if last == curve.best and values[last] > 0 and gain > _MATERIAL_GAIN * curve.se[last]:
            yield f"The smallest `{name}` did best. Give smaller values to see if they do better."
