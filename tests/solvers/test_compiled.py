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
