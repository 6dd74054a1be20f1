"""Take over fits from stored models, provided that they are what this spec would have fitted."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from pydantic_core import to_json

from app.kinds.base import ModelFinder, StoredModel
from app.kinds.elastic_net.fit import ElasticNetFit, ElasticNetRecord
from app.kinds.elastic_net.inputs import min_ratio
from app.kinds.elastic_net.spec import PenalisedSpec
from app.kinds.pretrained_lasso.fit import PretrainedFit
from app.kinds.pretrained_lasso.fitted import PretrainedRecord
from app.kinds.pretrained_lasso.inputs import Study
from app.kinds.pretrained_lasso.spec import PretrainedLassoSpec, Reuse
from app.problems import Problem
from solvers.elastic_net import Result
from solvers.pretrained_lasso import Reused, point_of

# These may differ, since the rows, the response and the design are compared as they were read.
_FREE_FIELDS = ("kind", "name", "response", "features", "exclude", "formula", "categorical")
_SHARED_FIELDS = [name for name in PenalisedSpec.model_fields if name not in _FREE_FIELDS]


def find_sources(
    spec: PretrainedLassoSpec, find_model: ModelFinder
) -> tuple[PretrainedLassoSpec, dict[str, StoredModel]]:
    """The models that `reuse` names by component, and the spec with their ids for any aliases."""
    sources = {}
    for component, name in spec.reuse.model_dump(exclude_none=True).items() if spec.reuse else ():
        try:
            sources[component] = source = find_model(name)
        except Problem as problem:
            status = 422 if problem.status == 404 else problem.status
            raise Problem(problem.detail, status, field=f"reuse.{component}") from None
        kinds = ["pretrained_lasso", *(["elastic_net"] if component == "overall" else [])]
        if source.spec.kind not in kinds:
            raise _refusal(source, component, f"its kind is not {' or '.join(kinds)}")
    if not sources:
        return spec, {}
    update: dict[str, Any] = {"reuse": Reuse(**{key: one.id for key, one in sources.items()})}
    if "overall" in sources and spec.use_case == "input_groups" and spec.group_intercepts is None:
        update["group_intercepts"] = getattr(sources["overall"].spec, "group_intercepts", False)
    return spec.model_copy(update=update), sources


def take_over(study: Study, sources: dict[str, StoredModel]) -> tuple[Study, Reused]:
    """The fits, and the study with their folds: one assignment serves all the models."""
    records: dict[str, ElasticNetRecord] = {}
    for component, source in sources.items():
        _check_settings(study, source, component)
        source.training_table()  # An imported model's rows are unknown, so this refuses it.
        if study.sample.folds is not None:
            if not isinstance(record := source.record(), ElasticNetRecord):
                raise _refusal(source, component, "it was not cross-validated")
            records[component] = record
    if records:
        first, *others = records
        folds = records[first].folds
        if others and not np.array_equal(folds, records["individual"].folds):
            reason = "its folds are not those of the overall model. Give both one `fold_column`"
            raise _refusal(sources["individual"], "individual", reason)
        if study.sample.folds is not None and not np.array_equal(folds, study.sample.folds):
            study.rows.warnings.append(
                f"The folds are those of model '{sources[first].id}', which are not balanced "
                "within each group."
            )
            study = replace(study, sample=replace(study.sample, folds=folds))
    reused = Reused()
    if source_of_overall := sources.get("overall"):
        reused = Reused(_overall(study, source_of_overall, records.get("overall")))
    if source_of_individual := sources.get("individual"):
        individual = _individual(study, source_of_individual, records.get("individual"))
        reused = replace(reused, individual=individual)
    return study, reused


def _check_settings(study: Study, source: StoredModel, component: str) -> None:
    fit = cast(ElasticNetFit | PretrainedFit, source.fit)
    ours, theirs = study.spec.model_dump(by_alias=False), source.spec.model_dump(by_alias=False)
    fields = [name for name in _SHARED_FIELDS if name != "seed" or not study.spec.fold_column]
    if component == "overall":
        if study.spec.use_case == "time_series":
            raise Problem("A time series has no overall model to reuse.", field="reuse.overall")
        for fields_of, spec in ((ours, study.spec), (theirs, cast(PenalisedSpec, source.spec))):
            # A plain elastic net has one intercept for all groups.
            fields_of["group_intercepts"] = bool(fields_of.get("group_intercepts"))
            fields_of["lambda_min_ratio"] = min_ratio(spec, fit.n_rows, fit.encoding.width)
        ours |= {"offset": None, "intercept": True}
        fields += ["group_intercepts", "offset", "intercept"]
    if isinstance(fit, PretrainedFit):
        fields = ["use_case", "groups", "features_by_time", *fields]
    for name in fields:
        if name in theirs and ours[name] != theirs[name]:
            shown = f"{_shown(theirs[name])}, and here it is {_shown(ours[name])}"
            raise _refusal(source, component, f"its `{name.rstrip('_')}` is {shown}")
    codings = fit.codings if isinstance(fit, PretrainedFit) else [fit.coding]
    if [one.model_dump() for one in codings] != [one.model_dump() for one in study.codings]:
        raise _refusal(source, component, "it has another `response`")
    if fit.encoding.names != study.rows.columns.names:
        raise _refusal(source, component, "it has other `features`, or has them in another order")
    # With all else equal, our rows can only be fewer: those that lack a group.
    if fit.n_rows != study.rows.n_rows:
        reason = f"it was fitted on {fit.n_rows:,} rows, and this spec has {study.rows.n_rows:,}"
        raise _refusal(source, component, reason)


def _overall(study: Study, source: StoredModel, record: ElasticNetRecord | None) -> Result | None:
    """None if the folds were not kept at a lambda that is needed. A new fit is then the same."""
    fit = cast(ElasticNetFit | PretrainedFit, source.fit)
    if isinstance(fit, PretrainedFit):
        overall = cast(Result, fit.model.overall)
    else:
        overall = Result(fit.path, {}, fit.curve, None, fit.converged)
    lambdas = study.recipe.overall_net.lambdas
    if lambdas is not None and set(lambdas) != set(overall.path.lambdas):
        reason = "it has another path, since an `overall_lambda` lies outside `lambda`"
        raise _refusal(source, "overall", reason)
    if record is None:
        return overall
    needed = [study.recipe.overall_lambda, *study.recipe.stops]
    if not all(record.covers(point_of(overall, s).lambda_) for s in needed):
        return None
    return replace(overall, fold_paths=dict(enumerate(record.fold_paths)))


def _individual(
    study: Study, source: StoredModel, record: ElasticNetRecord | None
) -> dict[int, Result]:
    model = cast(PretrainedFit, source.fit).model
    fits = {}
    for k in np.flatnonzero(model.has_stage).tolist():
        fits[k], task = model.stages[k, len(model.alphas) - 1], study.sample.tasks[k]
        if isinstance(record, PretrainedRecord):
            held_out = record.held_out.by_alpha[-1][:, task.rows, task.outputs]
            fits[k] = replace(fits[k], held_out=held_out)
    return fits


def _shown(value: object) -> str:
    return to_json(value).decode()[:60]


def _refusal(source: StoredModel, component: str, reason: str) -> Problem:
    return Problem(
        f"Model '{source.id}' cannot give the {component} fit: {reason}. Reuse a model with the "
        "same rows, folds and settings, or leave out `reuse`.",
        field=f"reuse.{component}",
    )
