"""Serves the API with uvicorn."""

import signal
import socket
import sys

import click
import uvicorn

from app.memory import kept_for_good
from app.settings import Settings

# Then requests that are still waiting for a fit are cut off.
_SECONDS_TO_FINISH_REQUESTS = 2
# Longer than clients and proxies keep an idle connection, so they never reuse a closing one.
_KEEP_ALIVE_SECONDS = 75


def listen(settings: Settings) -> socket.socket:
    """Take the port before anything else starts, so that a clash is the only message."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    return socket.create_server((settings.host, settings.port), family=family, backlog=2048)


def serve_api(settings: Settings, listener: socket.socket) -> None:
    """Serve until a signal asks to stop, then raise `SystemExit`."""
    # uvicorn stops first, then raises the signal again for these handlers.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: sys.exit(0))

    port = listener.getsockname()[1]
    with kept_for_good():
        # Imported here so that the worker starts meanwhile.
        from app.api.main import create_app

        app = create_app(settings.model_copy(update={"port": port}))
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
    )
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    click.echo(f"Riata is at http://{host}:{port}/docs")
    server = uvicorn.Server(config)
    server.run([listener])
    sys.exit(0 if server.started else 1)
