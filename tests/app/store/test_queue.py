from concurrent.futures import ThreadPoolExecutor

import pytest

from app.problems import Problem
from tests.app.store.support import OUTCOME, add_dataset, plan, queue, stored_names


@pytest.fixture
def submit(store):
    dataset = add_dataset(store)
    return lambda peak_bytes=1: store.models.submit(plan(dataset, peak_bytes)).id


def test_racing_workers_claim_each_fit_once(store, submit):
    submitted = [submit() for _ in range(20)]

    def claim_all(worker):
        ours = queue(store, worker, places=20)
        return [claim.id for claim in iter(lambda: ours.claim(pid=1), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [model for models in pool.map(claim_all, "abcd") for model in models]
    assert sorted(claimed) == sorted(submitted)


def test_an_attempt_whose_lease_ran_out_can_change_nothing(store, submit):
    model_id, before = submit(), stored_names(store)
    late, prompt = queue(store, "late", lease_seconds=-1), queue(store, "prompt")
    stale = late.claim(pid=1)
    assert prompt.recover_lost([]) == {model_id: "queued"}
    current = prompt.claim(pid=1)
    assert prompt.recover_lost([]) == {}

    assert not late.heartbeat(stale, 0.5, "late")
    assert not late.succeed(stale, OUTCOME, [])
    assert not late.fail(stale, Problem("late"))
    assert not late.hand_back(stale)
    assert stored_names(store) == before

    assert prompt.succeed(current, OUTCOME, ["one", "one"])
    assert not prompt.succeed(current, OUTCOME, [])
    model = store.models.get(model_id)
    assert (model.status, model.attempt, model.warnings) == ("succeeded", 2, ["one"])
    assert [times.buckets[-1][1] for times in store.statistics.fit_times()] == [1]


def test_only_lost_attempts_count_towards_failing(store, submit):
    model_id, ours = submit(), queue(store)
    for _ in range(5):
        ours.claim(pid=7)
        ours.hand_back_all()
    statuses = []
    for _ in range(3):
        ours.claim(pid=7)
        assert queue(store, "another machine").recover_lost([7]) == {}
        statuses.append(ours.recover_lost([7])[model_id])
    assert statuses == ["queued", "queued", "failed"]


def test_a_worker_runs_together_only_what_its_memory_holds(store, submit):
    first, second, small = submit(60), submit(60), submit(40)
    ours = queue(store, places=3, memory_bytes=100)
    claims = [ours.claim(pid=1), ours.claim(pid=2)]
    assert [claim.id for claim in claims] == [first, small]
    assert not ours.has_work()
    ours.succeed(claims[0], OUTCOME, [])
    assert ours.claim(pid=1).id == second


def test_a_long_batch_costs_one_trial_and_lets_other_fits_by(store, submit):
    ours = queue(store)
    batch = [submit(10) for _ in range(5)]
    placed, trial = ours.claim(pid=1), ours.claim(pid=2)
    assert (placed.on_trial, trial.on_trial) == (False, True)
    assert ours.claim(pid=3) is None
    assert not ours.end_trial(trial)
    assert not ours.has_work()

    newcomer = submit(10)
    trial = ours.claim(pid=2)
    assert trial.id == newcomer
    ours.succeed(trial, OUTCOME, [])
    ours.succeed(placed, OUTCOME, [])
    assert ours.claim(pid=1).id == batch[1]


def test_a_fit_on_trial_takes_a_place_that_came_free(store, submit):
    ours = queue(store)
    submit(), submit()
    placed, trial = ours.claim(pid=1), ours.claim(pid=2)
    ours.succeed(placed, OUTCOME, [])
    assert ours.end_trial(trial)
    assert ours.heartbeat(trial, 0.5, "half")
    assert store.models.state(trial.id).fraction == 0.5


def test_a_failure_keeps_its_place(store, submit):
    model_id, ours = submit(), queue(store)
    ours.fail(ours.claim(pid=1), Problem("One class only.", column="y\0"))
    assert store.models.get(model_id).error == {"detail": "One class only.", "column": "y\0"}
