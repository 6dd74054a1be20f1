"""Every failure as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.api.replies import to_json
from app.api.validation import validation_problem
from app.problems import Problem
from app.schema import Schema
from solvers.errors import InvalidProblem

PROBLEM_TYPE = "application/problem+json"

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


class Fault(Schema):
    """What went wrong, and where."""

    detail: str
    """The cause and the way out."""
    field: str | None = None
    """The spec field or query option at fault."""
    column: str | None = None
    """The column at fault."""
    row: int | None = None
    """The row at fault, counted from 1."""
    group: str | None = None
    """The group at fault."""


class ProblemDocument(Fault):
    """Why a request was refused (RFC 9457)."""

    type: str = "about:blank"
    """Always `about:blank`: the status tells the class of the problem."""
    title: str
    """The status in words."""
    status: int
    """The HTTP status."""


def problem_reply(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "detail": problem.detail,
        **problem.place,
    }
    headers = headers or _HEADERS.get(problem.status)
    return Response(to_json(document), problem.status, headers, PROBLEM_TYPE)


def handle_errors(app: FastAPI) -> None:
    """Answer the errors that a request can cause. The outermost middleware answers the rest."""

    @app.exception_handler(Problem)
    async def refused(request: Request, problem: Problem) -> Response:
        return problem_reply(problem)

    @app.exception_handler(InvalidProblem)
    async def refused_by_solver(request: Request, error: InvalidProblem) -> Response:
        return problem_reply(Problem(str(error), field=error.field))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        errors = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        in_query = error.errors()[0]["loc"][0] == "query"
        return problem_reply(validation_problem(errors, "query option" if in_query else "field"))

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Response:
        detail = f"{error.detail.rstrip('.')}. See /docs for the routes and what they take."
        return problem_reply(Problem(detail, error.status_code), error.headers)

    @app.exception_handler(ClientDisconnect)
    async def abandoned(request: Request, error: ClientDisconnect) -> Response:
        return problem_reply(Problem("The connection closed before the body was whole.", 400))
