"""Writes the files of the current format version: `python -m tests.formats.record`."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from app.store.schema import FORMAT_VERSION
from tests.harness import fit, upload
from tests.harness.examples import example_rows, portable_answers
from tests.harness.processes import Riata, run_riata

FOLDER = Path(__file__).parent

_LINEAR = {"features": ["a", "b", "sex"], "nlambda": 5, "nfolds": 3}
SPECS = {
    "elastic_net": {"response": {"time": "time", "event": "event"}, **_LINEAR},
    "pretrained_lasso": {"response": "y", "groups": "site", "alpha": [0, 0.5, 1], **_LINEAR},
    "mpersonalized": {
        "problem": "meta_analysis",
        "study": "site",
        "response": "y",
        "treatment": "event",
        "larger_is_better": True,
        "features": ["a", "b", "sex"],
        "penalty": "lasso",
        "num_lambda1": 3,
    },
    "gbev": {
        "response": "y",
        "features": ["a", "sex"],
        "error_model": {"columns": ["a"], "sigma_me": [[0.1]]},
        "nboost": 5,
        "nfolds": 3,
    },
}


def _table(n_rows=90):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, n_rows)).round(3)
    event = rng.integers(0, 2, n_rows)
    return {
        "y": (a + 2 * b * event + noise).round(3),
        "time": rng.exponential(np.exp(-a)).round(1),
        "event": event,
        "site": np.resize(["north", "süd"], n_rows),
        "sex": rng.choice(["f", "m"], n_rows),
        "a": a,
        "b": b,
    }


def record(folder, data_dir):
    secret = run_riata("keys", "create", data_dir=data_dir).stdout.strip()
    headers = {"Authorization": f"Bearer {secret}"}
    with Riata("serve", data_dir) as riata, riata.client(headers=headers) as client:
        for example in client.get("/v1/datasets").json()["items"]:
            client.delete(f"/v1/datasets/{example['id']}").raise_for_status()
        dataset = upload(client, _table())
        rows = example_rows(client, dataset, 100)
        models = {}
        for kind, spec in SPECS.items():
            model = fit(client, {"kind": kind, "dataset": dataset, **spec})
            client.put(f"/v1/aliases/{kind}", json={"model": model["id"]}).raise_for_status()
            (folder / f"{kind}.riata").write_bytes(client.get(f"/v1/models/{kind}/export").content)
            answers = portable_answers(client, model, rows)
            models[kind] = {
                "answers": {name: answers[name] for name in answers if "plots/" not in name},
                "held_out": client.get(f"/v1/models/{kind}/cv/predictions").json(),
            }
    expected = {"key": secret, "dataset": dataset, "rows": rows, "models": models}
    (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
    with closing(sqlite3.connect(data_dir / "riata.db")) as database:
        database.execute("DELETE FROM workers")
        database.commit()
        database.execute("VACUUM INTO ?", [str(data_dir / "copy.db")])
    (folder / "riata.db.gz").write_bytes(gzip.compress((data_dir / "copy.db").read_bytes()))


if __name__ == "__main__":
    (target := FOLDER / f"v{FORMAT_VERSION}").mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        record(target, Path(scratch))
