"""Boosted trees for features measured with error."""

import numpy as np

from solvers.gbev.dependence import Sweep, partial_dependence
from solvers.gbev.fitting import Boosted, CvCurve, Data, fit_gbev
from solvers.gbev.measurements import Measurements
from solvers.gbev.model import Model
from solvers.gbev.posterior import Mixture
from solvers.gbev.settings import Settings, choose_settings

__all__ = [
    "Boosted",
    "CvCurve",
    "Data",
    "Measurements",
    "Mixture",
    "Model",
    "Settings",
    "choose_settings",
    "fit_gbev",
    "warm_up",
]


def warm_up() -> None:
    """Compile or load every kernel."""
    x = np.linspace(0, 1, 16).reshape(8, 2)
    data = Data(Measurements.single(x[:, :1]), x[:, 1:], x[:, 0], np.ones(8))
    settings = choose_settings("L2", data.y, 2, nboost=1)
    model = fit_gbev(data, np.full((1, 1), 0.01), settings).model
    model.predict_observed(data.measured, data.exact)
    partial_dependence(model, x, [Sweep(np.array([0]), x[:, :1])])
