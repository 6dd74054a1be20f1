"""Installs the peers: `python -m benchmarks.peers`."""

import shutil
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.options import peers_option

_CONDA_PACKAGES = ["r-base=4.5.3", "r-glmnet=5.0", "r-doparallel=1.0.17", "r-jsonlite=2.0.0"]
# adelie holds numpy at 1.26, so it cannot share an environment with MLflow or with Riata.
_PYTHON_PACKAGES = {
    "py": [
        "adelie==1.1.52",
        "ptlasso==0.8.0",
        "numpy==1.26.4",
        "scipy==1.17.1",
        "scikit-learn==1.9.1",
    ],
    "mlflow": ["mlflow==3.19.0", "pandas==3.1.2", "scikit-learn==1.9.1", "uvicorn==0.58.0"],
}


@click.command()
@peers_option
def main(peers: Path) -> None:
    """Install R glmnet, adelie, ptlasso and MLflow, each outside the project's environment."""
    if shutil.which("micromamba") is None:
        raise click.ClickException("R glmnet comes from conda-forge: install micromamba first.")
    action = "install" if (peers / "r").exists() else "create"
    channel = ["--override-channels", "--channel", "conda-forge"]
    _run("micromamba", action, "--yes", "--prefix", peers / "r", *channel, *_CONDA_PACKAGES)
    for name, packages in _PYTHON_PACKAGES.items():
        _run(sys.executable, "-m", "venv", peers / name)
        _run(peers / name / "bin" / "python", "-m", "pip", "install", "--quiet", *packages)
    click.echo(f"The peers are in {peers}.")


def _run(*command: str | Path) -> None:
    if subprocess.call(command):
        raise click.ClickException(f"This failed: {' '.join(map(str, command))}")


if __name__ == "__main__":
    main()
