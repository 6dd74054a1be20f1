"""The benchmark's rule for timing, and how it reports."""

import re
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from benchmarks import __main__ as command
from benchmarks.contenders import Contender, Effort, Timing, best_timing
from benchmarks.run import Row

EFFORT = Effort(runs=3, seconds=10)


def side(seconds_by_cores, calls):
    def run(cores, limit):
        calls.append(cores)
        if (seconds := seconds_by_cores[cores].pop(0)) > limit:
            raise TimeoutError
        return seconds

    return run


def test_timing_is_the_median_on_the_better_number_of_cores():
    assert best_timing(side({2: [2], 1: [1, 3, 1.5]}, []), EFFORT, 9) == Timing(1.5, 1, 3)


def test_a_short_first_run_is_only_a_warm_up():
    timing = best_timing(side({2: [0.3, 0.1, 0.1, 0.1], 1: [0.2, 0.2]}, []), EFFORT, 9)
    assert timing == Timing(0.1, 2, 3)


def test_a_slow_side_runs_once():
    calls = []
    assert best_timing(side({1: [7]}, calls), EFFORT, 9, (1, 2), to_beat=3) == Timing(7, 1, 1)
    assert calls == [1]


def test_a_stopped_side_is_given_its_limit():
    timing = best_timing(side({2: [20]}, []), EFFORT, 9)
    assert (timing.stopped, timing.seconds) == (True, 9)


def test_a_contender_comes_back_after_a_hang_and_a_crash():
    script = (
        "import time; from benchmarks.peers.protocol import serve, timed;"
        "serve(lambda request: {'seconds': timed(lambda: time.sleep(request['sleep']))[0]})"
    )
    with closing(Contender([sys.executable, "-c", script])) as contender:
        with pytest.raises(TimeoutError):
            contender.run({"sleep": 600}, 0.1)
        with pytest.raises(RuntimeError, match="KeyError"):
            contender.run({}, 60)
        assert contender.run({"sleep": 0.01}, 60)["seconds"] >= 0.01


def test_a_failing_row_is_reported_and_the_others_reach_the_page(tmp_path, monkeypatch):
    rows = [Row("t", "bad", lambda run: 1 / 0), Row("t", "good", lambda run: {"time": "1 s"})]
    page = tmp_path / "speed.md"
    page.write_text("before\n<!-- table: t -->\nold\n<!-- end -->\nafter")
    monkeypatch.setattr(command, "_SUITES", {"targets": rows})
    monkeypatch.setattr(command, "_PAGE", page)
    monkeypatch.setattr(command, "_prepare_process", lambda: None)
    options = ["--results", str(tmp_path), "--write-docs"]

    assert CliRunner().invoke(command.main, options).exit_code == 1
    assert CliRunner().invoke(command.main, [*options, "--row", "go*"]).exit_code == 0
    assert page.read_text().splitlines() == [
        "before",
        "<!-- table: t -->",
        "|  | note | time |",
        "| --- | --- | --- |",
        "| bad | FAILED: division by zero |  |",
        "| good |  | 1 s |",
        "<!-- end -->",
        "after",
    ]


def test_the_page_has_a_place_for_every_table_and_rows_have_their_own_names():
    rows = [row for suite in command._SUITES.values() for row in suite]
    places = re.findall(r"<!-- table: (.+?) -->", command._PAGE.read_text())
    assert sorted(places) == sorted({"machine", *(row.table for row in rows)})
    assert len({row.name for row in rows}) == len(rows)
