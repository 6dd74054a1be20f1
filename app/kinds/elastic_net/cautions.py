"""What a user should know about a finished fit."""

from collections.abc import Iterator

from app.kinds.elastic_net.spec import ElasticNetSpec
from solvers.elastic_net import Result

_SEPARATED = 0.999


def cautions(spec: ElasticNetSpec, result: Result) -> list[str]:
    return [*_about_path(spec, result), *_about_cv(spec, result)]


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
        yield (
            f"The fit did not converge {where}, so those results are approximate. Raise "
            "`max_iter` or `tolerance`, or use larger lambdas."
        )
    if path.ending == "nothing_to_fit":
        yield (
            "No penalised feature can enter the model: each is constant, excluded, held at zero by "
            "its limits or unrelated to the response. The path has one point."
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
