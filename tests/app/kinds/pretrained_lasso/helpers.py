"""A small table with a response for every family, and short ways to ask a model."""

from functools import cache

import numpy as np
from pydantic import TypeAdapter
from scipy.special import expit

from app.kinds.pretrained_lasso import KIND
from tests.harness import fit, upload

FEATURES = [f"x{j}" for j in range(1, 7)]
GROUPS = ["a", "b", "c"]
SURVIVAL = {"time": "time", "event": "status"}
RESPONSES = {
    "gaussian": "y1",
    "binomial": "b1",
    "poisson": "count",
    "multinomial": "label",
    "cox": SURVIVAL,
    "mgaussian": ["y1", "y2"],
}
USE_CASES = {
    "target_groups": {"response": "label"},
    "multiresponse": {"response": ["y1", "y2", "y3"]},
    "time_series": {"response": ["y1", "y2", "y3"]},
}
CASES = {
    **{f: {"family": f, "response": y, "groups": "group"} for f, y in RESPONSES.items()},
    **{name: {"use_case": name, **fields} for name, fields in USE_CASES.items()},
}


def simulate(sizes=(90, 70, 50), seed=0):
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n = len(group)
    x = rng.standard_normal((n, len(FEATURES)))
    eta = 1.2 * x[:, 0] - x[:, 1] + 0.9 * x[np.arange(n), 2 + group % 3] + 0.3 * (group % 3)
    later = eta[:, None] + np.column_stack([0 * eta, x[:, 5], x[:, 5] - x[:, 3]])
    y, binary = later + rng.standard_normal((n, 3)), rng.random((n, 3)) < expit(later)
    event, censoring = rng.exponential(np.exp(-0.7 * eta)), rng.exponential(2, n)
    utility = np.column_stack([eta, x[:, 1], -eta]) + rng.gumbel(size=(n, 3))
    return {
        "group": np.array(list("abcdefgh"))[group],
        "fold": np.arange(n) % 4 + 1,
        "w": rng.uniform(0.5, 2, n),
        **{f"y{k + 1}": y[:, k] for k in range(3)},
        **{f"b{k + 1}": binary[:, k].astype(int) for k in range(3)},
        "count": rng.poisson(np.exp(0.4 * eta)),
        "label": np.array(["p", "q", "r"])[utility.argmax(axis=1)],
        "time": np.minimum(event, censoring).round(2),
        "status": (event <= censoring).astype(int),
        **dict(zip(FEATURES, (x * [1, 2, 0.5, 1, 3, 1] + 1).T, strict=True)),
    }


def take(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def records(columns):
    cells = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [
        {name: cell if cell == cell else None for name, cell in zip(columns, row, strict=True)}
        for row in cells
    ]


def matrix(entries):
    """Predictions as (rows, outputs)."""
    return np.array([list(e.values()) if isinstance(e, dict) else [e] for e in entries])


def spec_of(dataset, **fields):
    quick = {"features": FEATURES, "alpha": [0, 0.5], "fold_column": "fold", "nlambda": 20}
    return {"kind": "pretrained_lasso", "dataset": dataset, **quick, **fields}


@cache
def _adapter(name):
    return TypeAdapter(KIND.answers[name].schema)


class Fitted:
    def __init__(self, client, spec):
        self.client, self.model = client, fit(client, spec)
        self.id, self.warnings = self.model["id"], " ".join(self.model["warnings"])

    @classmethod
    def on(cls, client, columns, **fields):
        return cls(client, spec_of(upload(client, columns), **fields))

    def request(self, name, columns=None, **query):
        url = f"/v1/models/{self.id}/{name}"
        if columns is None:
            return self.client.get(url, params=query)
        return self.client.post(url, params=query, json={"rows": records(columns)})

    def ask(self, name, columns=None, **query):
        reply = self.request(name, columns, **query)
        assert reply.is_success, reply.text
        if name in KIND.answers and self.model["spec"]["kind"] == KIND.name:
            _adapter(name).validate_json(reply.content, strict=True)
        return reply.json()

    def refusal(self, name, columns=None, **query):
        reply = self.request(name, columns, **query)
        assert reply.is_client_error, reply.text
        return reply.json()

    def predict(self, columns, **query):
        return matrix(self.ask("predict", columns, **query)["predictions"])

    def held_out(self, **query):
        return matrix([r["prediction"] for r in self.ask("cv/predictions", **query)["predictions"]])
