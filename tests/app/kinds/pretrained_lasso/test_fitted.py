"""A stored fit whose parts disagree is refused when it is read."""

import numpy as np
import pytest

from app.kinds.pretrained_lasso import KIND
from app.tables.table import Table
from solvers.progress import SILENT
from tests.app.kinds.pretrained_lasso.helpers import CASES, simulate, spec_of


@pytest.fixture(scope="module")
def fit():
    spec = KIND.spec.model_validate(spec_of("d", **CASES["cox"], relax=True, outer_folds=2))
    return KIND.plan(spec, Table.from_columns(simulate((60, 50, 5))), None).run(SILENT).fit


def test_a_fit_survives_storage(fit):
    assert KIND.fit.from_bytes(fit.to_bytes()).to_bytes() == fit.to_bytes()


@pytest.mark.parametrize(
    ("place", "damage"),
    [
        ("stages.columns", lambda columns: columns + 6),
        ("stages.counts", lambda counts: counts + 1),
        ("stages.choices", lambda choices: choices + 100),
        ("stages.keys", np.flipud),
        ("stages.nonzero", np.invert),
        ("stages.values", lambda values: values * np.nan),
        ("validation.best", lambda best: 2),
        ("validation.by_alpha.by_task", lambda scores: scores[:, :2]),
        ("comparison.gains", lambda gains: {}),
        ("baselines.groups", lambda groups: groups[::-1]),
        ("alphas", lambda alphas: alphas[1:]),
        ("overall_path", lambda path: None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_fit_is_refused(fit, place, damage):
    *parents, name = place.split(".")
    part = document = fit.model_dump()
    for parent in parents:
        part = part[parent]
    part[name] = damage(part[name])
    with pytest.raises(ValueError, match="Value error"):
        KIND.fit.model_validate(document)
