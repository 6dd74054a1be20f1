"""The parts of the OpenAPI document that hold for every route."""

from typing import Any

from fastapi import FastAPI

from app.api.access import PUBLIC_PATHS
from app.api.errors import PROBLEM_TYPE, ProblemDocument

DESCRIPTION = """
Fit the elastic net, the pretrained lasso, treatment rules, and boosted trees with errors in
variables.

1. **Upload** a table with `POST /v1/datasets`, or skip this and use an example dataset.
2. **Fit** with `POST /v1/models`. Every example there runs as it is. For your own table, change
   `dataset` and the column names.
3. **Ask** the model, by the `id` in the reply, for predictions, coefficients, plots or its report.

If the service has API keys, enter one under **Authorize**.
"""

TAGS = [
    {"name": "Datasets", "description": "Tables to fit on."},
    {"name": "Models", "description": "Start a fit and follow it."},
    {"name": "Answers", "description": "Predictions, coefficients and cross-validation results."},
    {"name": "Sharing", "description": "Plots, the report, and a model as a file."},
    {"name": "Aliases", "description": "Movable names for models."},
    {"name": "Operation", "description": "Health and metrics."},
]


def complete_openapi(app: FastAPI) -> None:
    """Add keys and problem documents when the document is first asked for."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        return app.openapi_schema or _completed(generate())

    app.openapi = openapi  # type: ignore[method-assign]


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"]["ProblemDocument"] = ProblemDocument.model_json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    problem = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["summary"] = operation["summary"].capitalize()
            for parameter in operation.get("parameters", []):
                _simplify(parameter)
            responses = operation["responses"]
            responses.pop("422", None)
            responses["4XX"] = {"description": "The request was refused.", "content": problem}
            if path not in PUBLIC_PATHS:
                operation["security"] = [{"key": []}]
                responses["5XX"] = {"description": "The service cannot answer.", "content": problem}
    return document


def _simplify(parameter: dict[str, Any]) -> None:
    """Give a parameter the form for which Swagger UI draws a menu and fills in the example."""
    schema = parameter["schema"]
    forms = [form for form in schema.get("anyOf", []) if form.get("type") != "null"]
    if len(forms) == 1:
        del schema["anyOf"]
        schema.update(forms[0])
    if "examples" in schema:
        parameter["example"] = schema["examples"][0]
