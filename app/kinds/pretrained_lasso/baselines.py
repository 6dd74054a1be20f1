"""Cox baseline hazards: the overall model's, and each group's own at every alpha."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from app.kinds.elastic_net.checked import require
from app.kinds.elastic_net.hazards import Hazards
from app.kinds.stored import BoolArray, Stored
from solvers.arrays import Floats, Matrix
from solvers.elastic_net import Outcome, baseline_hazards
from solvers.pretrained_lasso import Lambda, Model, Sample, Selection
from solvers.progress import Progress


class Baselines(Stored):
    """Each `log_hazard` is by alpha (one entry for `overall`), stop and step.

    A group without a second stage has none of its own.
    """

    overall: Hazards
    groups: list[Hazards | None]
    # By group and stratum: whether it had training rows.
    has_stratum: BoolArray

    @classmethod
    def of(
        cls, x: Matrix, sample: Sample, model: Model, stops: Sequence[Lambda], progress: Progress
    ) -> Self:
        def links(selections: list[Selection]) -> Floats:
            progress.check()
            return np.array([model.linear(one).link(x, sample.groups) for one in selections])

        overall = links([Selection(None, s) for s in stops])[None]
        indexes = range(len(model.alphas))
        by_alpha = np.array([links([model.at_alpha(i, s) for s in stops]) for i in indexes])
        groups = []
        for task, has_stage in zip(sample.tasks, model.has_stage, strict=True):
            progress.check()
            own = by_alpha[:, :, task.rows]
            groups.append(_hazards(task.outcome, own, task.weights) if has_stage else None)
        strata = sample.outcome.strata
        strata = np.zeros(len(sample.weights), np.int64) if strata is None else strata
        weight = np.zeros((model.n_tasks, strata.max() + 1))
        for by_stratum, task in zip(weight, sample.tasks, strict=True):
            np.add.at(by_stratum, strata[task.rows], task.weights)
        whole = _hazards(sample.outcome, overall, sample.weights)
        return cls(overall=whole, groups=groups, has_stratum=weight > 0)

    def check_fits(self, model: Model, n_stops: int, n_strata: int) -> None:
        require(self.has_stratum, (model.n_tasks, n_strata), np.bool_)
        require(self.overall.log_hazard, (1, n_stops, len(self.overall.times)))
        if [own is not None for own in self.groups] != model.has_stage.tolist():
            raise ValueError("the baseline hazards do not match the groups")
        for own in filter(None, self.groups):
            require(own.log_hazard, (len(model.alphas), n_stops, len(own.times)))


def _hazards(outcome: Outcome, links: Floats, weights: Floats) -> Hazards:
    found = list(baseline_hazards(outcome, links.reshape(-1, *links.shape[2:]), weights))
    log_hazard = np.array([one.log_hazard for one in found])
    log_hazard = log_hazard.reshape(*links.shape[:2], log_hazard.shape[1])
    return Hazards(strata=found[0].strata, times=found[0].times, log_hazard=log_hazard)
