"""Compiling happens in a process of its own, which leaves nothing behind."""

import json
import os
import subprocess
import sys

import psutil

from tests.harness import wait_until
from tests.harness.processes import ROOT, has_ended

SCRIPT = """
import json, sys
from app.kinds.registry import KINDS
from solvers.gbev.rounds import run_rounds
from worker.kernels import Kernels
Kernels({"gbev": KINDS["gbev"]}).wait_for("gbev")
stats = run_rounds.stats
print(json.dumps([len(stats.cache_hits), "scipy.stats" in sys.modules]))
"""


def warming(cache):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "RIATA_KERNEL_CACHE": str(cache)}
    command = [sys.executable, "-c", SCRIPT]
    return psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def test_a_process_that_finds_the_cache_empty_still_only_loads(tmp_path):
    output, _ = warming(tmp_path).communicate(timeout=300)
    assert json.loads(output.splitlines()[-1]) == [1, False]


def test_the_compiler_ends_with_the_process_that_started_it(tmp_path):
    with warming(tmp_path) as process:
        (compiler,) = wait_until(process.children)
        process.kill()
    wait_until(lambda: has_ended(compiler))
    assert not list(tmp_path.glob("*/rounds.run_rounds*"))
