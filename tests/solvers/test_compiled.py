import os
import subprocess
import sys

from tests.harness.processes import ROOT

KERNEL = "from solvers.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_kernel_is_cached_until_a_callee_in_another_file_changes(tmp_path):
    (tmp_path / "caller.py").write_text(
        KERNEL.format("from callee import inner", "outer", "inner()")
    )

    def result_and_cache_hits(value):
        (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", value))
        script = "from caller import outer; print(outer(), len(outer.stats.cache_hits))"
        environment = os.environ | {"PYTHONPATH": str(ROOT), "RIATA_KERNEL_CACHE": str(tmp_path)}
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [result_and_cache_hits(value) for value in (1, 1, 2)] == [
        ["1", "0"],
        ["1", "1"],
        ["2", "0"],
    ]


def test_under_from_cache_only_nothing_is_made(tmp_path):
    (tmp_path / "one.py").write_text(KERNEL.format("", "one", 1))
    script = """
import numpy as np
from one import one
from solvers.compiled import NotCached, cached_table, from_cache_only
for make in (one, lambda: cached_table("ones", lambda: np.ones(1, int))[0]):
    try:
        with from_cache_only():
            print("loaded", make())
    except NotCached:
        print("made", make())
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "RIATA_KERNEL_CACHE": str(tmp_path)}
    command = [sys.executable, "-B", "-c", script]
    for expected in ("made", "loaded"):
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        assert output.split() == [expected, "1"] * 2
