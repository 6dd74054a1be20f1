"""What a user should know about a finished fit."""

from collections.abc import Iterator

from app.kinds.elastic_net.inputs import Inputs
from app.kinds.elastic_net.spec import ElasticNetSpec, PenalisedSpec
from app.kinds.elastic_net.unbounded import FittedRows, unbounded_warning
from app.tables.training import TrainingRows
from solvers.arrays import Floats, Matrix
from solvers.elastic_net import Result

_SEPARATED = 0.999


def cautions(spec: ElasticNetSpec, result: Result) -> list[str]:
    return [*_about_path(spec, result), *_about_cv(spec, result)]


def not_converged(spec: PenalisedSpec, where: str) -> str:
    text = f"The fit did not converge {where}, so those results are approximate."
    lambdas = spec.lambda_ if isinstance(spec.lambda_, list) else [spec.lambda_]
    unpenalised = spec.relax or 0 in [*spec.penalty_factor.values(), *lambdas]
    if unpenalised and spec.family not in ("gaussian", "mgaussian"):
        return (
            f"{text} Without a penalty, a finite fit may not exist when there are few rows or "
            "events for each feature. Penalise more, or else raise `max_iter`."
        )
    return f"{text} Raise `max_iter` or `tolerance`, or use larger lambdas."


def about_unbounded(
    result: Result, x: Matrix, rows: TrainingRows, inputs: Inputs, offset: Floats | None
) -> Iterator[str]:
    """Looks at the path's end, and then at the refit that `relax` chose."""
    path, curve, factors = result.path, result.curve, inputs.penalty_factors
    points = [(path.lambdas[-1], 1.0, "" if path.lambdas[-1] else " at lambda = 0")]
    if curve and curve.best.gamma < 1:
        points.append((curve.best.lambda_, 0.0, " in the unpenalised refit of `relax`"))
    for s, gamma, where in points:
        penalised = bool(s and gamma)
        if penalised and factors.all():
            continue
        model = path.at(s, gamma)
        eta = model.link(x) + (0 if offset is None else offset)
        fitted = FittedRows(x, inputs.outcome, rows.weights, eta, inputs.settings, factors)
        if len(columns := fitted.unbounded(model.columns, model.values, penalised)):
            yield unbounded_warning([rows.columns.names[j] for j in columns], where)
            return


def _about_path(spec: ElasticNetSpec, result: Result) -> Iterator[str]:
    path = result.path
    if not result.converged:
        missed = path.lambdas[~path.converged]
        if len(missed):
            where = f"at {len(missed)} of {len(path.lambdas)} lambdas, from {missed[0]:.4g} down"
        elif path.relaxed and not path.relaxed.converged.all():
            where = "in some of the unpenalised refits of `relax`"
        else:
            where = "in some folds of the cross-validation"
        yield not_converged(spec, where)
    if path.ending == "nothing_to_fit":
        yield (
            "The path has one point, since no feature is left for lambda to choose: each is "
            "unpenalised, constant, excluded, held at zero by its limits or unrelated to the "
            "response."
        )
    if spec.family in ("binomial", "multinomial") and path.deviance_ratio.max() > _SEPARATED:
        yield (
            "The features separate the classes perfectly, so at small lambdas only the penalty "
            "keeps the coefficients finite. Check that no feature gives the response away."
        )


def _about_cv(spec: ElasticNetSpec, result: Result) -> Iterator[str]:
    curve, path = result.curve, result.path
    if curve is None:
        if spec.nfolds:
            yield "There is no cross-validation, because fewer than two folds could be scored."
        return
    if curve.measure != spec.type_measure:
        yield (
            f"Cross-validation scored the {curve.measure}, because the folds have too few cases "
            f"for `{spec.type_measure}`. Use fewer folds."
        )
    elif len(curve.folds) < spec.nfolds:
        yield (
            f"Only {len(curve.folds)} of {spec.nfolds} folds could be scored. The others have no "
            f"weight, or too few cases for `{curve.measure}`."
        )
    last = len(path.lambdas) - 1
    if 0 < last == curve.best.index and path.ending == "complete" and path.lambdas[last] > 0:
        remedy = "Lower `lambda_min_ratio`" if spec.lambda_ is None else "Extend `lambda`"
        yield f"The best lambda is the smallest tried, so a smaller one may be better. {remedy}."
