import gzip
import io

import polars as pl
import pytest

from app.api.datasets import Dataset, DatasetRows
from tests.harness import upload
from tests.harness.processes import Riata

TEXT = "y,sex,ok,lab\n1.5,=f,TRUE,1.5\n2.5,m,FALSE,<LOD\nNA,m,TRUE,2.5\n"
ROWS = [
    {"y": 1.5, "sex": "=f", "ok": True, "lab": "1.5"},
    {"y": 2.5, "sex": "m", "ok": False, "lab": "<LOD"},
    {"y": None, "sex": "m", "ok": True, "lab": "2.5"},
]


@pytest.mark.parametrize(
    "request_",
    [
        {"files": {"file": ("trial.csv", TEXT)}},
        {"content": TEXT, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": [TEXT[:9].encode(), TEXT[9:].encode()]},
        {"json": {"rows": ROWS}},
    ],
    ids=["form", "raw", "chunked", "json"],
)
def test_an_upload_is_described(client, request_):
    reply = client.post("/v1/datasets", **request_)
    assert reply.status_code == 201
    dataset = reply.json()
    Dataset.model_validate(dataset)
    assert dataset["name"] == ("trial.csv" if "files" in request_ else None)
    assert dataset["columns"][:3] == [
        {"name": "y", "type": "number", "n_missing": 1, "min": 1.5, "max": 2.5, "mean": 2},
        {"name": "sex", "type": "text", "n_missing": 0, "n_levels": 2, "levels": ["=f", "m"]},
        {"name": "ok", "type": "boolean", "n_missing": 0, "mean": 2 / 3},
    ]
    assert dataset["warnings"] == ["Column 'lab' looks like numbers, but row 2 holds '<LOD'."]
    assert client.get(reply.headers["location"]).json() == dataset


def test_a_dataset_is_listed_downloaded_and_deleted(client):
    reply = client.post("/v1/datasets", content=TEXT, params={"name": "mine"})
    url = reply.headers["location"]
    assert client.get("/v1/datasets", params={"limit": 1}).json()["items"][0]["name"] == "mine"
    page = client.get(f"{url}/rows", params={"offset": 1, "limit": 5}).json()
    DatasetRows.model_validate(page)
    assert page == {"n_rows": 3, "offset": 1, "rows": ROWS[1:]}
    assert client.get(f"{url}/rows", params={"offset": 9}).json()["rows"] == []
    text = client.get(f"{url}/rows", headers={"accept": "text/csv"}).text
    assert text.splitlines()[:2] == ["y,sex,ok,lab", "1.5,'=f,true,1.5"]
    arrow = client.get(f"{url}/rows", params={"format": "arrow"}).content
    assert pl.read_ipc(arrow).to_dicts() == ROWS
    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == client.get(f"{url}/rows").status_code == 404


def test_a_sparse_dataset_is_shown_without_its_zeros(client):
    reply = client.post("/v1/datasets", content="1 2:0.5\n0 50000:3\n" * 50)
    url = reply.headers["location"] + "/rows"
    assert (reply.json()["sparse"], reply.json()["n_columns"]) == (True, 50_001)
    assert client.get(url).json()["rows"][:2] == [{"y": 1, "x2": 0.5}, {"y": 0, "x50000": 3}]
    assert "at most 39 rows" in client.get(url, params={"format": "csv"}).json()["detail"]


def test_a_row_of_totals_is_pointed_out(client):
    text = "site,a,b\n" + "x,1.5,2\ny,2.5,3\n" * 6 + "Total,24,30\n"
    assert "Row 13 looks like" in client.post("/v1/datasets", content=text).json()["warnings"][0]


@pytest.mark.parametrize("raw", [True, False])
def test_a_file_too_large_for_memory_goes_through_the_disk(client, raw):
    content = b"a,b\n" + b"0.123456789012345,some words of text here\n" * 500_000
    request = {"content": content} if raw else {"files": {"file": content}}
    dataset = client.post("/v1/datasets", **request).json()
    assert (dataset["n_rows"], dataset["columns"][1]["n_levels"]) == (500_000, 1)


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"content": b""}, 422, "empty"),
        ({"files": {"file": ("a.csv", b"")}}, 422, "empty"),
        ({"content": "a,b\n"}, 422, "no rows"),
        ({"json": {"rows": [{}]}}, 422, "no columns"),
        ({"files": {"data": TEXT}}, 422, "`file`"),
        ({"files": {"file": TEXT}, "data": {"sheet": "1"}}, 422, "query"),
        ({"content": TEXT, "params": {"seperator": ";"}}, 422, "Did you mean 'separator'"),
        ({"content": TEXT, "params": {"separator": "é"}}, 422, "separator"),
        ({"content": "x", "headers": {"content-type": "multipart/form-data"}}, 400, "form"),
    ],
)
def test_a_bad_upload_gets_its_cause(client, request_, status, words):
    reply = client.post("/v1/datasets", **request_)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True)


def test_the_limits_are_settings(tmp_path):
    settings = {"max_upload_bytes": 5000, "max_json_bytes": 100, "max_columns": 3}
    pl.select(a=pl.repeat(0, 1000)).write_parquet(parquet := io.BytesIO())
    with Riata("serve", tmp_path, **settings) as riata, riata.client() as client:
        for request, limit in [
            ({"content": b"a\n" * 3000}, "5,000 bytes"),
            ({"content": [b"a\n" * 3000]}, "5,000 bytes"),
            ({"files": {"file": b"a\n" * 3000}}, "5,000 bytes"),
            ({"files": {"file": b"a\n" * 9000}}, "5,000 bytes"),
            ({"content": gzip.compress(b"a\n" * 3000)}, "5,000 bytes"),
            ({"content": parquet.getvalue()}, "5,000 bytes"),
            ({"json": {"rows": ROWS}}, "100 bytes"),
            ({"content": TEXT}, "limit of 3"),
        ]:
            reply = client.post("/v1/datasets", **request)
            assert (reply.status_code, limit in reply.json()["detail"]) == (413, True)
        assert upload(client, {"a": [1.5]})
