"""Fixtures for every test."""

import os

import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness.deployments import Deployment  # noqa: E402
from tests.harness.processes import ROOT, Riata  # noqa: E402
from tests.harness.servers import PostgreSQL  # noqa: E402


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One `riata serve`, with a real worker, that tests share."""
    with Riata("serve", tmp_path_factory.mktemp("service"), concurrency=1) as riata:
        yield riata


@pytest.fixture(scope="session")
def client(service):
    with service.client() as client:
        yield client


@pytest.fixture(scope="session")
def real_table():
    """Gives the path of a public table, by its name with or without `.csv`."""

    def find(name):
        path = (ROOT.parent / "shared" / "real" / name).with_suffix(".csv")
        if not path.exists():
            pytest.skip(f"../shared/real/{path.name} is not beside the checkout")
        return path

    return find


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = _skip_fails_in_ci((yield))
    for fixture in item.funcargs.values() if report.failed else ():
        if isinstance(fixture, Riata | Deployment):
            trouble = [line for line in fixture.logs() if line["level"] != "info"][-8:]
            text = "\n".join(line.get("exception") or str(line) for line in trouble)
            report.sections.append(("The service's last warnings and errors", text))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_fails_in_ci((yield))


def _skip_fails_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI runs every test. {report.longrepr[2]}"
    return report
