"""The machine and the software of a run."""

import platform
import re
from importlib.metadata import distributions, version
from pathlib import Path

import psutil

from benchmarks.results import Cells, duration
from benchmarks.run import Run
from solvers.elastic_net.kernels.simd import REGISTER

_PYTHON_PEERS = ("adelie", "ptlasso", "mlflow")


def machine_rows(run: Run) -> dict[str, Cells]:
    memory = psutil.virtual_memory().total / 2**30
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba"))
    cores = f"{psutil.cpu_count()} cores with {64 * REGISTER}-bit vectors"
    facts = {
        "hardware": f"{_processor()}, {cores}, {memory:.0f} GiB",
        "software": f"{platform.system()}, Python {platform.python_version()}, {libraries}",
        "peers": ", ".join(_peer_versions(run.peers)),
        "seed": str(run.seed),
    }
    rows = {name: {"this run": fact} for name, fact in facts.items()}
    return rows | ({"U": {"this run": duration(run.figures["U"])}} if "U" in run.figures else {})


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.machine()


def _peer_versions(peers: Path) -> list[str]:
    conda = [file.name.split("-")[2] for file in peers.glob("r/conda-meta/r-glmnet-*.json")]
    folders = [str(folder) for folder in peers.glob("*/lib/python*/site-packages")]
    found = {each.name: each.version for each in distributions(path=folders)}
    python = [f"{name} {found[name]}" for name in _PYTHON_PEERS if name in found]
    return [*(f"R glmnet {number}" for number in conda), *python]
