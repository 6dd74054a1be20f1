"""Answers from R glmnet 5.0 and cvxpy on simulated tables, asked for over HTTP."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.harness import fit, upload

CASES = Path(__file__).parent / "cases"


def assert_matches(actual, expected, within, place):
    """Keys beyond the expected ones are allowed, and `{"first": [...]}` is the start of a list."""
    if isinstance(expected, dict) and list(expected) == ["first"]:
        assert_matches(actual[: len(expected["first"])], expected["first"], within, place)
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert_matches(actual[key], value, within, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, within, f"{place}[{index}]")
    elif isinstance(expected, int | float):
        assert actual == pytest.approx(expected, rel=0, abs=within * (1 + abs(expected))), place
    else:
        assert actual == expected, place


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
