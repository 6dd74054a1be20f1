"""Times the ptlasso package's cross-validation at its defaults: 10 folds and 11 alphas."""

from typing import Any

from protocol import read_array, serve, timed
from ptlasso import PretrainedLassoCV
from threadpoolctl import threadpool_limits


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    x, new_x = (read_array(request, name).reshape(request["p"], -1).T for name in ("x", "new_x"))
    groups, new_groups, folds = (
        read_array(request, name).astype(int) for name in ("groups", "new_groups", "folds")
    )
    y, cores = read_array(request, "y"), request["cores"]
    model = PretrainedLassoCV(
        family=request["family"], foldid=folds, n_threads=cores, verbose=False
    )
    with threadpool_limits(cores, "blas"):
        seconds, _ = timed(lambda: model.fit(x, y, groups))
    model.predict(new_x, new_groups, type="link").tofile(request["answer"])
    return {"seconds": seconds}


if __name__ == "__main__":
    serve(_answer)
