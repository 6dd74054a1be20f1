"""A small meta-analysis, and the spec that fits it."""

import numpy as np
import polars as pl

from solvers.mpersonalized import standard_example

FEATURES = [f"x{j}" for j in range(1, 7)]
SPEC = {
    "kind": "mpersonalized",
    "study": "site",
    "response": "y",
    "larger_is_better": True,
    "treatment": "arm",
    "features": FEATURES,
}


def columns(seed=0, n_rows=80):
    """Three studies whose rows are interleaved."""
    trial, _ = standard_example(seed, n_rules=3, n_rows=n_rows, n_features=len(FEATURES))
    table = {
        "site": np.array(["a", "b", "c"])[trial.study],
        "arm": trial.treated * 1,
        "y": trial.y[:, 0],
    } | dict(zip(FEATURES, trial.x.T, strict=True))
    order = np.arange(3 * n_rows).reshape(3, -1).T.ravel()
    return {name: values[order] for name, values in table.items()}


def records(table, count=None):
    return pl.DataFrame(table).to_dicts()[:count]


def ask(client, model, call, rows=None, status=200):
    url = f"/v1/models/{model['id']}/{call}"
    reply = client.get(url) if rows is None else client.post(url, json={"rows": rows})
    assert reply.status_code == status, reply.text
    return reply.json()
