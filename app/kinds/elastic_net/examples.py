"""A simulated table and a spec for each family. Of 30 features, the first five matter."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from app.kinds.base import Example
from solvers.arrays import Floats

_Columns = dict[str, np.ndarray]
_Simulation = Callable[[np.random.Generator, Floats], _Columns]

_ROWS, _FEATURES = 400, 30
_EFFECTS = np.array([1.0, -0.8, 0.6, -0.4, 0.3])


def _gaussian(rng: np.random.Generator, x: Floats) -> _Columns:
    return {"y": 5 + 2 * x @ _EFFECTS + x[:, 0] * x[:, 1] + rng.normal(0, 1.5, _ROWS)}


def _binomial(rng: np.random.Generator, x: Floats) -> _Columns:
    return {"y": np.where(rng.random(_ROWS) < expit(1.5 * x @ _EFFECTS), "yes", "no")}


def _multinomial(rng: np.random.Generator, x: Floats) -> _Columns:
    eta = 1.5 * x @ np.column_stack([_EFFECTS, _EFFECTS[::-1], -_EFFECTS])
    return {"y": np.array(["a", "b", "c"])[(eta + rng.gumbel(size=eta.shape)).argmax(axis=1)]}


def _poisson(rng: np.random.Generator, x: Floats) -> _Columns:
    log_exposure = np.log(rng.uniform(0.5, 4, _ROWS))
    return {"y": rng.poisson(np.exp(log_exposure + x @ _EFFECTS / 2)), "log_exposure": log_exposure}


def _cox(rng: np.random.Generator, x: Floats) -> _Columns:
    event, censoring = rng.exponential(365 / np.exp(x @ _EFFECTS)), rng.uniform(90, 1500, _ROWS)
    return {"time": np.ceil(np.minimum(event, censoring)), "status": (event <= censoring) * 1}


def _mgaussian(rng: np.random.Generator, x: Floats) -> _Columns:
    return {f"y{k + 1}": x @ np.roll(_EFFECTS, k) + rng.normal(size=_ROWS) for k in range(3)}


def _dataset(respond: _Simulation) -> Callable[[], Mapping[str, np.ndarray]]:
    def simulate() -> _Columns:
        rng = np.random.default_rng(1)
        x = rng.normal(size=(_ROWS, _FEATURES))
        columns = respond(rng, x[:, : len(_EFFECTS)])
        return columns | {f"x{j + 1}": x[:, j] for j in range(_FEATURES)}

    return simulate


def _example(summary: str, family: str, **fields: Any) -> Example:
    spec = {"kind": "elastic_net", "dataset": f"example-{family}", "family": family, **fields}
    return Example(f"Elastic net: {summary}", spec)


DATASETS = {
    "example-gaussian": _dataset(_gaussian),
    "example-binomial": _dataset(_binomial),
    "example-multinomial": _dataset(_multinomial),
    "example-poisson": _dataset(_poisson),
    "example-cox": _dataset(_cox),
    "example-mgaussian": _dataset(_mgaussian),
}

EXAMPLES = {
    "gaussian": _example("a number, by the lasso", "gaussian", response="y"),
    "binomial": _example(
        "yes or no, chosen by AUC", "binomial", response="y", en_alpha=0.5, type_measure="auc"
    ),
    "multinomial": _example(
        "one of three classes", "multinomial", response="y", type_multinomial="grouped"
    ),
    "poisson": _example("a count with an exposure", "poisson", response="y", offset="log_exposure"),
    "cox": _example("time to an event", "cox", response={"time": "time", "event": "status"}),
    "mgaussian": _example("three numbers at once", "mgaussian", response=["y1", "y2", "y3"]),
    "formula": _example(
        "a formula with an interaction, relaxed", "gaussian", formula="y ~ . + x1:x2", relax=True
    ),
}
