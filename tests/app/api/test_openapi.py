import re
import subprocess
import sys

import pytest

from tests.harness import fit
from tests.harness.examples import EXAMPLES, FIRST_OF_EACH_KIND
from tests.harness.processes import Riata


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


def operations(document):
    return [each for path in document["paths"].values() for each in path.values()]


def test_every_field_and_option_has_a_description(document):
    schemas = document["components"]["schemas"]
    bare = [
        f"{name}.{field}"
        for name, schema in schemas.items()
        for field, details in schema.get("properties", {}).items()
        if not details.get("description")
        # pydantic leaves out a description that repeats that of the schema referred to.
        and not schemas.get(details.get("$ref", "").split("/")[-1], {}).get("description")
    ]
    bare += [
        f"{operation['operationId']}?{parameter['name']}"
        for operation in operations(document)
        for parameter in operation.get("parameters", [])
        if not parameter.get("description")
    ]
    assert bare == []


def test_every_reference_resolves_and_every_json_answer_has_a_type(client, document):
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', client.get("/openapi.json").text))
    assert referred <= document["components"]["schemas"].keys()
    for operation in operations(document):
        for response in operation["responses"].values():
            if content := response.get("content", {}).get("application/json"):
                assert content["schema"], operation["operationId"]


def test_generated_requests_get_no_5xx_and_no_undocumented_reply(tmp_path):
    """Most requests name a real model or dataset, so that they get past the 404."""
    settings = {"concurrency": 1, "max_fit_seconds": 600}
    with Riata("serve", tmp_path, **settings) as riata, riata.client() as client:
        models = [fit(client, EXAMPLES[name]) for name in FIRST_OF_EACH_KIND]
        for model in models:  # An alias keeps its model from being deleted.
            client.put(f"/v1/aliases/kept-{model['kind']}", json={"model": model["id"]})
        config = _CONFIG.format(
            ids=[model["id"] for model in models],
            plots=sorted({name for model in models for name in model["plots"]}),
            datasets=[model["dataset"] for model in models],
        )
        (tmp_path / "schemathesis.toml").write_text(config)
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{riata.url}/openapi.json"]
        run = subprocess.run(command + _OPTIONS, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-20_000:] + run.stderr
        answered = {line["path"] for line in riata.logs("request") if line["status"] == 200}
        for model in models:
            assert any(path.startswith(f"/v1/models/{model['id']}/") for path in answered)


_OPTIONS = [
    "--checks=not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance",
    "--phases=fuzzing",
    "--max-examples=15",
    "--seed=1",
    "--suppress-health-check=all",
    "--request-timeout=120",
]

_CONFIG = """
[dictionaries]
models = {{ values = {ids} }}
plots = {{ values = {plots} }}
datasets = {{ values = {datasets} }}

[[operations]]
include-path-regex = "^/v1/models"
parameters."path.id" = {{ dictionary = "models", probability = 0.9 }}
parameters."path.name" = {{ dictionary = "plots", probability = 0.9 }}

[[operations]]
include-path-regex = "^/v1/datasets"
include-method = "GET"
parameters."path.id" = {{ dictionary = "datasets", probability = 0.9 }}
"""
