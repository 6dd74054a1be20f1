import polars as pl
import pytest

from tests.app.kinds.mpersonalized.trials import ask
from tests.harness import fit, upload


@pytest.mark.parametrize(
    "change", [{"penalty": "SGL+fused"}, {"single_rule": True}, {"response_model": "linear"}]
)
def test_indomethacin_by_site(client, real_table, change):
    path = real_table("indo_rct")
    table = pl.read_csv(path, infer_schema_length=None)
    spec = {
        "kind": "mpersonalized",
        "dataset": upload(client, path),
        "study": "site",
        "response": "outcome",
        "event_level": "1_yes",
        "larger_is_better": False,
        "treatment": "rx",
        "treated": "1_indomethacin",
        "features": table.drop("id", "site", "outcome", "rx", "bleed").columns,
        "missing": "impute",
    }
    model = fit(client, spec | change)
    assert model["summary"]["converged"]
    assert model["summary"]["left_out"] == ["4_Case"]
    assert any("Left out study '4_Case'" in warning for warning in model["warnings"])
    # The trial's own result: 27 of 295 treated patients had pancreatitis, and 52 of 307 controls.
    value = ask(client, model, "cv")["value"]["outcome"]
    assert value["treat_all"]["lower"] < 27 / 295 < value["treat_all"]["upper"]
    assert value["treat_none"]["lower"] < 52 / 307 < value["treat_none"]["upper"]
    assert value["share_recommended"] > 0.6


@pytest.mark.parametrize("penalty", ["lasso", "SGL+SL", "GL+fused"])
def test_licorice_over_several_outcomes(client, real_table, penalty):
    path = real_table("licorice")
    table = pl.read_csv(path).drop_nulls()
    outcomes = ["pacu30min_throatPain", "pacu90min_throatPain", "extubation_cough"]
    spec = {
        "kind": "mpersonalized",
        "dataset": upload(client, path),
        "response": outcomes,
        "larger_is_better": False,
        "treatment": "treat",
        "features": [name for name in table.columns if name.startswith("preOp")],
        "missing": "drop",
        "penalty": penalty,
    }
    summary = fit(client, spec)["summary"]
    assert summary["converged"]
    for name in outcomes:
        value, treated = summary["value"][name], table.filter(treat=1)[name].mean()
        assert value["treat_all"]["estimate"] == pytest.approx(treated, abs=0.05)
        assert value["rule"]["estimate"] < value["treat_none"]["estimate"]
