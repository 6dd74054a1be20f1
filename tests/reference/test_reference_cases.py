"""Answers from R glmnet 5.0 and cvxpy on simulated tables, asked for over HTTP."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.harness import fit, upload
from tests.harness.matching import assert_matches

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize("path", sorted(CASES.glob("*.json")), ids=lambda path: path.stem)
def test_reference_case(client, path):
    case = json.loads(path.read_text())
    table = CASES / case["data"]
    model = fit(client, {**case["spec"], "dataset": upload(client, table)})
    for check in case["checks"]:
        url = f"/v1/models/{model['id']}/{check['call']}"
        if "rows" in check:
            rows = pl.read_csv(table, infer_schema_length=None).head(check["rows"]).to_dicts()
            reply = client.post(url, json={"rows": rows})
        else:
            reply = client.get(url)
        assert reply.status_code == 200, reply.text
        assert_matches(reply.json(), check["expect"], check["within"], check["call"])
