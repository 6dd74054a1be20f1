"""Count the pairs of rows that a score puts in the right order."""

from solvers.arrays import Floats, Ints
from solvers.compiled import lean_kernel


@lean_kernel
def concordant_pairs(
    ranks: Ints, keys: Ints, event: Floats, weights: Floats, tree: Floats
) -> tuple[float, float]:
    """Compare each event with every row of a smaller key; the keys rise, and the ranks are from 1.

    Returns the weight of the pairs in which the event ranks higher, ties counting half, and the
    weight of all pairs. `tree` is zeroed scratch for a Fenwick tree over the ranks.
    """
    concordant = pairs = seen = 0.0
    entered = 0
    for i in range(len(ranks)):
        while keys[entered] < keys[i]:
            node = ranks[entered]
            while node < len(tree):
                tree[node] += weights[entered]
                node += node & -node
            seen += weights[entered]
            entered += 1
        if event[i]:
            pairs += weights[i] * seen
            for node in (ranks[i] - 1, ranks[i]):
                while node > 0:
                    concordant += 0.5 * weights[i] * tree[node]
                    node -= node & -node
    return concordant, pairs
