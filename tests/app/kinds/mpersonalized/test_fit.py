from dataclasses import replace

import numpy as np
import pytest

from app.kinds.mpersonalized import KIND
from app.tables.table import Table
from solvers.progress import SILENT
from tests.app.kinds.mpersonalized.trials import SPEC, columns


@pytest.fixture(scope="module")
def model():
    spec = KIND.spec.model_validate(SPEC | {"dataset": "d", "eff_aug": False})
    return KIND.plan(spec, Table.from_columns(columns()), None).run(SILENT).fit


@pytest.mark.parametrize(
    ("part", "field", "change"),
    [
        ("path", "support", lambda support: support + 1),
        ("path", "support", lambda support: support * 1.0),
        ("path", "coefficients", lambda values: values[:, :2]),
        ("path", "intercepts", lambda values: values * np.nan),
        ("grid", "lambda1", np.ravel),
        ("curve", "best", lambda _: 10),
        ("value", "estimate", lambda values: values[1:]),
        ("models", "outcome", lambda values: values[..., 1:]),
        ("interaction", "mean", lambda values: values[1:]),
    ],
)
def test_a_damaged_model_is_refused(model, part, field, change):
    assert KIND.fit.from_bytes(model.to_bytes()).summary() == model.summary()
    whole = getattr(model, part)
    damaged = replace(whole, **{field: change(getattr(whole, field))})
    with pytest.raises(ValueError, match=r"array|support|grid"):
        KIND.fit.from_bytes(model.model_copy(update={part: damaged}).to_bytes())


def test_the_model_holds_nothing_by_row(model):
    spec = KIND.spec.model_validate(SPEC | {"dataset": "d", "eff_aug": False})
    larger = KIND.plan(spec, Table.from_columns(columns(n_rows=2000)), None).run(SILENT).fit
    assert len(larger.to_bytes()) < len(model.to_bytes()) + 500
