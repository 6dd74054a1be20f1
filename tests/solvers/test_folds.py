import numpy as np
import pytest

from solvers.folds import assign_folds


@pytest.mark.parametrize("seed", range(5))
def test_each_group_and_each_stratum_in_it_is_spread_evenly(seed):
    rng = np.random.default_rng(seed)
    groups, strata = rng.integers(0, 4, 300), (rng.random(300) < 0.1).astype(np.int64)
    folds = assign_folds(300, 7, seed, groups=groups, strata=strata)
    for group in range(4):
        for among in (groups == group, (groups == group) & (strata == 1)):
            assert np.ptp(np.bincount(folds[among], minlength=7)) <= 1


def test_a_new_group_leaves_the_folds_of_the_others():
    groups = np.tile([0, 1], 30)
    before = assign_folds(60, 5, 3, groups=groups, group_names=["b", "c"])
    after = assign_folds(63, 5, 3, groups=np.r_[0, 0, 0, groups + 1], group_names=["a", "b", "c"])
    np.testing.assert_array_equal(after[3:], before)


def test_a_cluster_stays_whole():
    clusters = np.random.default_rng(0).integers(0, 20, 200)
    folds = assign_folds(200, 4, 0, clusters=clusters)
    assert len(set(zip(clusters, folds, strict=True))) == 20
    assert set(folds) == {0, 1, 2, 3}


def test_the_seed_decides():
    assert np.array_equal(assign_folds(50, 5, 1), assign_folds(50, 5, 1))
    assert not np.array_equal(assign_folds(50, 5, 1), assign_folds(50, 5, 2))
