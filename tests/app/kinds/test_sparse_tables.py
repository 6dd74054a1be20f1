"""Treatment rules and boosting on a sparse file, against the same table saved dense."""

import io

import numpy as np
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

from tests.harness import fit, upload

N_ROWS, N_COLUMNS = 1500, 200
SPECS = {
    "mpersonalized": {
        "treatment": "x2",
        "larger_is_better": True,
        "features": [f"x{j}" for j in range(3, N_COLUMNS + 1)],
        "lambda1": [0.1, 0.03],
    },
    "gbev": {
        "error_model": {"columns": ["x3"], "sigma_me": [[0.1]]},
        "nboost": 50,
        "lambda": 0.2,
        "nfolds": 3,
    },
}


@pytest.fixture(scope="module")
def files(client, tmp_path_factory):
    """The sparse file, and the ids of both datasets."""
    rng = np.random.default_rng(0)
    x = 1.0 * (rng.random((N_ROWS, N_COLUMNS)) < 0.04)
    x[:, 1], x[:, 2] = rng.random(N_ROWS) < 0.5, rng.standard_normal(N_ROWS)
    x[:, 0] = x[:, 2] + x[:, 1] * (5 * x[:, 3] - 1) + 0.3 * rng.standard_normal(N_ROWS)
    mmwrite(buffer := io.BytesIO(), coo_array(x))
    (file := tmp_path_factory.mktemp("sparse") / "table.mtx").write_bytes(buffer.getvalue())
    columns = {f"x{j}": column for j, column in enumerate(x.T, 1)}
    return upload(client, file), upload(client, columns)


def leaves(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, float):
        yield value


@pytest.mark.parametrize("kind", SPECS)
def test_every_answer_is_that_of_the_dense_table(client, files, kind):
    answers = []
    for dataset in files:
        model = fit(client, {"kind": kind, "dataset": dataset, "response": "x1"} | SPECS[kind])
        url = f"/v1/models/{model['id']}"
        replies = [
            client.post(f"{url}/{call}", json={"dataset": dataset})
            for call in ("predict", "assess")
        ]
        replies.append(client.get(f"{url}/cv"))
        if kind == "gbev":
            query = {"features": ["x4", "x2"], "ngrid": 3}
            replies.append(client.get(f"{url}/partial-dependence", params=query))
        answers.append(list(leaves([reply.raise_for_status().json() for reply in replies])))
    assert len(answers[0]) > N_ROWS
    np.testing.assert_allclose(*answers, atol=2e-3)
