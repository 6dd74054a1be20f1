"""Times adelie's cross-validation and its fit to all rows, over the path that glmnet took."""

from typing import Any

import adelie
import numpy as np
from protocol import read_array, serve, timed
from scipy.sparse import csc_matrix
from threadpoolctl import threadpool_limits


def _loss(family: str, y: np.ndarray, weights: np.ndarray | None) -> Any:
    if family == "cox":
        return adelie.glm.cox(np.zeros(len(y)), y[:, 0], y[:, 1], weights=weights)
    if family == "multinomial":
        return adelie.glm.multinomial((y == np.unique(y)).astype(float), weights=weights)
    if family == "mgaussian":
        return adelie.glm.multigaussian(np.ascontiguousarray(y), weights=weights)
    return getattr(adelie.glm, family)(y[:, 0], weights=weights)


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    n, p, cores = request["n"], request["p"], request["cores"]
    values, y = read_array(request, "x"), read_array(request, "y").reshape(-1, n).T
    weights = read_array(request, "weights") if request["weighted"] else None
    if request["sparse"]:
        indexes = (read_array(request, name).astype(np.int32) for name in ("indices", "indptr"))
        x = csc_matrix((values, *indexes), (n, p))
    else:
        x = values.reshape(p, n).T
    options = {
        "alpha": request["en_alpha"],
        "min_ratio": request["path"]["min_ratio"],
        "lmda_path_size": request["path"]["nlambda"],
        "intercept": request["family"] != "cox",
        "early_exit": False,
        "progress_bar": False,
        "n_threads": cores,
    }

    def fit() -> None:
        if request["sparse"]:
            columns = adelie.matrix.sparse(x, n_threads=cores)
            scaled = adelie.matrix.standardize(columns, n_threads=cores)
        else:
            scaled = (x - x.mean(axis=0)) / x.std(axis=0)
        loss = _loss(request["family"], y, weights)
        adelie.cv_grpnet(scaled, loss, n_folds=10, seed=0, **options)
        adelie.grpnet(scaled, loss, **options)

    with threadpool_limits(cores, "blas"):
        return {"seconds": timed(fit)[0]}


if __name__ == "__main__":
    serve(_answer)
