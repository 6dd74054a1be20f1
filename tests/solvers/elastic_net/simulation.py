"""Simulated problems, and the elastic net's definition in plain numpy to check fits against."""

import numpy as np
from scipy.special import expit, softmax

from solvers.elastic_net import Outcome, Settings

VARIANTS = ["gaussian", "binomial", "poisson", "multinomial", "grouped", "mgaussian", "cox"]


def settings_for(variant, **options):
    family = "multinomial" if variant == "grouped" else variant
    return Settings(family, grouped=variant == "grouped", **{"tolerance": 1e-9, **options})


def simulate(variant, n=80, p=8, seed=0, density=1.0, ties="efron"):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((n, 1))
    x = (x * rng.uniform(0.5, 3, p) + rng.normal(size=p)) * (rng.random((n, p)) < density)
    z = (x - x.mean(0)) / np.maximum(x.std(0), 1e-9)
    eta = z[:, :3] @ rng.normal(0, 0.7, (min(p, 3), 3))
    if variant == "gaussian":
        return x, Outcome(variant, 5 + 3 * eta[:, 0] + 2 * rng.standard_normal(n))
    if variant == "mgaussian":
        return x, Outcome(variant, 2 + eta + rng.standard_normal((n, 3)))
    if variant == "binomial":
        return x, Outcome(variant, rng.random(n) < expit(eta[:, 0]))
    if variant == "poisson":
        return x, Outcome(variant, rng.poisson(np.exp(0.5 + 0.5 * eta[:, 0])))
    if variant == "cox":
        time = np.ceil(10 * rng.exponential(np.exp(-eta[:, 0])))
        return x, Outcome(variant, np.c_[time, rng.random(n) < 0.7], rng.integers(2, size=n), ties)
    return x, Outcome("multinomial", np.eye(3)[(eta + rng.gumbel(size=(n, 3))).argmax(1)])


def cox_loss_and_residual(outcome, eta, weights):
    time, event = outcome.y.T
    strata = np.zeros(len(time)) if outcome.strata is None else outcome.strata
    risk, died = weights * np.exp(eta), (event > 0) & (weights > 0)
    loss, residual = -(weights * event) @ eta, -weights * event
    for stratum, moment in set(zip(strata[died], time[died], strict=True)):
        at_risk = (strata == stratum) & (time >= moment)
        tied = at_risk & died & (time == moment)
        for term in range(tied.sum()):
            counted = risk * (at_risk - tied * (outcome.ties == "efron") * term / tied.sum())
            loss += weights[tied].mean() * np.log(counted.sum())
            residual = residual + weights[tied].mean() * counted / counted.sum()
    return loss, residual


def residuals(outcome, eta, weights):
    """The derivative of the loss in `eta`."""
    if outcome.family == "cox":
        return cox_loss_and_residual(outcome, eta[:, 0], weights)[1][:, None]
    links = {"binomial": expit, "poisson": np.exp, "multinomial": lambda eta: softmax(eta, 1)}
    return weights[:, None] * (links.get(outcome.family, np.asarray)(eta) - outcome.y)


def violation(x, outcome, settings, path, weights=None, offset=None, factors=None, groups=None):
    """The path's worst breach of the optimality conditions, on standardised columns."""
    n, p = x.shape
    weights = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    offset = np.zeros((n, outcome.width)) if offset is None else offset
    factors = np.ones(p) if factors is None else factors
    centred = x - weights @ x
    deviation = np.sqrt(weights @ centred**2)
    used = np.isfinite(factors) & (np.ptp(x[weights > 0], axis=0) > 0)
    spread = (deviation if settings.standardize else np.ones(p))[used, None]
    lower = np.full(p, -np.inf) if settings.lower_limits is None else settings.lower_limits
    upper = np.full(p, np.inf) if settings.upper_limits is None else settings.upper_limits
    lower, upper = lower[used, None], upper[used, None]
    scale = 1.0
    if outcome.family == "gaussian":
        target = (outcome.y - offset)[:, 0]
        scale = np.sqrt(weights @ (target - settings.intercept * (weights @ target)) ** 2)

    def size(values):
        blocks = settings.grouped or outcome.family == "mgaussian"
        return np.linalg.norm(values, axis=1, keepdims=True) if blocks else np.abs(values)

    worst = 0.0
    for lam in path.lambdas:
        model = path.at(lam)
        assert not model.dense(p)[~used].any()
        beta = model.dense(p)[used]
        assert ((lower <= beta) & (beta <= upper)).all()
        residual = residuals(outcome, model.link(x, groups) + offset, weights)
        slope = (centred if settings.intercept else x)[:, used].T @ residual
        strength = lam * factors[used, None] * spread
        slope += strength * (1 - settings.en_alpha) * spread * beta / scale
        lasso = strength * settings.en_alpha
        slope += lasso * beta / np.maximum(size(beta), 1e-300)
        slope[((beta == lower) & (slope > 0)) | ((beta == upper) & (slope < 0))] = 0
        excess = (size(slope) - lasso * (size(beta) == 0)) / deviation[used, None]
        worst = max(worst, excess.max(initial=0))
        if settings.intercept:
            codes = np.zeros(n, int) if groups is None else groups
            worst = max(worst, *(abs(np.bincount(codes, part)).max() for part in residual.T))
    return worst


def coefficients(path, p):
    """Each lambda's intercepts and all of its coefficients."""
    models = [path.at(lam) for lam in path.lambdas]
    return np.array([np.vstack([model.intercept, model.dense(p)]) for model in models])
