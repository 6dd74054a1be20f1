import numpy as np
import pytest

from solvers.mpersonalized.proximal import proximal_step
from tests.solvers.mpersonalized.optimality import violation


def step(pull, metric, l1, group, fusion, order):
    values = pull.copy()
    proximal_step(values, metric, l1, group, fusion, order, np.empty((2, len(pull))))
    return values


@pytest.mark.parametrize("fuses", [False, True])
def test_the_step_meets_its_optimality_conditions(fuses):
    rng = np.random.default_rng(0)
    zeros = ties = 0
    for _ in range(300):
        size = rng.integers(1, 10)
        pull = rng.normal(0, 2, size).round(rng.choice([0, 8]))
        l1, group = rng.exponential(1, 2) * (rng.random(2) < 0.7)
        fusion = rng.exponential(0.3) * fuses
        metric = np.full(size, rng.lognormal()) if fuses else rng.lognormal(0, 3, size)
        values = step(pull, metric, l1, group, fusion, rng.permutation(size))
        assert violation(values, metric * values - pull, l1, group, fusion) < 1e-9
        zeros += 0 < np.count_nonzero(values) < size
        ties += len(np.unique(values[values != 0])) < np.count_nonzero(values)
    assert zeros > 30
    assert ties > 30 or not fuses


@pytest.mark.parametrize("size", [2, 7, 33, 160])
def test_fused_values_are_equal_to_the_last_bit(size):
    pull = np.random.default_rng(size).normal(3, 1, size)
    values = step(pull, np.full(size, 1.3), 0.1, 0.7, 10.0, np.arange(size))
    assert len(set(values)) == 1
    assert values[0] == pytest.approx((pull.mean() - 0.1 - 0.7 / np.sqrt(size)) / 1.3)
