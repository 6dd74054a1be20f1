"""What a fitted model is asked. Each answer that some kind gives becomes a route."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.context import MODEL_REFERENCE, view
from app.api.query import parse_query, query_parameters
from app.api.replies import json_reply
from app.api.rows import PREDICTION_TYPES, ROWS_BODY, posted_rows, predictions_reply
from app.api.specs import union_of
from app.kinds.base import Answer
from app.kinds.registry import KINDS
from app.problems import Problem, listed
from app.tables.reading.options import ReadOptions

router = APIRouter(prefix="/v1/models/{id}", tags=["Answers"])


@dataclass(frozen=True)
class _Question:
    summary: str
    description: str
    takes_rows: bool = False
    gives_rows: bool = False


_QUESTIONS = {
    "predict": _Question(
        "Predict",
        "An entry for each row, in order. Columns are matched by name, and extra ones are ignored. "
        "`Accept` chooses JSON, CSV or Arrow.",
        takes_rows=True,
        gives_rows=True,
    ),
    "assess": _Question(
        "Assess on new rows", "Performance on rows that hold their outcomes.", takes_rows=True
    ),
    "coef": _Question("Get coefficients", "Coefficients on the scale of the data."),
    "path": _Question(
        "Get the path", "The penalties that were fitted, or the training loss by round."
    ),
    "cv": _Question("Get cross-validation results", "Held-out error, and what it chose."),
    "cv/predictions": _Question(
        "Get out-of-fold predictions",
        "Each training row's fold and held-out prediction. 409 once the dataset is gone.",
        gives_rows=True,
    ),
    "support": _Question("Get the support", "The common and the group-specific features."),
    "importance": _Question("Get feature importance", "Each feature's share of the gain."),
    "partial-dependence": _Question(
        "Get partial dependence", "The fitted function along one or two features."
    ),
    "trees": _Question("Get the trees", "Every node of the trees, as a table."),
}

# Declared by hand, since FastAPI takes as long to check a parameter as a model takes to predict.
_ID_PARAMETER = {
    "name": "id",
    "in": "path",
    "required": True,
    "description": MODEL_REFERENCE,
    "schema": {"type": "string"},
}

# Handing a small prediction to a thread takes longer than making it. A call runs on the event loop
# only if the last one like it was quick, so loading a model or a slow model blocks nobody.
_FEW_ROWS = 16
_QUICK_SECONDS = 0.002
_was_quick: LRUCache[tuple[str, bytes], bool] = LRUCache(1000)


def _endpoint(name: str, question: _Question) -> Callable[..., Any]:
    async def endpoint(request: Request) -> Response:
        model = view(request).model(request.path_params["id"])
        answer = _answer(model.kind, name)
        if question.takes_rows:
            options = parse_query(request, answer.options, ReadOptions)
            rows = [await posted_rows(request, parse_query(request, ReadOptions, answer.options))]
        else:
            options, rows = parse_query(request, answer.options), []

        def reply() -> tuple[Response, bool]:
            started = time.perf_counter()
            result = answer.compute(model, options, *rows)
            sent = predictions_reply(request, result) if question.gives_rows else json_reply(result)
            return sent, time.perf_counter() - started < _QUICK_SECONDS

        if name != "predict" or rows[0].n_rows > _FEW_ROWS:
            return (await run_in_threadpool(reply))[0]
        call = (model.id, request.scope["query_string"])
        response, _was_quick[call] = (
            reply() if _was_quick.get(call) else await run_in_threadpool(reply)
        )
        return response

    return endpoint


def _answer(kind: str, name: str) -> Answer:
    answers = KINDS[kind].answers
    if name not in answers:
        raise Problem(f"A model of kind {kind} has no '{name}'. It has {listed(answers)}.", 404)
    return answers[name]


def _add_route(name: str, question: _Question) -> None:
    answers = {kind.name: kind.answers[name] for kind in KINDS.values() if name in kind.answers}
    options = {kind: answer.options for kind, answer in answers.items()}
    extra: dict[str, Any] = {}
    if question.takes_rows:
        extra["requestBody"] = ROWS_BODY
        options[""] = ReadOptions
    extra["parameters"] = [_ID_PARAMETER, *query_parameters(options)]
    router.add_api_route(
        f"/{name}",
        _endpoint(name, question),
        methods=["POST" if question.takes_rows else "GET"],
        name=name.replace("/", "_").replace("-", "_"),
        summary=question.summary,
        description=f"{question.description}\n\nFor {', '.join(answers)}.",
        response_model=union_of(answer.schema for answer in answers.values()),
        responses={200: {"content": PREDICTION_TYPES}} if question.gives_rows else None,
        openapi_extra=extra,
    )


for _name in dict.fromkeys([*_QUESTIONS, *(name for k in KINDS.values() for name in k.answers)]):
    _add_route(_name, _QUESTIONS.get(_name, _Question(f"Get {_name}", "")))
