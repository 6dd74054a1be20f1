"""MLflow's scoring server, on loopback, with a given linear model."""

import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.contenders import last_line
from benchmarks.load import Call, reply_to
from benchmarks.run import PEER_SCRIPTS, peer_program
from tests.harness import wait_until

_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


@contextmanager
def running_mlflow(peers: Path, coefficients: Mapping[str, float]) -> Iterator[int]:
    """Serve the model from one process, and give the port."""
    python = peer_program(peers, "mlflow", "python")
    path = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="riata-benchmark-") as folder:
        log = Path(folder) / "log"

        def start(*arguments: str | Path) -> subprocess.Popen[bytes]:
            with log.open("a") as output:
                return subprocess.Popen(
                    [python, *arguments],
                    cwd=folder,
                    env=os.environ | _NO_TELEMETRY | {"PATH": path},
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    process_group=0,
                )

        def answers() -> bool:
            if server.poll() is not None:
                raise RuntimeError(f"MLflow stopped: {last_line(log.read_text())}")
            with suppress(ConnectionError):
                reply_to(Call(port, "/ping"))
                return True
            return False

        start(PEER_SCRIPTS / "save_for_mlflow.py", "model").communicate(
            json.dumps(coefficients).encode()
        )
        options = (
            f"--model-uri model --env-manager local --workers 1 --host 127.0.0.1 --port {port}"
        )
        with start("-m", "mlflow", "models", "serve", *options.split()) as server:
            try:
                wait_until(answers)
                yield port
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)
