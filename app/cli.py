"""The `riata` command."""

import os
import sys
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import ValidationError

from app import VERSION
from app.logs import configure_logs
from app.problems import Problem
from app.settings import Settings

if TYPE_CHECKING:
    from app.store.store import Store


def _setting(flag: str, text: str, **options: Any) -> Callable[[Any], Any]:
    """An option that sets its environment variable, which worker processes inherit."""

    def export(_: click.Context, option: click.Parameter, value: object) -> None:
        if value is not None:
            os.environ[f"RIATA_{option.name}".upper()] = str(value)

    default = Settings.model_fields[flag[2:].replace("-", "_")].default
    text = f"{text} [default: {default}]"
    return click.option(flag, help=text, callback=export, expose_value=False, **options)


_host = _setting("--host", "The address to listen on. Any but loopback needs an API key.")
_port = _setting("--port", "The port to listen on; 0 picks a free one.", type=int)
_data_dir = _setting(
    "--data-dir",
    "Holds the database and the broker, unless their URLs are set.",
    type=click.Path(file_okay=False, path_type=Path),
)


@click.group()
@click.version_option(VERSION, prog_name="riata")
def main() -> None:
    """Train statistical models over HTTP.

    Every setting is an environment variable, such as RIATA_PORT.
    """


@main.command()
@_host
@_port
@_data_dir
def serve() -> None:
    """Run the API and a worker."""
    _serve(with_worker=True)


@main.command()
@_host
@_port
@_data_dir
def api() -> None:
    """Run the API alone."""
    _serve(with_worker=False)


@main.command()
@_data_dir
@click.option("--check", is_flag=True, help="Only say, by the exit code, if one is alive here.")
def worker(check: bool) -> None:
    """Run a worker alone."""
    from app.worker_process import WORKER_COMMAND, worker_environment

    # Opened here, so that a wrong setting gets the same short message as from the other commands.
    with closing(_open_store(_settings())) as store:
        if check:
            sys.exit(0 if store.workers.any_alive_here() else "No worker is alive on this machine.")
    os.execve(sys.executable, WORKER_COMMAND, worker_environment())


@main.group()
def keys() -> None:
    """Manage API keys, which clients send as `Authorization: Bearer KEY`."""


@keys.command("create")
@click.argument("name", default="")
@_data_dir
def create_key(name: str) -> None:
    """Print a new key, which cannot be shown again. NAME says who has it."""
    settings = _settings()
    click.echo(_open_store(settings).keys.create(name))
    if settings.database_url is None:
        # Run from the wrong folder, this would leave the service open without a word.
        click.echo(f"It is for the service that uses {settings.data_dir.absolute()}.", err=True)


@keys.command("list")
@_data_dir
def list_keys() -> None:
    """Show each key's id, date, state and name."""
    for key in _open_store(_settings()).keys.list():
        state = "revoked" if key.revoked_at else "active"
        click.echo(f"{key.id}  {key.created_at:%Y-%m-%d %H:%M}  {state:7}  {key.name}")


@keys.command("revoke")
@click.argument("key_id", metavar="ID")
@_data_dir
def revoke_key(key_id: str) -> None:
    """Stop accepting a key, at once and in every API process."""
    try:
        _open_store(_settings()).keys.revoke(key_id)
    except Problem as problem:
        raise click.ClickException(problem.detail) from None


def _settings() -> Settings:
    try:
        settings = Settings()
    except ValidationError as error:
        lines = [f"RIATA_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors()]
        raise click.ClickException("\n".join(lines)) from None
    configure_logs(settings)
    return settings


def _open_store(settings: Settings) -> "Store":
    from app.store.store import Store

    try:
        return Store(settings)
    except Problem as problem:
        raise click.ClickException(problem.detail) from None
    except OSError as error:
        raise click.ClickException(f"Cannot use {settings.data_dir}: {error.strerror}.") from None


def _serve(with_worker: bool) -> None:
    from app.server import listen, serve_api
    from app.worker_process import supervised_worker

    settings = _settings()
    try:
        listener = listen(settings)
    except OSError as error:
        raise click.ClickException(
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
    with closing(_open_store(settings)) as store:
        if not settings.on_loopback and (secret := store.keys.create_first("first key")):
            click.echo(f"Requests need an API key. This one is shown only once: {secret}")
    with supervised_worker() if with_worker else nullcontext():
        serve_api(settings, listener)


if __name__ == "__main__":
    main()
