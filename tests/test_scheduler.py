"""The scheduler, driven by events alone. Each test is one race."""

import pytest

from msq.cluster.faults import NodeLost, WorkerLost
from msq.cluster.scheduler import Roster, Round, Scheduler, Start, Stop, WorkerId
from msq.plan.runs import InputLost, TaskOutput
from segments.errors import Error

A, B, C = WorkerId("a", 0), WorkerId("b", 0), WorkerId("c", 0)


@pytest.fixture
def scheduler():
    scheduler = Scheduler()
    scheduler.set_roster(Roster((A, B)))
    return scheduler


def added(scheduler, tasks, now=0, **options):
    round = Round(dict.fromkeys(range(tasks)) if isinstance(tasks, int) else tasks, **options)
    scheduler.add(round, now)
    return round


def starts(scheduler, now=0):
    return [command.attempt for command in scheduler.commands(now) if isinstance(command, Start)]


def test_a_free_worker_takes_the_next_task(scheduler):
    round = added(scheduler, 3)
    first, second = starts(scheduler)
    assert starts(scheduler) == []
    scheduler.finished(second, TaskOutput(), 1)
    [third] = starts(scheduler, 1)
    assert (third.task, third.worker) == (2, second.worker)
    scheduler.finished(third, TaskOutput(), 2)
    assert not scheduler.remove_if_over(round, 2)
    scheduler.finished(first, TaskOutput(), 2)
    assert scheduler.remove_if_over(round, 2)
    assert sorted(round.outputs) == [0, 1, 2]


def test_like_tasks_go_to_the_same_workers_whoever_finished_last(scheduler):
    for finishing in (list, reversed, list):
        round, attempts = added(scheduler, 2), starts(scheduler)
        assert [attempt.worker for attempt in attempts] == [A, B]
        for attempt in finishing(attempts):
            scheduler.finished(attempt, TaskOutput(), 0)
        assert scheduler.remove_if_over(round, 0)


def test_a_worker_that_joins_gets_work_and_one_that_is_benched_gets_none(scheduler):
    added(scheduler, 9)
    first, _ = starts(scheduler)
    assert scheduler.demand == 9
    scheduler.set_roster(Roster((B, C)))
    scheduler.finished(first, TaskOutput(), 1)
    assert [attempt.worker for attempt in starts(scheduler, 1)] == [C]


def test_a_limit_bounds_both_attempts_and_demand(scheduler):
    added(scheduler, 9, limit=1)
    assert len(starts(scheduler)) == 1
    assert scheduler.demand == 1


def test_a_failure_stops_the_rest_and_waits_only_for_writers(scheduler):
    for patience in (0, 30):
        round, cause = added(scheduler, 5, patience=patience), Error("InsertTimeNull", "")
        first, second = starts(scheduler)
        scheduler.failed(first, cause, 1)
        assert scheduler.commands(1) == [Stop(second)]
        if patience:
            assert not scheduler.remove_if_over(round, 1)
            scheduler.failed(second, Error("Canceled", ""), 1)
        assert scheduler.remove_if_over(round, 1)
        assert (round.failure, round.attempts[0]) == (cause, 1)
        if not patience:
            scheduler.failed(second, Error("Canceled", ""), 1)


@pytest.mark.parametrize(("fault", "attempts"), [(WorkerLost(), 3), (NodeLost(), 8)])
def test_a_task_that_no_worker_survives_gives_up(scheduler, fault, attempts):
    round, numbers = added(scheduler, 1), []
    while not scheduler.remove_if_over(round, 0):
        [attempt] = starts(scheduler)
        numbers.append(attempt.number)
        scheduler.failed(attempt, fault, 0)
    assert numbers == list(range(attempts))
    assert round.failure.code == "WorkerFailed"


def test_lost_input_ends_the_round_without_failing_it(scheduler):
    round = added(scheduler, 5)
    first, second = starts(scheduler)
    scheduler.failed(first, InputLost("c"), 1)
    assert starts(scheduler, 1) == []
    scheduler.finished(second, TaskOutput(), 2)
    assert scheduler.remove_if_over(round, 2)
    assert (round.failure, round.lost_nodes, list(round.outputs)) == (None, {"c"}, [second.task])


@pytest.mark.parametrize("backup_wins", [True, False])
def test_a_straggler_gets_one_backup_and_only_the_winner_counts(scheduler, backup_wins):
    scheduler.set_roster(Roster((A, B, C)))
    round = added(scheduler, 2)
    quick, slow = starts(scheduler)
    scheduler.finished(quick, TaskOutput(), 1)
    assert starts(scheduler, 2.9) == []
    [backup] = starts(scheduler, 3.1)
    assert (backup.task, backup.number) == (slow.task, 1)
    assert starts(scheduler, 100) == []
    winner, loser = (backup, slow) if backup_wins else (slow, backup)
    scheduler.finished(winner, TaskOutput(rows=1), 101)
    assert scheduler.commands(101) == [Stop(loser)]
    scheduler.finished(loser, TaskOutput(rows=2), 101)
    assert scheduler.remove_if_over(round, 101)
    assert round.outputs[slow.task].rows == 1


def test_a_lone_slow_task_gets_a_backup_only_if_its_worker_is_silent(scheduler):
    round = added(scheduler, 1, patience=30)
    [slow] = starts(scheduler)
    assert starts(scheduler, 100) == []
    assert scheduler.overdue(100) == {A}
    scheduler.set_roster(Roster((B,), silent=frozenset({A})))
    [backup] = starts(scheduler, 104)
    scheduler.finished(backup, TaskOutput(), 105)
    assert scheduler.commands(105) == [Stop(slow)]
    assert scheduler.remove_if_over(round, 105)


def test_a_task_whose_backup_dies_goes_on_alone(scheduler):
    round = added(scheduler, 2)
    quick, slow = starts(scheduler)
    scheduler.finished(quick, TaskOutput(), 0.1)
    [backup] = starts(scheduler, 5)
    scheduler.failed(backup, WorkerLost(), 6)
    assert not round.waiting
    scheduler.finished(slow, TaskOutput(), 6)
    assert scheduler.remove_if_over(round, 6)


def test_a_short_query_runs_beside_a_long_load(scheduler):
    load = added(scheduler, 100, is_brief=False)
    running = starts(scheduler)
    query, other_load = added(scheduler, 2, 1), added(scheduler, 100, 1, is_brief=False)
    [beside] = starts(scheduler, 1)
    assert beside.round is query
    scheduler.finished(next(a for a in running if a.worker != beside.worker), TaskOutput(), 2)
    assert [attempt.round for attempt in starts(scheduler, 2)] == [other_load]
    assert len(load.running) == 1


def test_a_task_waits_a_little_for_its_own_node(scheduler):
    added(scheduler, {0: "b", 1: "a", 2: "b", 3: "gone"})
    first, second = starts(scheduler)
    assert {first.task: first.worker, second.task: second.worker} == {0: B, 1: A}
    scheduler.finished(first if first.worker == A else second, TaskOutput(), 0.1)
    [homeless] = starts(scheduler, 0.1)
    scheduler.finished(homeless, TaskOutput(), 0.2)
    assert (homeless.task, starts(scheduler, 0.2)) == (3, [])
    [stolen] = starts(scheduler, 1.5)
    assert (stolen.task, stolen.worker) == (2, A)
