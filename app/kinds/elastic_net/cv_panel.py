"""A cross-validation curve as a panel of a plot."""

from app.plots.data import Axis, Guide, Layer, Panel, Series, TopAxis, numbers
from solvers.arrays import Floats, Ints
from solvers.elastic_net import Curve
from solvers.elastic_net.model import Measure

MEASURE_NAMES: dict[Measure, str] = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "deviance": "deviance",
    "class": "misclassification rate",
    "auc": "area under the ROC curve",
    "C": "concordance",
}


def cv_panel(lambdas: Floats, df: Ints, curve: Curve, title: str | None = None) -> Panel:
    """The curve at the chosen gamma with its error bars; a line for each other gamma."""
    x, chosen = numbers(lambdas), curve.best.gamma_index
    relaxed = len(curve.gammas) > 1
    layers: list[Layer] = [
        Series(
            type="points" if m == chosen else "line",
            x=x,
            y=numbers(curve.mean[m]),
            y_error=numbers(curve.se[m]) if m == chosen else None,
            label=f"gamma = {gamma:g}" if relaxed else "Mean ± standard error",
        )
        for m, gamma in enumerate(curve.gammas)
    ]
    return Panel(
        title=title,
        x=Axis(label="Lambda", log=True),
        y=Axis(label=f"Cross-validated {MEASURE_NAMES[curve.measure]}"),
        top=TopAxis(label="Features in the model", x=x, counts=df.tolist()),
        layers=[
            *layers,
            Guide(type="vertical", at=curve.best.lambda_, label="lambda.min"),
            Guide(type="vertical", at=curve.one_se.lambda_, label="lambda.1se"),
        ],
    )
