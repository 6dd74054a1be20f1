"""Whole deployments whose fits follow a script (see `scripted/sitecustomize.py`)."""

import uuid
from contextlib import ExitStack
from functools import cached_property

import numpy as np
import psutil

from tests.harness.processes import ROOT, Riata
from tests.harness.requests import finished, fit, submit, upload, wait_until
from tests.harness.servers import PostgreSQL, Redis

_SCRIPTED = {"PYTHONPATH": str(ROOT / "tests" / "harness" / "scripted")}
_ROWS = {"rows": [{"a": 0.5, "b": -1.0, "c": 2.0}, {"a": -2.0, "b": 0.1, "c": 0.0}]}


def small_table(n_rows=80):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, n_rows))
    return {"y": 2 * a - b + noise, "a": a, "b": b, "c": c}


class Deployment(ExitStack):
    """`embedded` is `riata serve` alone. `team` is an API and two workers on PostgreSQL and Redis.

    The database is kept in `disk`, and `folder` holds the rest.
    """

    def __init__(self, mode, folder, disk=None, **settings):
        super().__init__()
        self.mode, self.folder, self._disk = mode, folder, disk
        self._settings = {"concurrency": 1, "lease_seconds": 4, **settings}
        self.processes = []

    def __enter__(self):
        try:
            if self.mode == "team":
                self.redis = self.enter_context(Redis())
                self.postgresql = self.enter_context(PostgreSQL(self._disk))
                self._settings["database_url"] = self.postgresql.new_database()
                self._settings["broker_url"] = self.redis.url
                # All at once, so that they race to create the tables.
                self.api, *_ = [self.start(command) for command in ("api", "worker", "worker")]
            else:
                self.api = self.start("serve")
            self.client = self.enter_context(self.api.client())
            self.dataset = upload(self.client, small_table())
            self.wait_for_workers()
        except BaseException:
            self.close()
            raise
        return self

    @property
    def data_dir(self):
        return (self._disk or self.folder) / "data"

    def start(self, command, **options):
        riata = Riata(command, self.data_dir, environment=_SCRIPTED, **self._settings, **options)
        self.processes.append(self.enter_context(riata))
        return riata

    def replace_lost_worker(self):
        """What Docker's restart policy does. `riata serve` does it for itself."""
        if self.mode == "team":
            self.start("worker")

    def wait_for_workers(self):
        expected = 2 if self.mode == "team" else 1
        wait_until(lambda: self.client.get("/readyz").json().get("workers") == expected)

    def logs(self, event=None, model_id=None):
        lines = [line for riata in self.processes for line in riata.logs(event)]
        ours = [line for line in lines if model_id in (None, line.get("model_id"))]
        return sorted(ours, key=lambda line: line["timestamp"])

    def spec(self, **fields):
        return {"kind": "elastic_net", "dataset": self.dataset, "response": "y", **fields}

    def get(self, model_id):
        return self.client.get(f"/v1/models/{model_id}").json()

    def held_fit(self, **fields):
        return HeldFit(self, **fields)

    def answers(self, model_id):
        predicted = self.client.post(f"/v1/models/{model_id}/predict", json=_ROWS)
        assert predicted.status_code == 200, predicted.text
        cv = self.client.get(f"/v1/models/{model_id}/cv")
        return predicted.json(), cv.json(), self.get(model_id)["summary"]

    @cached_property
    def undisturbed(self):
        """The id of a model that met no fault."""
        return fit(self.client, self.spec())["id"]

    def assert_succeeds_once(self, model_id):
        """It ends within 30 s, as an undisturbed fit does, and one attempt stored its result."""
        model = finished(self.client, model_id, seconds=30)
        assert model["status"] == "succeeded", model["error"]
        assert self.answers(model_id) == self.answers(self.undisturbed)

        def successes():
            ends = self.logs("fit ended", model_id)
            return [line["attempt"] for line in ends if line["status"] == "succeeded"]

        assert wait_until(successes) == [model["attempt"]]
        return model


class HeldFit:
    """A fit that runs until it is released."""

    def __init__(self, deployment, **fields):
        self._deployment = deployment
        self._gate = deployment.folder / uuid.uuid4().hex[:8]
        self.id = submit(deployment.client, deployment.spec(name=f"hold {self._gate}") | fields)

    def running(self, attempt=1):
        """Wait until it is inside its solver on this attempt or a later one; give its process."""

        def held():
            model = self._deployment.get(self.id)
            return model["attempt"] >= attempt and model["progress"]["message"] == "held"

        wait_until(held)
        return psutil.Process(self._deployment.logs("fit started", self.id)[-1]["pid"])

    def release(self):
        self._gate.touch()
