"""What the report says of a boosting model."""

from typing import TYPE_CHECKING

import numpy as np

from app.kinds.base import Findings, ReportTable
from app.kinds.gbev.plots import MEASURE_NAMES
from app.kinds.gbev.replies import GbevErrorsUsed
from app.problems import listed

if TYPE_CHECKING:
    from app.kinds.gbev.fit import GbevFit

_TITLE = "Boosting with errors in variables"
_MOST_FEATURES = 30
_SOURCES = {
    "given": "The error covariance was given.",
    "replicates": "The error covariance was estimated from replicates.",
    "validation": "Validation rows gave: measurement = intercept + slope * true value + error.",
}


def findings(fit: "GbevFit") -> Findings:
    errors = fit.errors_used()
    tables = [_importance(fit), _errors(errors), _mixture(errors)]
    return Findings(_TITLE, _headline(fit), tables)


def _headline(fit: "GbevFit") -> str:
    count, measure = len(fit.model.trees), MEASURE_NAMES[fit.measure]
    model = "One tree estimates" if count == 1 else f"{count:,} trees estimate"
    loss = f"a training {measure} of {fit.loss[-1]:.3g}"
    if fit.cv is not None:
        loss = f"a cross-validated {measure} of {fit.cv.mean[fit.cv.rounds == count][0]:.3g}"
    name, share = next(iter(fit.importance.items()))
    leader = f"; '{name}' matters most ({share:.0%})" if len(fit.terms) > 1 and share else ""
    return (
        f"{model} the {fit.outcome} at the true values of {listed(fit.noise.names, 5)}, "
        f"with {loss}{leader}."
    )


def _importance(fit: "GbevFit") -> ReportTable:
    shown = list(fit.importance.items())[:_MOST_FEATURES]
    rows = [
        (name, "with error" if fit.terms[name].noisy else "exactly", part) for name, part in shown
    ]
    count = len(fit.importance)
    note = f"The {len(shown)} most important of {count:,} features." if count > len(shown) else ""
    return ReportTable("Importance", ["feature", "measured", "share of the gain"], rows, note)


def _errors(errors: GbevErrorsUsed) -> ReportTable:
    columns = {"feature": errors.features, "error variance": np.diag(errors.sigma_me).tolist()}
    if errors.intercept and errors.slope:
        columns |= {"intercept": errors.intercept, "slope": errors.slope}
    rows = list(zip(*columns.values(), strict=True))
    return ReportTable("Measurement error", list(columns), rows, _SOURCES[errors.source])


def _mixture(errors: GbevErrorsUsed) -> ReportTable:
    rows = [
        (k + 1, share, name, errors.mu[k][j], errors.sigma_x[k][j][j])
        for k, share in enumerate(errors.p_comp)
        for j, name in enumerate(errors.features)
    ]
    note = f"This mixture of normals was {errors.mixture}."
    if errors.conditioned_on:
        note += f" Its means move with {listed(errors.conditioned_on)}, and are shown at zero."
    return ReportTable(
        "True values", ["component", "share", "feature", "mean", "variance"], rows, note
    )
