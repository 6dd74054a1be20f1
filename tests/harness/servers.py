"""Throwaway PostgreSQL and Redis servers, each on loopback with its own folder."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from tests.harness.requests import wait_until


class _Server:
    def __init__(self, parent=None):
        # Not under pytest's folder, which another user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="riata-server-", dir=parent))
        self.process = None
        # Bound but not listening, which keeps the port ours while the server is stopped.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._reservation.close()
        shutil.rmtree(self.folder)

    def _launch(self, command, **options):
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = psutil.Popen(
                command, cwd=self.folder, stdout=output, stderr=output, **options
            )

        def answers():
            assert self.process.poll() is None, log.read_text()
            return self._answers()

        wait_until(answers)

    def stop(self):
        if self.process.poll() is None:
            self.process.resume()
            self.process.send_signal(self.stop_signal)
            self.process.wait()


class Redis(_Server):
    stop_signal = signal.SIGKILL

    def __init__(self):
        self._program = shutil.which("redis-server") or pytest.skip("redis-server is not installed")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        self._launch([self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""])

    def client(self):
        return redis.Redis.from_url(self.url)

    def _answers(self):
        try:
            return self.client().ping()
        except redis.ConnectionError:
            return False


class PostgreSQL(_Server):
    # No checkpoint: the next start recovers as from a crash.
    stop_signal = signal.SIGQUIT

    def __init__(self, parent=None):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debian[-1] if debian else shutil.which("initdb")
        if not initdb:
            pytest.skip("PostgreSQL's initdb is not installed")
        super().__init__(parent)
        self._programs = Path(initdb).parent
        self._names = (f"riata_{number}" for number in itertools.count())
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        options = [
            "-D",
            "data",
            "-U",
            "riata",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run(
            [initdb, *options], cwd=self.folder, user=self._user, check=True, capture_output=True
        )

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        self._launch([self._programs / "postgres", *options], user=self._user)

    def new_database(self):
        """The URL of an empty database."""
        name = next(self._names)
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://riata@127.0.0.1:{self.port}/{database}"

    def _answers(self):
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
