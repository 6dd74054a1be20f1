import base64
import json
from html.parser import HTMLParser
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest

from app.kinds.registry import KINDS
from tests.harness import fit, upload

MARKUP = '<script>alert("é & $x$")</script>'
RARE = "</li><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self.elements[-1][0], []).append(data)


@pytest.fixture(scope="module")
def model(client):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2))
    y = np.where(x[:, 0] + rng.normal(0, 0.5, 80) > 1.5, RARE, "common")
    dataset = upload(client, {"y": y, MARKUP: x[:, 0], "noise": x[:, 1]})
    fields = {"family": "binomial", "response": "y", "event_level": RARE, "name": MARKUP}
    fields |= {"lambda": [0.1, 0.01], "nlambda": 5}
    return fit(client, {"kind": "elastic_net", "dataset": dataset, **fields})


@pytest.fixture(scope="module")
def page(client, model):
    reply = client.get(f"/v1/models/{model['id']}/report")
    assert reply.headers["content-type"].startswith("text/html")
    return Page(reply.text)


def test_users_text_stays_text(model, page):
    assert "script" not in dict(page.elements)
    assert page.texts["h1"] == [MARKUP]
    assert MARKUP in page.texts["td"]
    assert any(RARE in warning for warning in page.texts["li"])
    assert "nlambda" in page.texts["code"]


def test_the_page_holds_its_plots_and_loads_nothing(model, page):
    links = [each[key] for _, each in page.elements for key in ("src", "href") if key in each]
    assert len(links) == len(model["plots"])
    drawn = set()
    for link in links:
        prefix, content = link.split(",")
        assert prefix == "data:image/svg+xml;base64"
        drawn |= set(ElementTree.fromstring(base64.b64decode(content)).itertext())
    assert {MARKUP, "Cross-validation", "Coefficient paths"} <= drawn


def test_the_page_gives_the_result_and_the_spec_that_reproduces_it(client, model, page):
    assert any(f"{model['summary']['lambda_min']:.4g}" in text for text in page.texts["p"])
    assert any(model["spec"]["dataset"] in text for text in page.texts["dd"])
    (spec,) = page.texts["pre"]
    assert fit(client, json.loads(spec))["summary"] == model["summary"]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_leaving_nulls_out_of_a_spec_changes_nothing(kind):
    for field in kind.spec.model_fields.values():
        if type(None) in get_args(field.annotation):
            assert field.default is None
