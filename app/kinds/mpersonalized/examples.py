"""Simulated trials, and specs that run on them."""

import numpy as np

from app.kinds.base import Example
from solvers.mpersonalized import Trial, standard_example

_N_FEATURES = 12


def _features(trial: Trial) -> dict[str, np.ndarray]:
    return {f"x{j + 1}": column.round(3) for j, column in enumerate(trial.x.T)}


def _meta_analysis() -> dict[str, np.ndarray]:
    trial, _ = standard_example()
    return {
        "study": np.array([f"s{code + 1}" for code in trial.study]),
        "treated": trial.treated.astype(np.int64),
        "y": trial.y[:, 0].round(3),
    } | _features(trial)


def _multiple_outcomes() -> dict[str, np.ndarray]:
    trial, _ = standard_example(
        1, n_rules=3, n_rows=600, n_features=_N_FEATURES, multiple_outcomes=True
    )
    return {
        "arm": np.where(trial.treated, "drug", "placebo"),
        "mobility": trial.y[:, 0].round(3),
        "pain": (40 - trial.y[:, 1]).round(3),
        "relapse": np.where(trial.y[:, 2] < np.quantile(trial.y[:, 2], 0.3), "yes", "no"),
    } | _features(trial)


DATASETS = {
    "example-meta-analysis": _meta_analysis,
    "example-multiple-outcomes": _multiple_outcomes,
}

_COMMON = {"kind": "mpersonalized", "features": [f"x{j + 1}" for j in range(_N_FEATURES)]}
_STUDIES = _COMMON | {
    "dataset": "example-meta-analysis",
    "problem": "meta_analysis",
    "study": "study",
    "response": "y",
    "larger_is_better": True,
    "treatment": "treated",
}

EXAMPLES = {
    "meta_analysis": Example(
        "Treatment rules: one for each of six studies, pulled together",
        _STUDIES | {"penalty": "SGL+fused"},
    ),
    "single_rule": Example(
        "Treatment rules: one for all six studies", _STUDIES | {"single_rule": True}
    ),
    "multiple_outcomes": Example(
        "Treatment rules: one for each of three outcomes, one of them binary",
        _COMMON
        | {
            "dataset": "example-multiple-outcomes",
            "problem": "multiple_outcomes",
            "response": ["mobility", "pain", "relapse"],
            "larger_is_better": {"mobility": True, "pain": False, "relapse": False},
            "treatment": "arm",
            "treated": "drug",
            "penalty": "SGL+SL",
        },
    ),
}
