"""Small simulated tables, and requests that check each reply against its published schema."""

import numpy as np
from pydantic import TypeAdapter

from app.kinds.elastic_net import KIND
from tests.harness import fit, upload

FEATURES = ["x1", "x2", "x3", "x4"]
RESPONSES = {
    "gaussian": "y",
    "binomial": "ill",
    "multinomial": "grade",
    "poisson": "count",
    "cox": {"time": "time", "event": "status"},
    "mgaussian": ["y", "y2"],
}


def simulated(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    eta = x[:, 0] - 0.7 * x[:, 1]
    return dict(zip(FEATURES, x.T, strict=True)) | {
        "y": 2 + eta + rng.normal(size=n),
        "y2": x[:, 2] - eta + rng.normal(size=n),
        "ill": np.where(eta + rng.logistic(size=n) > 0, "yes", "no"),
        "grade": np.array(["low", "mid", "top"])[np.digitize(eta + rng.normal(size=n), [-1, 1])],
        "count": rng.poisson(np.exp(eta / 2)),
        "time": np.ceil(rng.exponential(10 * np.exp(-eta))),
        "status": (rng.random(n) < 0.7).astype(int),
        "site": rng.choice(["north", "south"], n),
        "w": rng.uniform(0.5, 2, n),
        "off": rng.normal(0, 0.3, n),
        "fold": np.arange(n) % 4 + 1,
    }


def design(columns):
    return np.column_stack([columns[name] for name in FEATURES])


def records(columns, names=None):
    lists = {name: np.asarray(columns[name]).tolist() for name in names or columns}
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def spec_for(dataset, family="gaussian", **fields):
    roles = {} if "formula" in fields else {"response": RESPONSES[family], "features": FEATURES}
    return {"kind": "elastic_net", "dataset": dataset, "family": family, **roles, **fields}


class Model:
    """Fits a spec on a dataset's id, or on columns."""

    def __init__(self, client, data, family="gaussian", **fields):
        self.client = client
        self.dataset = data if isinstance(data, str) else upload(client, data)
        self.document = fit(client, spec_for(self.dataset, family, **fields))
        self.summary = self.document["summary"]
        self.warnings = " ".join(self.document["warnings"])
        self.url = f"/v1/models/{self.document['id']}"

    def request(self, name, rows=None, **params):
        if name not in ("predict", "assess"):
            return self.client.get(f"{self.url}/{name}", params=params)
        body = {"dataset": self.dataset} if rows is None else {"rows": rows}
        return self.client.post(f"{self.url}/{name}", params=params, json=body)

    def ask(self, name, rows=None, **params):
        reply = self.request(name, rows, **params)
        assert reply.status_code == 200, reply.text
        if name in KIND.answers:
            TypeAdapter(KIND.answers[name].schema).validate_json(reply.content, strict=True)
        return reply.json()

    def coef(self, **params):
        return self.ask("coef", **params)["coefficients"]

    def predict(self, rows=None, **params):
        return self.ask("predict", rows, **params)["predictions"]


def refusal(reply, status=422):
    assert reply.status_code == status, reply.text
    return reply.json()["detail"]


def as_array(values):
    """Numbers, or objects of numbers, as a row each."""
    return np.array([list(v.values()) if isinstance(v, dict) else [v] for v in values], float)
