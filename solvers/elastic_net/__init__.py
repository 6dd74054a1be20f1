"""The elastic net for six families, on dense or sparse columns, with cross-validation.

`fit` solves one problem. For many on the same rows, `prepare` them once and `solve` a batch.
"""

from solvers.elastic_net.columns import Computed
from solvers.elastic_net.cox import (
    BaselineHazard,
    baseline_hazard,
    baseline_hazards,
    cox_fold_deviance,
)
from solvers.elastic_net.measures import mean_response, score
from solvers.elastic_net.memory import peak_bytes
from solvers.elastic_net.model import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOLERANCE,
    GAMMAS,
    LARGER_IS_BETTER,
    MEASURES,
    Family,
    Measure,
    Outcome,
    Problem,
    Settings,
    Ties,
    default_min_ratio,
    scaled_penalty_factors,
)
from solvers.elastic_net.results import (
    Choice,
    Coefficients,
    Curve,
    Ending,
    HeldOutPath,
    Path,
    Result,
)
from solvers.elastic_net.rows import Rows
from solvers.elastic_net.solver import fit, solve, warm_up

prepare = Rows

__all__ = [
    "DEFAULT_MAX_ITER",
    "DEFAULT_TOLERANCE",
    "GAMMAS",
    "LARGER_IS_BETTER",
    "MEASURES",
    "BaselineHazard",
    "Choice",
    "Coefficients",
    "Computed",
    "Curve",
    "Ending",
    "Family",
    "HeldOutPath",
    "Measure",
    "Outcome",
    "Path",
    "Problem",
    "Result",
    "Rows",
    "Settings",
    "Ties",
    "baseline_hazard",
    "baseline_hazards",
    "cox_fold_deviance",
    "default_min_ratio",
    "fit",
    "mean_response",
    "peak_bytes",
    "prepare",
    "scaled_penalty_factors",
    "score",
    "solve",
    "warm_up",
]
