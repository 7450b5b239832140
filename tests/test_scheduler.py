"""The schedule of a stage, driven by events alone."""

from msq.cluster.scheduler import Attempt, Schedule, WorkerLost
from msq.plan.runs import TaskOutput
from segments.errors import Error


def test_a_free_worker_takes_the_next_task():
    schedule = Schedule(range(3), workers=2)
    first, second = schedule.launches()
    assert schedule.launches() == []
    schedule.finished(second, TaskOutput())
    [third] = schedule.launches()
    assert third == Attempt(task=2, number=0, worker=second.worker)
    schedule.finished(third, TaskOutput())
    assert not schedule.is_over
    schedule.finished(first, TaskOutput())
    assert schedule.is_over
    assert sorted(schedule.outputs) == [0, 1, 2]


def test_a_failure_waits_for_running_tasks_and_keeps_the_first_cause():
    schedule, cause = Schedule(range(5), workers=2), Error("InsertTimeNull", "")
    first, second = schedule.launches()
    schedule.failed(first, cause)
    assert schedule.launches() == []
    assert not schedule.is_over
    schedule.failed(second, Error("Canceled", ""))
    assert schedule.is_over
    assert schedule.failure is cause


def test_a_task_that_kills_every_worker_gives_up():
    schedule, numbers = Schedule(range(1), workers=2), []
    while not schedule.is_over:
        [attempt] = schedule.launches()
        numbers.append(attempt.number)
        schedule.failed(attempt, WorkerLost())
    assert numbers == [0, 1, 2]
    assert schedule.failure.code == "WorkerFailed"
