"""Boosted trees that estimate a response at the true values of features measured with error."""

from app.kinds.base import Kind
from app.kinds.gbev.answers import ANSWERS
from app.kinds.gbev.examples import DATASETS, EXAMPLES
from app.kinds.gbev.fit import GbevFit, GbevRecord
from app.kinds.gbev.planning import plan
from app.kinds.gbev.replies import GbevPlotOptions, GbevSummary
from app.kinds.gbev.spec import GbevSpec
from solvers.gbev import warm_up

KIND = Kind(
    name="gbev",
    spec=GbevSpec,
    fit=GbevFit,
    record=GbevRecord,
    summary=GbevSummary,
    plan=plan,
    answers=ANSWERS,
    plot_options=GbevPlotOptions,
    examples=EXAMPLES,
    example_datasets=DATASETS,
    warm_up=warm_up,
    shares_kernels=False,
)
