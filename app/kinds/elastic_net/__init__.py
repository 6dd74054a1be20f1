"""The elastic net: six families along a path of lambdas, chosen by cross-validation."""

from app.kinds.base import Kind
from app.kinds.elastic_net.answers import ANSWERS
from app.kinds.elastic_net.examples import DATASETS, EXAMPLES
from app.kinds.elastic_net.fit import ElasticNetFit, ElasticNetRecord
from app.kinds.elastic_net.planning import plan
from app.kinds.elastic_net.queries import ElasticNetPlotOptions
from app.kinds.elastic_net.replies import ElasticNetSummary
from app.kinds.elastic_net.spec import ElasticNetSpec
from solvers.elastic_net import warm_up

KIND = Kind(
    name="elastic_net",
    spec=ElasticNetSpec,
    fit=ElasticNetFit,
    record=ElasticNetRecord,
    summary=ElasticNetSummary,
    plan=plan,
    answers=ANSWERS,
    plot_options=ElasticNetPlotOptions,
    examples=EXAMPLES,
    example_datasets=DATASETS,
    warm_up=warm_up,
)
