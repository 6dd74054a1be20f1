"""Simulated tables for each family and use case, and the specs that Swagger UI offers on them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from app.kinds.base import Example
from solvers.arrays import Floats

Columns = dict[str, np.ndarray]

_SITES = {"north": 240, "south": 160, "east": 120, "west": 80}


def standard_example(seed: int = 0) -> Columns:
    """Five groups of 200 rows. Ten features matter in all of them, and ten more in each."""
    rng = np.random.default_rng(seed)
    x, group = rng.standard_normal((1000, 120)), np.arange(1000) % 5 + 1
    beta = np.zeros((6, 120))
    for k in range(1, 6):
        beta[k, :10], beta[k, 10 * k : 10 * k + 10] = 3 * k, 3
    y = (x * beta[group]).sum(axis=1) + 20 * rng.standard_normal(1000)
    return {"y": y.round(3), "group": group, **_features(x)}


def _grouped(family: str) -> Columns:
    """Four uneven sites. They share six effects, in different strengths, and each has two more."""
    rng = np.random.default_rng(1)
    site = rng.permutation(np.repeat(np.arange(len(_SITES)), list(_SITES.values())))
    x = rng.standard_normal((len(site), 40))
    beta = np.zeros((len(_SITES), 40))
    beta[:, :6] = np.outer([0.5, 1.2, 0.8, 1.0], [1, -1, 0.9, -0.9, 0.8, -0.8])
    for k, own in enumerate(beta):
        own[6 + 2 * k : 8 + 2 * k] = 1.3, -1.3
    eta = (x * beta[site]).sum(axis=1) + 0.3 * site - 0.4
    if family == "binomial":
        response = {"y": (rng.random(len(eta)) < expit(eta)).astype(int)}
    elif family == "poisson":
        response = {"y": rng.poisson(np.exp(0.25 * eta))}
    elif family == "multinomial":
        utility = (
            np.outer(eta, [-0.7, 0, 0.7]) + np.array([0, 0.7, 0]) + rng.gumbel(size=(len(eta), 3))
        )
        response = {"y": np.array(["low", "medium", "high"])[utility.argmax(axis=1)]}
    else:
        event, censoring = rng.exponential(365 * np.exp(-0.4 * eta)), rng.exponential(700, len(eta))
        response = {
            "time": np.ceil(np.minimum(event, censoring)),
            "status": 1 * (event <= censoring),
        }
    return {**response, "group": np.array(list(_SITES))[site], **_features(x)}


def _related_outputs(rng: np.random.Generator, x: Floats, shared: Floats) -> Floats:
    """Three linear predictors on the first five features, each with two more of its own."""
    own = np.column_stack([x[:, 5 + 2 * k] - x[:, 6 + 2 * k] for k in range(3)])
    return x[:, :5] @ (shared + 0.2 * rng.standard_normal((5, 3))) + 0.6 * own


def _target_groups() -> Columns:
    rng = np.random.default_rng(2)
    x = rng.standard_normal((450, 30))
    utility = _related_outputs(rng, x, np.tile([0.9, 0.0, -0.9], (5, 1)))
    y = np.array(["A", "B", "C"])[(utility + rng.gumbel(size=utility.shape)).argmax(axis=1)]
    return {"y": y, **_features(x)}


def _multiresponse() -> Columns:
    rng = np.random.default_rng(3)
    x = rng.standard_normal((200, 60))
    y = _related_outputs(rng, x, np.full((5, 3), 0.7)) + 2 * rng.standard_normal((200, 3))
    return {f"y{k + 1}": y[:, k].round(3) for k in range(3)} | _features(x)


def _time_series() -> Columns:
    """Three visits. Each keeps the effects of the one before, and has a dose of its own."""
    rng = np.random.default_rng(4)
    x, doses = rng.standard_normal((200, 60)), rng.standard_normal((200, 3))
    eta = 0.7 * x[:, :8].sum(axis=1, keepdims=True) + 0.6 * x[:, 8:11].cumsum(axis=1) + 0.5 * doses
    y = eta + rng.standard_normal((200, 3)) * [1, 2, 3]
    columns = {f"y{k + 1}": y[:, k].round(3) for k in range(3)}
    return columns | {f"dose{k + 1}": doses[:, k].round(3) for k in range(3)} | _features(x)


def _features(x: Floats) -> Columns:
    return {f"x{j + 1}": column for j, column in enumerate(x.round(4).T)}


EXAMPLE_DATASETS: dict[str, Callable[[], Columns]] = {
    "example-grouped-gaussian": standard_example,
    **{
        f"example-grouped-{family}": partial(_grouped, family)
        for family in ("binomial", "multinomial", "poisson", "cox")
    },
    "example-target-groups": _target_groups,
    "example-multiresponse": _multiresponse,
    "example-time-series": _time_series,
}


def _example(summary: str, dataset: str, **fields: Any) -> Example:
    spec = {"kind": "pretrained_lasso", "dataset": f"example-{dataset}", **fields}
    return Example(f"Pretrained lasso: {summary}", spec)


def _by_group(summary: str, family: str, response: Any = "y", **fields: Any) -> Example:
    return _example(
        summary, f"grouped-{family}", family=family, response=response, groups="group", **fields
    )


EXAMPLES = {
    "pretrained_gaussian": _by_group("a number, in five groups", "gaussian"),
    "pretrained_binomial": _by_group("yes or no, at four sites", "binomial"),
    "pretrained_multinomial": _by_group(
        "three classes, at four sites", "multinomial", alpha=[0, 0.25, 0.5, 0.75, 1]
    ),
    "pretrained_poisson": _by_group("counts, at four sites", "poisson"),
    "pretrained_cox": _by_group(
        "survival, at four sites", "cox", {"time": "time", "event": "status"}
    ),
    "pretrained_outer_folds": _by_group(
        "did it help, and where?", "binomial", alpha=[0, 0.5, 1], nfolds=5, outer_folds=5
    ),
    "pretrained_target_groups": _example(
        "a model for each class", "target-groups", use_case="target_groups", response="y"
    ),
    "pretrained_multiresponse": _example(
        "several responses", "multiresponse", use_case="multiresponse", response=["y1", "y2", "y3"]
    ),
    "pretrained_time_series": _example(
        "responses in order of time",
        "time-series",
        use_case="time_series",
        response=["y1", "y2", "y3"],
        features_by_time={"dose": ["dose1", "dose2", "dose3"]},
    ),
}
