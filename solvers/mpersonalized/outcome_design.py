"""The columns of the outcome model: x, t and t * (x - centres), where t is -1 or 1."""

import numpy as np
from scipy.sparse import csc_array, hstack

from solvers.arrays import ByRows, Floats, Ints
from solvers.elastic_net import Computed

# A feature that has one value in this share of the rows is measured from it, and so stays sparse.
_USUAL_SHARE = 0.8


class OutcomeDesign:
    """Uncentred, the penalty on t * x would depend on where each feature has its zero.

    `centres` are complete once every column of `matrix` has been read.
    """

    def __init__(self, x: ByRows, rows: Ints, sign: Floats, weights: Floats) -> None:
        self._rows, self._sign, self._weights = rows, sign, weights
        self.centres = np.zeros(x.shape[1])
        self._x = x

    def matrix(self) -> Computed | csc_array:
        if isinstance(self._x, np.ndarray):
            return Computed((len(self._rows), 2 * len(self.centres) + 1), self._dense_columns)
        main, n = self._x[self._rows].tocsc(), len(self._rows)
        busy = np.flatnonzero(n - np.diff(main.indptr) < _USUAL_SHARE * n)
        self.centres[busy] = _centres(main[:, busy].T.toarray(), self._weights)
        crossed = main - csc_array(np.ones((n, 1))) @ csc_array(self.centres[None])
        crossed.data *= self._sign[crossed.indices]
        return hstack([main, csc_array(self._sign[:, None]), crossed], format="csc")

    def _dense_columns(self, span: slice) -> Floats:
        p = len(self.centres)
        own = slice(max(span.start - p - 1, 0), max(span.stop - p - 1, 0))
        crossed = self._x.T[own].take(self._rows, axis=1)
        self.centres[own] = _centres(crossed, self._weights)
        crossed -= self.centres[own, None]
        crossed *= self._sign
        sign = [self._sign] * (span.start <= p < span.stop)
        return np.vstack([self._x.T[span].take(self._rows, axis=1), *sign, crossed]).T


def _centres(features: Floats, weights: Floats) -> Floats:
    """Each line's usual value if it has one, or else its mean."""
    centres, n = features @ weights / weights.sum(), features.shape[1]
    # Few neighbours are equal in other features, and counting those is quicker than a median.
    repeats = np.count_nonzero(features[:, 1:] == features[:, :-1], axis=1)
    if len(likely := np.flatnonzero(repeats + 2 >= (2 * _USUAL_SHARE - 1) * n)):
        medians = np.median(features[likely], axis=1)
        usual = np.count_nonzero(features[likely] == medians[:, None], axis=1) >= _USUAL_SHARE * n
        centres[likely[usual]] = medians[usual]
    return centres
