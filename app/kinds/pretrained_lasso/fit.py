"""A fitted pretrained lasso, as the service sees it."""

import numpy as np

from app.kinds.base import Findings, Fit
from app.kinds.pretrained_lasso.findings import findings
from app.kinds.pretrained_lasso.fitted import FittedModels
from app.kinds.pretrained_lasso.plots import plot, plot_names
from app.kinds.pretrained_lasso.queries import PlotOptions
from app.kinds.pretrained_lasso.replies import PretrainedSummary
from app.plots.data import Plot
from solvers.arrays import Floats
from solvers.pretrained_lasso import point_of


class PretrainedFit(FittedModels, Fit):
    def summary(self) -> PretrainedSummary:
        coding, cv, overall = self.codings[0], self.validation, self.model.overall
        return PretrainedSummary(
            use_case=self.use_case,
            family=self.family,
            classes=coding.classes.values.tolist() if coding.classes else None,
            event=coding.event,
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
            n_filled=self.n_filled,
            n_columns=self.encoding.width,
            n_groups=len(self.tasks.names),
            n_small_groups=int((~self.model.has_stage).sum()),
            overall_lambda=point_of(overall, self.overall_lambda).lambda_ if overall else None,
            alpha_hat=float(self.alphas[cv.best]) if cv else None,
            measure=self.measure,
            cv_pretrained=_finite(cv.by_alpha.overall[cv.best]) if cv else None,
            cv_individual=_finite(cv.by_alpha.overall[-1]) if cv else None,
            cv_overall=_finite(cv.overall.overall) if cv and cv.overall else None,
            converged=bool(
                self.overall_converged
                and self.stages.all_converged.all()
                and (self.comparison is None or self.comparison.converged)
            ),
        )

    def plot_names(self) -> list[str]:
        return plot_names(self)

    def plot(self, name: str, options: PlotOptions) -> Plot:
        return plot(self, name, options)

    def findings(self) -> Findings:
        return findings(self)


def _finite(value: Floats) -> float | None:
    return float(value) if np.isfinite(value) else None
