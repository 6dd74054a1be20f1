"""One run of boosting, which can be taken further a few rounds at a time."""

import numpy as np
from scipy.special import logit

from solvers.arrays import Bools, Floats
from solvers.gbev.design import Design
from solvers.gbev.growing import Rules
from solvers.gbev.model import Trees
from solvers.gbev.rounds import run_rounds
from solvers.gbev.settings import Measure, Settings

# Newton's step overshoots where the likelihood is flat, as in a node with one class.
_LONGEST_LOGIT_STEP = 2.0
_LEAST_PROBABILITY = 1e-5


class Booster:
    """Boosts on the rows with weight, and follows the fit of the others too."""

    def __init__(
        self,
        design: Design,
        y: Floats,
        weights: Floats,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._design, self._settings, self._rng, self._n = design, settings, rng, len(y)
        n_used = np.count_nonzero(weights)
        self._mean_weight = weights.sum() / n_used
        mean = float(np.average(y, weights=weights))
        penalty = n_used * settings.lambda_
        if settings.logistic:
            mean = min(max(mean, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
            self.intercept, self._centre, self._unit = float(logit(mean)), 0.0, 1.0
            # With this ridge a first step moves the probability as far as R's does.
            penalty *= (mean * (1 - mean)) ** 2
        else:
            self.intercept = self._centre = mean
            self._unit = float(np.abs(y - mean).max()) or 1.0
        self._y = design.padded((y - self._centre) / self._unit)
        self._root_weights = design.padded(np.sqrt(weights / self._mean_weight))
        self._fit = np.full_like(self._y, mean - self._centre)
        self._odds = np.empty((0, len(self._y)), np.float32)
        if settings.logistic:
            self._odds = np.full((design.n_draws, len(self._y)), mean / (1 - mean), np.float32)
        self._rules = Rules(
            float(penalty),
            _LONGEST_LOGIT_STEP if settings.logistic else np.inf,
            float(settings.min_split),
            # A child needs at least one draw.
            max(float(settings.min_bucket), 0.5 / settings.mc + 1e-3),
            settings.s_points,
            settings.max_split_attempts,
        )

    def advance(self, recorded: Bools, rows: np.ndarray | slice) -> tuple[Trees, Floats]:
        """Run a round for each of `recorded`.

        Gives the new trees, in the kernels' units, and the fit of `rows` after each recorded round.
        """
        design, settings = self._design, self._settings
        splits, nodes = (
            (len(recorded), settings.n_splits),
            (len(recorded), 2 * settings.n_splits + 1),
        )
        trees = Trees(
            np.empty(splits, np.int64),
            np.empty(splits),
            np.empty(splits),
            np.empty(nodes),
            np.empty(nodes),
        )
        history = np.empty((recorded.sum(), len(self._y)), np.float32)
        with design.spare_lines() as spare:
            run_rounds(
                design.x, design.line, design.noisy, design.sparse, spare,
                design.uncertainty * settings.cut_jitter,
                design.n_draws, min(settings.mc, design.n_draws), settings.indep_fit_update,
                self._y, self._root_weights, self._fit, self._odds, self._rules, self._rng,
                trees.feature, trees.cut, trees.gain, trees.value, trees.size, recorded, history,
            )  # fmt: skip
        fits = history[:, : self._n][:, rows].astype(float)
        if settings.logistic:
            return trees, np.clip(fits, 0, 1, out=fits)
        fits *= self._unit
        fits += self._centre
        return trees, fits

    def joined(self, parts: list[Trees]) -> Trees:
        """The trees from calls to `advance` as one set, in the data's own units."""
        feature, cut, gain, value, size = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("feature", "cut", "gain", "value", "size")
        )
        gain *= self._unit**2 / np.count_nonzero(self._root_weights)
        return Trees(
            feature, self._design.original_cuts(feature, cut), gain, value * self._unit, size
        )


def mean_loss(measure: Measure, y: Floats, fits: Floats, weights: Floats) -> Floats:
    """The weighted mean loss of each line of `fits`. The deviance is that of a 0/1 response."""
    if measure == "mse":
        losses = fits - y
        losses *= losses
        return losses @ weights / weights.sum()
    likelihood = np.clip(np.abs(fits - (1 - y)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return -2 * (np.log(likelihood) @ weights) / weights.sum()
