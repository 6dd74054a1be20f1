"""What can be asked of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Penalty: TypeAlias = Literal[
    "none", "lasso", "GL", "SGL", "fused", "lasso+fused", "GL+fused", "SGL+fused", "SGL+SL"
]
ResponseModel: TypeAlias = Literal["lasso", "linear"]

DEFAULT_ALPHA = 0.95
DEFAULT_TOLERANCE = 1e-6
DEFAULT_MAX_ITER = 100_000
DEFAULT_COUNTS = {"lambda1": 10, "lambda2": 10, "tau0": 11, "single_rule_lambda": 50}


def tuning_names(penalty: Penalty, single_rule: bool) -> list[str]:
    """The values that the penalty is tuned over. In a grid, the first varies fastest."""
    if single_rule:
        return [] if penalty == "none" else ["single_rule_lambda"]
    uses = {
        "lambda1": penalty not in ("none", "fused"),
        "lambda2": penalty.endswith("fused"),
        "tau0": penalty == "SGL+SL",
    }
    return [name for name, used in uses.items() if used]


@dataclass(frozen=True)
class Settings:
    """Each tuning value is a sequence to fit, or how many values its default grid has."""

    penalty: Penalty = "lasso"
    single_rule: bool = False
    alpha: float = DEFAULT_ALPHA
    lambda1: Sequence[float] | int = DEFAULT_COUNTS["lambda1"]
    lambda2: Sequence[float] | int = DEFAULT_COUNTS["lambda2"]
    tau0: Sequence[float] | int = DEFAULT_COUNTS["tau0"]
    single_rule_lambda: Sequence[float] | int = DEFAULT_COUNTS["single_rule_lambda"]
    eff_aug: bool = True
    response_model: ResponseModel = "lasso"
    contrast_folds: int = 10
    estimate_propensity: bool = False
    tolerance: float = DEFAULT_TOLERANCE
    max_iter: int = DEFAULT_MAX_ITER
    seed: int = 0

    @property
    def l1_share(self) -> float:
        """The `alpha` in force: only the sparse group penalties leave it free."""
        if self.penalty.startswith("SGL"):
            return self.alpha
        return 0.0 if self.penalty.startswith("GL") else 1.0
