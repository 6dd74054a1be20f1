"""Seeded fold assignment."""

import zlib
from collections.abc import Sequence

import numpy as np

from solvers.arrays import Ints


def assign_folds(
    n_rows: int,
    nfolds: int,
    seed: int,
    *,
    groups: Ints | None = None,
    group_names: Sequence[str] | None = None,
    strata: Ints | None = None,
    clusters: Ints | None = None,
) -> Ints:
    """Give each row a fold from 0 to `nfolds` - 1.

    Each group, and each stratum (class, event or arm) within it, is spread evenly over the folds.
    A group's draws depend on its name and its own rows alone, so adding or removing a group leaves
    the folds of the others as they were. A cluster stays whole, under its first row's group and
    stratum.
    """
    groups = np.zeros(n_rows, np.int64) if groups is None else groups
    strata = np.zeros(n_rows, np.int64) if strata is None else strata
    if clusters is not None:
        _, first, cluster_of = np.unique(clusters, return_index=True, return_inverse=True)
        return assign_folds(
            len(first),
            nfolds,
            seed,
            groups=groups[first],
            group_names=group_names,
            strata=strata[first],
        )[cluster_of]

    folds = np.empty(n_rows, np.int64)
    by_group = np.argsort(groups, kind="stable")
    codes, starts = np.unique(groups[by_group], return_index=True)
    for code, rows in zip(codes, np.split(by_group, starts[1:]), strict=True):
        name = str(code) if group_names is None else group_names[code]
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        shuffled = rng.permutation(rows)
        dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
        # A fresh order of folds for each group, or small groups would all fill the first ones.
        folds[dealt] = np.resize(rng.permutation(nfolds), len(dealt))
    return folds
