"""The pretrained lasso: an overall elastic net, then one for each task that starts from it."""

from solvers.elastic_net import warm_up
from solvers.pretrained_lasso.fitting import Comparison, Fitted, Gain, compare, fit
from solvers.pretrained_lasso.linear import Linear, column_spreads
from solvers.pretrained_lasso.model import (
    Lambda,
    Model,
    Selection,
    class_log_odds,
    multinomial_link,
    point_of,
)
from solvers.pretrained_lasso.scores import Scores, as_loss, sample_scores
from solvers.pretrained_lasso.stages import DEFAULT_ALPHAS, AlphaChoice, Recipe, Reused, Timeline
from solvers.pretrained_lasso.tasks import TASK_NOUNS, Sample, Task, UseCase
from solvers.pretrained_lasso.validation import HeldOut, Validation

__all__ = [
    "DEFAULT_ALPHAS",
    "TASK_NOUNS",
    "AlphaChoice",
    "Comparison",
    "Fitted",
    "Gain",
    "HeldOut",
    "Lambda",
    "Linear",
    "Model",
    "Recipe",
    "Reused",
    "Sample",
    "Scores",
    "Selection",
    "Task",
    "Timeline",
    "UseCase",
    "Validation",
    "as_loss",
    "class_log_odds",
    "column_spreads",
    "compare",
    "fit",
    "multinomial_link",
    "point_of",
    "sample_scores",
    "warm_up",
]
