"""Treatment rules for a meta-analysis or for several outcomes."""

from app.kinds.base import Answer, Kind
from app.kinds.mpersonalized import answers, replies
from app.kinds.mpersonalized.assess import assess
from app.kinds.mpersonalized.examples import DATASETS, EXAMPLES
from app.kinds.mpersonalized.fit import RuleModel, RuleRecord
from app.kinds.mpersonalized.plan import plan
from app.kinds.mpersonalized.spec import RuleSpec
from solvers.mpersonalized import warm_up

KIND = Kind(
    name="mpersonalized",
    spec=RuleSpec,
    fit=RuleModel,
    record=RuleRecord,
    summary=replies.RuleSummary,
    plan=plan,
    answers={
        "predict": Answer(
            answers.predict,
            replies.RulePredictions | replies.RulePredictionPath,
            replies.RulePredictOptions,
        ),
        "assess": Answer(
            assess, replies.RuleAssessment | replies.RuleAssessmentPath, replies.RuleAssessOptions
        ),
        "coef": Answer(
            answers.coef,
            replies.RuleCoefficients | replies.RuleCoefficientPath,
            replies.RulePointOptions,
        ),
        "path": Answer(answers.path, replies.RuleGrid),
        "cv": Answer(answers.cv, replies.RuleCv),
        "cv/predictions": Answer(answers.cv_predictions, replies.RuleHeldOut),
    },
    plot_options=replies.RulePlotOptions,
    examples=EXAMPLES,
    example_datasets=DATASETS,
    warm_up=warm_up,
)
