"""The engine's results as fields of a stored model, checked because a model may be imported."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from solvers.elastic_net import Curve, Path


def require(array: np.ndarray, shape: tuple[int, ...], dtype: type = np.float64) -> None:
    if array.shape != shape or array.dtype != dtype:
        raise ValueError("an array has the wrong shape or type")


def check_path_fits(path: Path, n_columns: int, width: int) -> None:
    """Check a `StoredPath` against its model's design and response."""
    if path.columns.max(initial=-1) >= n_columns or path.intercepts.shape[1] != width:
        raise ValueError("a path does not match its model")


def without_fold_scores(curve: Curve | None) -> Curve | None:
    """The curve as it is stored. A fold can be one row, whose score gives its outcome away."""
    return curve and replace(curve, scores=curve.scores[:0], fold_weights=curve.fold_weights[:0])


def _checked_path(path: Path) -> Path:
    length, active, width = path.coefficients.shape
    _, groups, _ = path.group_effects.shape
    finite = {
        "lambdas": (length,),
        "coefficients": (length, active, width),
        "intercepts": (length, width),
        "group_effects": (length, groups, width),
        "fills": (active,),
    }
    for name, shape in finite.items():
        require(getattr(path, name), shape)
        if not np.isfinite(getattr(path, name)).all():
            raise ValueError(f"a path's {name} are not finite")
    require(path.deviance_ratio, (length,))
    require(path.converged, (length,), np.bool_)
    require(path.columns, (active,), np.int64)
    if not length or path.lambdas[-1] < 0 or (np.diff(path.lambdas) > 0).any():
        raise ValueError("a path's lambdas do not decrease")
    if (np.diff(path.columns, prepend=-1) <= 0).any():
        raise ValueError("a path's columns do not increase")
    if path.relaxed is not None:
        for name, shape in finite.items():
            require(getattr(path.relaxed, name), shape)
        _checked_path(path.relaxed)
    return path


def _checked_curve(curve: Curve) -> Curve:
    n_gammas, length = curve.mean.shape
    require(curve.scores, (0, n_gammas, length))
    require(curve.gammas, (n_gammas,))
    require(curve.mean, (n_gammas, length))
    require(curve.se, (n_gammas, length))
    require(curve.folds, (curve.folds.size,), np.int64)
    require(curve.fold_weights, (0,))
    for choice in (curve.best, curve.one_se):
        inside = 0 <= choice.index < length and 0 <= choice.gamma_index < n_gammas
        if not (inside and 0 <= choice.gamma <= 1 and 0 <= choice.lambda_ < np.inf):
            raise ValueError("a choice lies outside its curve")
    return curve


StoredPath = Annotated[Path, AfterValidator(_checked_path)]
StoredCurve = Annotated[Curve, AfterValidator(_checked_curve)]
