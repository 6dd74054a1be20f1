"""What the benchmark's commands share."""

from pathlib import Path

import click
import platformdirs

ROOT = Path(__file__).parents[1]
CACHE = platformdirs.user_cache_path("riata")
FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)

peers_option = click.option(
    "--peers",
    type=FOLDER,
    default=CACHE / "peers",
    envvar="RIATA_BENCHMARK_PEERS",
    show_default=True,
    show_envvar=True,
    help="The folder of the peers' environments.",
)
