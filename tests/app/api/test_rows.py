import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from fastapi import Request

from app.api.rows import ARROW_FILE, ARROW_STREAM, CSV, JSON, accepted_type, predictions_reply
from app.kinds.base import Predictions
from tests.app.tables.helpers import refusal
from tests.harness import fit, upload


def reply(result, accept=JSON):
    request = Request({"type": "http", "headers": [(b"accept", accept.encode())]})
    return predictions_reply(request, result).body


@pytest.mark.parametrize("repeats", [0, 1, 200])
def test_nested_answers_are_the_same_for_few_rows_and_many(repeats):
    values = {
        "score": {"a": np.tile([0.1, np.nan, np.inf], repeats), "^b$": np.ones((3 * repeats, 2))},
        "arm": np.array([2, 2.5, None] * repeats, object),
        "vote": np.array([None] * 3 * repeats, object),
    }
    expected = [
        {"score": {"a": a, "^b$": [1, 1]}, "arm": arm, "vote": None}
        for a, arm in [(0.1, 2), (None, 2.5), (None, None)]
    ]
    document = json.loads(reply(Predictions(values, {"lambda": 0.5})))
    assert document == {"lambda": 0.5, "predictions": expected * repeats}


def test_a_path_is_a_list_in_json_and_blocks_of_rows_in_a_table():
    path = [Predictions(np.array([[s, 2.0], [3, 4]])[:, 0], {"lambda": s}) for s in (0.5, 0.1)]
    assert json.loads(reply(path))["path"][1] == {"lambda": 0.1, "predictions": [0.1, 3]}
    expected = {"lambda": [0.5, 0.5, 0.1, 0.1], "prediction": [0.5, 3, 0.1, 3]}
    for media, read in [
        (CSV, pl.read_csv),
        (ARROW_FILE, pl.read_ipc),
        (ARROW_STREAM, pl.read_ipc_stream),
    ]:
        assert read(reply(path, media)).to_dict(as_series=False) == expected


def test_csv_keeps_formulas_as_text_and_has_a_line_for_every_row():
    labels = np.array(["=1+1", "@x", "-a", "+b", "-1.5", "a,b", None], object)
    rows = list(csv.reader(io.StringIO(reply(Predictions({"=sum": labels}), CSV).decode())))
    assert rows == [["'=sum"], ["'=1+1"], ["'@x"], ["'-a"], ["'+b"], ["-1.5"], ["a,b"], ["NA"]]


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", JSON),
        ("text/html,*/*;q=0.8", JSON),
        ("*/*, text/csv", CSV),
        ("application/json;q=0.5, Text/CSV; charset=utf-8", CSV),
    ],
)
def test_accept_is_ranked(accept, expected):
    assert accepted_type(accept) == expected


def test_an_answer_in_an_unknown_type_is_refused():
    assert refusal(accepted_type, "application/xml").status == 406


def test_rows_give_the_same_predictions_however_they_are_posted(client):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"a": rng.normal(size=2000), "s": rng.choice(["u", "v"], 2000)})
    truth = 2 * frame["a"].to_numpy() + (frame["s"] == "v").to_numpy()
    dataset = upload(client, {**frame.to_dict(), "y": truth})
    spec = {"kind": "elastic_net", "dataset": dataset, "formula": "y ~ a + s", "lambda": 1e-8}
    url = f"/v1/models/{fit(client, spec)['id']}/predict"
    for request in [
        {"json": {"rows": frame.to_dicts()}},
        {"json": {"rows": frame.rows()}},
        {"json": {"dataset": dataset}},
        {"content": json.dumps({"dataset": dataset})},
        {"content": json.dumps({"rows": frame.to_dicts()})},
        {"content": frame.write_ipc_stream(None).getvalue()},
        {"content": frame.write_csv(include_header=False), "params": {"header_row": 0}},
        {"files": {"file": frame.write_csv(separator=";", decimal_comma=True).encode("utf-16")}},
    ]:
        np.testing.assert_allclose(
            client.post(url, **request).json()["predictions"], truth, atol=1e-4
        )
    assert client.post(url, json={"rows": []}).json()["predictions"] == []
    assert client.post(url, json={"dataset": "nope"}).status_code == 404
    assert client.post(url, json={"dataset": dataset}, params={"decimal": ","}).status_code == 422
