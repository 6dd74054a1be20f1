"""Default grids, which start where the penalty leaves nothing to estimate."""

import numpy as np

from solvers.arrays import Floats
from solvers.mpersonalized.loss import Loss
from solvers.mpersonalized.path import Descent, Grid, pull_at_zero
from solvers.mpersonalized.settings import Settings, tuning_names
from solvers.progress import Progress

_TAU0_RANGE = (0.01, 100.0)
# A grid's last value as a share of its first. The fewer features for each row, the less shrinkage
# the rules need, so the share is in proportion to that ratio, within these bounds.
_DEPTH_PER_RATIO, _DEPTH_BOUNDS = 0.04, (0.002, 0.05)
# The start of a grid when no feature has any pull, and every penalty gives the same rules.
_SMALLEST_START = 1e-8


def make_grid(loss: Loss, settings: Settings, progress: Progress) -> Grid:
    """The grid that `settings` asks for, with defaults set by `loss`."""
    names = tuning_names(settings.penalty, settings.single_rule)

    def steps(count: int, n_rows: float) -> Floats:
        depth = np.clip(_DEPTH_PER_RATIO * len(loss.scales) / n_rows, *_DEPTH_BOUNDS)
        return np.geomspace(1, depth, count)

    tau0 = None
    if "tau0" in names:
        asked = settings.tau0
        if isinstance(asked, int):
            asked = np.geomspace(*_TAU0_RANGE, asked).tolist() if asked > 1 else [1.0]
        tau0 = np.array(asked, float)

    # The lambda1 that zeroes everything changes some fortyfold with tau0, so each has its own row.
    rows = [None] if tau0 is None else tau0.tolist()
    asked = settings.single_rule_lambda if settings.single_rule else settings.lambda1
    if settings.penalty in ("none", "fused"):
        lambda1 = np.zeros((1, 1))
    elif isinstance(asked, int):
        starts = [_zeroing_lambda1(pull_at_zero(loss, row), settings.l1_share) for row in rows]
        # Fused rules draw on all the rows, so they need less shrinkage than any would alone.
        n_rows = loss.sizes.sum() if "lambda2" in names else loss.sizes.max()
        lambda1 = np.outer(starts, steps(asked, n_rows))
    else:
        lambda1 = np.tile(np.array(asked, float), (len(rows), 1))

    if "lambda2" not in names:
        return Grid(lambda1, np.zeros(len(rows)), tau0)
    if isinstance(settings.lambda2, int):
        start = _fusing_lambda2(loss, lambda1[0], settings, progress)
        lambda2 = start * steps(settings.lambda2, loss.sizes.max())
    else:
        lambda2 = np.array(settings.lambda2, float)
    return Grid(np.tile(lambda1, (len(lambda2), 1)), lambda2, None)


def _zeroing_lambda1(pull: Floats, alpha: float) -> float:
    """The smallest lambda1 at which every block is zero."""
    sizes, group, lambda1 = np.abs(pull), (1 - alpha) * np.sqrt(pull.shape[1]), 0.0
    # The strongest block's excess is convex in lambda1, so Newton's steps rise to its root.
    while True:
        left = np.maximum(sizes - alpha * lambda1, 0)
        norms = np.linalg.norm(left, axis=1)
        excess = norms.max() - group * lambda1
        if not excess > 1e-12 * lambda1:
            return max(lambda1 * (1 + 1e-9), _SMALLEST_START)
        lambda1 += excess / (alpha * left[norms.argmax()].sum() / norms.max() + group)


def _fusing_lambda2(loss: Loss, lambda1: Floats, settings: Settings, progress: Progress) -> float:
    """A lambda2 just large enough to make the rules' coefficients equal, at each lambda1."""
    n_rules = len(loss.levels)
    pairs = np.arange(1, n_rules) * np.arange(n_rules - 1, 0, -1)
    descent = Descent(loss, settings, None, fuses=True)
    needed = _SMALLEST_START
    for value in np.sort(lambda1)[::-1]:
        descent.solve(value, np.inf, progress)
        # No m rules may pull away harder than their m(K - m) ties to the others hold them.
        gradient = np.sort(loss.gradient(descent.state), axis=1)
        pulls = np.cumsum(gradient.mean(axis=1, keepdims=True) - gradient, axis=1)[:, :-1]
        needed = (pulls / pairs).max(initial=needed)
    # The margin covers the tolerance of the solutions above.
    return float(needed) * 1.001
