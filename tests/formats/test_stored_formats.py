"""What each format version stored still opens, and answers as it did."""

import gzip
import json

import pytest

from app.kinds.registry import KINDS
from app.store.schema import FORMAT_VERSION
from tests.formats.record import FOLDER
from tests.harness.examples import example_rows, imported, portable_answers
from tests.harness.matching import assert_matches
from tests.harness.processes import Riata

pytestmark = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def expected_of(version):
    return json.loads(gzip.decompress((FOLDER / f"v{version}/expected.json.gz").read_bytes()))


def assert_answers_as_before(client, model, expected):
    answers = portable_answers(client, model, expected["rows"])
    assert_matches(answers, expected["models"][model["kind"]]["answers"], 1e-9, model["kind"])
    assert {f"plots/{name}?format=json" for name in model["plots"]} <= answers.keys()


def test_the_database_opens(version, tmp_path):
    expected = expected_of(version)
    packed = (FOLDER / f"v{version}/riata.db.gz").read_bytes()
    (tmp_path / "riata.db").write_bytes(gzip.decompress(packed))
    headers = {"Authorization": f"Bearer {expected['key']}"}
    with Riata("api", tmp_path) as api, api.client(headers=headers) as client:
        assert example_rows(client, expected["dataset"], 100) == expected["rows"]
        for alias, before in expected["models"].items():
            assert_answers_as_before(client, client.get(f"/v1/models/{alias}").json(), expected)
            held_out = client.get(f"/v1/models/{alias}/cv/predictions").json()
            assert_matches(held_out, before["held_out"], 1e-9, alias)


def test_the_exports_import(version, client):
    expected = expected_of(version)
    assert version < FORMAT_VERSION or expected["models"].keys() == KINDS.keys()
    for kind in expected["models"]:
        model = imported(client, (FOLDER / f"v{version}/{kind}.riata").read_bytes())
        assert_answers_as_before(client, model, expected)
