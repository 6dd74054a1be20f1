import numpy as np
import pytest
from scipy.sparse import csc_array

from solvers.imputation import column_fills, filled, has_missing


@pytest.mark.parametrize("form", [np.asfortranarray, csc_array])
def test_fills_are_weighted_means_of_the_known_training_values(form):
    x = form(np.array([[1, np.nan], [np.nan, np.nan], [0, np.nan], [100, 5]]))
    fills = column_fills(x, np.array([3.0, 1, 1, 0]))
    np.testing.assert_allclose(fills, [0.75, 0])
    whole = filled(x, fills)
    np.testing.assert_allclose(whole @ np.eye(2), [[1, 0], [0.75, 0], [0, 0], [100, 5]])
    assert (has_missing(x), has_missing(whole)) == (True, False)
