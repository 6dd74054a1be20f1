"""The examples in the README and the manual, run against a real service."""

import json
import re
import subprocess

import pytest

from tests.harness.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def addressed_to(service, code):
    return code.replace("http://127.0.0.1:8000", service.url)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run_and_no_request_fails(service, client, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = len(service.logs("request"))
    code = addressed_to(service, "\n".join(blocks(page, "python")))
    exec(compile(code, page.name, "exec"), {})
    requests = service.logs("request")[earlier:]
    assert requests
    assert [line for line in requests if line["status"] >= 400] == []


def test_the_curl_example_fits_and_predicts(service, client, tmp_path):
    [code] = [block for block in blocks(ROOT / "README.md", "sh") if "curl" in block]
    command = ["bash", "-euo", "pipefail", "-c", addressed_to(service, code)]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert len(json.loads(output.splitlines()[-1])["predictions"]) == 1000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
