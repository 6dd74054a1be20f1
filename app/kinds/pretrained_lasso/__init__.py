"""The pretrained lasso: one model for all rows, then one for each group that starts from it."""

from app.kinds.base import Answer, Kind
from app.kinds.elastic_net.several import one_or_several
from app.kinds.pretrained_lasso import queries, replies
from app.kinds.pretrained_lasso.descriptions import coef, cv, path, support
from app.kinds.pretrained_lasso.examples import EXAMPLE_DATASETS, EXAMPLES
from app.kinds.pretrained_lasso.fit import PretrainedFit
from app.kinds.pretrained_lasso.fitted import PretrainedRecord
from app.kinds.pretrained_lasso.planning import plan
from app.kinds.pretrained_lasso.predictions import assess, held_out, predict
from app.kinds.pretrained_lasso.spec import PretrainedLassoSpec
from solvers.pretrained_lasso import warm_up

KIND = Kind(
    name="pretrained_lasso",
    spec=PretrainedLassoSpec,
    fit=PretrainedFit,
    record=PretrainedRecord,
    summary=replies.PretrainedSummary,
    plan=plan,
    answers={
        "predict": Answer(
            predict, one_or_several(replies.PretrainedPredictions), queries.PredictOptions
        ),
        "assess": Answer(
            assess, one_or_several(replies.PretrainedAssessment), queries.AssessOptions
        ),
        "coef": Answer(coef, one_or_several(replies.PretrainedCoefficients), queries.CoefOptions),
        "support": Answer(
            support, one_or_several(replies.PretrainedSupport), queries.SupportOptions
        ),
        "path": Answer(
            path, replies.PretrainedPaths | replies.PretrainedOverallPath, queries.PathOptions
        ),
        "cv": Answer(cv, replies.PretrainedCV),
        "cv/predictions": Answer(
            held_out, one_or_several(replies.PretrainedHeldOut), queries.HeldOutOptions
        ),
    },
    plot_options=queries.PlotOptions,
    examples=EXAMPLES,
    example_datasets=EXAMPLE_DATASETS,
    warm_up=warm_up,
)
