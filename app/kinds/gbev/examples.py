"""The two standard examples as datasets, with specs for Swagger UI."""

from typing import Any

import numpy as np

from app.kinds.base import Example
from solvers.gbev import simulations

_VALIDATED_ROWS = 100


def _sine() -> dict[str, np.ndarray]:
    sample = simulations.sine_example()
    return {"y": sample.y, "w": sample.w[:, 0]}


def _binary() -> dict[str, np.ndarray]:
    sample = simulations.binary_example()
    return {"y": sample.y} | {f"w{j + 1}": column for j, column in enumerate(sample.w.T)}


def _remeasured() -> dict[str, np.ndarray]:
    """The sine example with a second measurement, and the true value of some rows."""
    sample = simulations.sine_example()
    truth = np.where(np.arange(len(sample.y)) < _VALIDATED_ROWS, sample.x[:, 0], np.nan)
    return {"y": sample.y, "w1": sample.w[:, 0], "w2": sample.again[:, 0], "x_true": truth}


def _example(summary: str, dataset: str, **fields: Any) -> Example:
    return Example(summary, {"kind": "gbev", "dataset": dataset, "response": "y", **fields})


DATASETS = {
    "example-noisy-sine": _sine,
    "example-noisy-binary": _binary,
    "example-noisy-remeasured": _remeasured,
}

EXAMPLES = {
    "sine": _example(
        "Boosting with errors in variables: a curve, with the error variance known",
        "example-noisy-sine",
        error_model={"columns": ["w"], "sigma_me": [[simulations.SINE_ERROR_VARIANCE]]},
    ),
    "binary": _example(
        "Boosting with errors in variables: a binary response and three noisy columns",
        "example-noisy-binary",
        method="logLike",
        error_model={
            "columns": ["w1", "w2", "w3"],
            "sigma_me": (simulations.BINARY_ERROR_VARIANCE * np.eye(3)).tolist(),
            "mu": [[0, 0, 0]],
            "sigma_x": [np.eye(3).tolist()],
            "p_comp": [1],
        },
        nboost=1000,
        nfolds=5,
    ),
    "replicates": _example(
        "Boosting with errors in variables: the error estimated from two measurements",
        "example-noisy-remeasured",
        exclude=["x_true"],
        error_model={"replicates": {"x": ["w1", "w2"]}},
    ),
    "validation": _example(
        "Boosting with errors in variables: the error estimated from rows with true values",
        "example-noisy-remeasured",
        exclude=["w2"],
        error_model={"validation": {"w1": "x_true"}},
    ),
}
