"""The standard example: trials in which the best treatment is known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from solvers.arrays import Floats, Matrix
from solvers.mpersonalized.trial import Trial

_MAIN_EFFECTS, _MODIFIERS, _NOISE = 11, 5, 2.0


@dataclass(frozen=True)
class Truth:
    """For each study or outcome, an intercept and then a coefficient for each feature.

    The mean outcome is `baseline` untreated, and `baseline + effect` treated.
    """

    baseline: Floats
    effect: Floats

    def value(self, intercepts: Floats, coefficients: Floats) -> Floats:
        """The exact mean outcome, by study or outcome, of treating where the score passes 0.5."""
        spread = np.maximum(np.linalg.norm(coefficients, axis=1), 1e-100)
        margin = (intercepts - 0.5) / spread
        alignment = (self.effect[:, 1:] * coefficients).sum(axis=1) / spread
        density = np.exp(-(margin**2) / 2) / np.sqrt(2 * np.pi)
        gain = self.effect[:, 0] * ndtr(margin) + alignment * density
        return self.baseline[:, 0] + gain

    def agreement(self, intercepts: Floats, coefficients: Floats, x: Matrix) -> float:
        """The share of rows of `x`, over all studies or outcomes, given their best treatment."""
        best = self.effect[:, 0] + x @ self.effect[:, 1:].T > 0
        return float(np.mean(best == (intercepts + x @ coefficients.T > 0.5)))


def standard_example(
    seed: int = 0,
    *,
    n_rules: int = 6,
    n_rows: int = 200,
    n_features: int = 50,
    multiple_outcomes: bool = False,
) -> tuple[Trial, Truth]:
    """`n_rules` studies of `n_rows` each, or one such study with `n_rules` outcomes."""
    rng = np.random.default_rng(seed)

    def coefficients(sizes: list[float], variation: float) -> Floats:
        sizes = sizes[: n_features + 1]
        common = sizes * rng.choice([-1, 1], len(sizes))
        varied = common + variation * rng.choice([-1, 1], (n_rules, len(sizes)))
        return np.pad(varied, [(0, 0), (0, n_features + 1 - len(sizes))])

    truth = Truth(
        baseline=coefficients([2.0] * (1 + _MAIN_EFFECTS), 0.2),
        effect=coefficients([1.0] + [2.0] * _MODIFIERS, 0.5),
    )
    study = np.repeat(np.arange(1 if multiple_outcomes else n_rules), n_rows)
    x = rng.standard_normal((n_features, len(study))).T
    treated = rng.random(len(study)) < 0.5
    y = truth.baseline[:, 0] + x @ truth.baseline[:, 1:].T
    y += treated[:, None] * (truth.effect[:, 0] + x @ truth.effect[:, 1:].T)
    if not multiple_outcomes:
        y = np.take_along_axis(y, study[:, None], axis=1)
    y += _NOISE * rng.standard_normal(y.shape)
    n_outcomes = y.shape[1]
    trial = Trial(
        x, y, treated, study, np.ones(len(y)), (True,) * n_outcomes, (False,) * n_outcomes
    )
    return trial, truth
