"""A newcomer's first minutes, in a real browser that may reach the service and nothing else."""

import json
import shutil

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import finished
from tests.harness.deployments import small_table
from tests.harness.processes import Riata, run_riata

_NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_NO_BACKGROUND_TRAFFIC)
        page = browser.new_page()
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def opened(page, operation):
    block = page.locator(f".opblock[id$='-{operation}']")
    block.locator(".opblock-summary-control").click()
    return block


def executed(page, block):
    with page.expect_response(lambda response: "/v1/" in response.url) as reply:
        block.get_by_role("button", name="Execute").click()
    assert reply.value.ok, reply.value.text()
    return reply.value


def test_authorize_upload_fit_predict_see_a_plot_and_save_the_report(page, tmp_path):
    table = tmp_path / "table.csv"
    pl.DataFrame(small_table(90) | {"site": list("pqr") * 30}).write_csv(table)
    secret = run_riata("keys", "create", data_dir=tmp_path).stdout.strip()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with (
        Riata("serve", tmp_path, concurrency=1) as riata,
        riata.client(headers={"Authorization": f"Bearer {secret}"}) as client,
    ):
        page.goto(riata.url)
        page.locator(".auth-wrapper button.authorize").click()
        page.locator(".auth-container input").fill(secret)
        page.locator(".auth-container button.authorize").click()
        page.locator(".auth-container button.btn-done").click()

        block = opened(page, "upload_dataset")
        block.locator("input[type=file]").set_input_files(table)
        dataset = executed(page, block).json()["id"]

        block = opened(page, "fit_model")
        assert executed(page, block).status == 202  # The first example, unedited.
        spec = {"kind": "pretrained_lasso", "dataset": dataset, "response": "y", "groups": "site"}
        block.locator("textarea").fill(json.dumps(spec))
        model = finished(client, executed(page, block).json()["id"])

        block = opened(page, "predict")
        block.get_by_placeholder("id", exact=True).fill(model["id"])
        block.locator("textarea").fill(json.dumps({"dataset": dataset}))
        assert len(executed(page, block).json()["predictions"]) == 90

        block = opened(page, "get_plot")
        block.get_by_placeholder("id", exact=True).fill(model["id"])
        block.get_by_placeholder("name", exact=True).fill(model["plots"][0])
        executed(page, block)
        picture = block.locator(".live-responses-table img")
        expect(picture).to_be_visible(timeout=60_000)
        page.wait_for_function("image => image.naturalWidth > 300", arg=picture.element_handle())

        block = opened(page, "get_report")
        block.get_by_placeholder("id", exact=True).fill(model["id"])
        executed(page, block)
        with page.expect_download() as download:
            block.get_by_text("Download file").last.click()
        assert download.value.suggested_filename == f"{model['id']}.html"
        assert "table.csv" in download.value.path().read_text()

        assert [url for url in requested if not url.startswith(("data:", "blob:", riata.url))] == []
