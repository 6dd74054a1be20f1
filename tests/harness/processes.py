"""Runs `riata` commands as real processes."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.harness.requests import PATIENCE_SECONDS, wait_until

ROOT = Path(__file__).parents[2]


def riata_environment(**settings):
    """The environment for these settings, and for none that the developer's shell has set."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RIATA_") or name == "RIATA_KERNEL_CACHE"
    }
    settings = {"port": 0, "warm_up": False, **settings}
    return kept | {f"RIATA_{name.upper()}": str(value) for name, value in settings.items()}


def run_riata(*arguments, **settings):
    """Run a command that ends by itself, such as `keys create`."""
    command = [sys.executable, "-m", "app.cli", *arguments]
    environment = riata_environment(**settings)
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=120
    )


class Riata:
    """`riata serve`, `api` or `worker`, on a free port. Keywords are settings.

    As a context manager, it stops the process and all that it started.
    """

    def __init__(self, command, data_dir, *, module="app.cli", environment=None, **settings):
        self.data_dir = data_dir
        self._output = tempfile.NamedTemporaryFile(prefix="riata-", suffix=".log")  # noqa: SIM115
        self.process = psutil.Popen(
            [sys.executable, "-m", module, command],
            cwd=ROOT,
            env=riata_environment(data_dir=data_dir, **settings) | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def output(self):
        return Path(self._output.name).read_text()

    def logs(self, event=None):
        """The log lines so far, or those of one event."""
        complete = self.output().split("\n")[:-1]
        lines = [json.loads(line) for line in complete if line.startswith("{")]
        return [line for line in lines if event in (None, line["event"])]

    @property
    def url(self):
        def announced():
            assert self.process.poll() is None, self.output()
            return re.search(r"Riata is at http://\S+:(\d+)", self.output())

        return f"http://127.0.0.1:{wait_until(announced)[1]}"

    def client(self, **options):
        """An httpx client, once the API answers."""
        options = {"base_url": self.url, "timeout": PATIENCE_SECONDS, "trust_env": False, **options}
        with httpx.Client(**options) as first:
            first.get("/healthz")
        return httpx.Client(**options)

    def family(self):
        """The process and all its descendants."""
        try:
            return [self.process, *self.process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def pool(self):
        """The processes that run fits."""
        found = []
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                if "--billiard-fork" in process.cmdline():
                    found.append(process)
        return found

    def stop(self):
        family = self.family()
        signal_each(family, psutil.Process.resume)
        signal_each(family[:1], psutil.Process.terminate)
        with suppress(psutil.TimeoutExpired):
            self.process.wait(15)
        signal_each(family, psutil.Process.kill)
        self.process.wait()


def signal_each(processes, send):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            send(process)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE or not process.is_running()
    except psutil.NoSuchProcess:
        return True
