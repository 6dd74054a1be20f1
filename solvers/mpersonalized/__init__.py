"""Treatment rules for several studies or several outcomes, learned together."""

from solvers import elastic_net
from solvers.mpersonalized.fit import RuleFit, fit_rules
from solvers.mpersonalized.settings import Settings
from solvers.mpersonalized.simulate import standard_example
from solvers.mpersonalized.trial import Trial

__all__ = ["RuleFit", "Settings", "Trial", "fit_rules", "standard_example", "warm_up"]


def warm_up() -> None:
    """Compile or load every kernel that a fit calls."""
    elastic_net.warm_up()
    trial, _ = standard_example(n_rules=2, n_rows=20, n_features=2)
    fit_rules(trial, Settings(lambda1=2, eff_aug=False))
