"""Carries out the scheduler's decisions on a pool, on the threads of the waiting statements."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from msq.cluster.pool import Pool
from msq.cluster.scheduler import Attempt, Roster, Round, Scheduler, Start, Stop
from msq.cluster.worker import Task
from msq.plan.runs import TaskOutput
from segments.waiting import canceled

_TICK_SECONDS = 0.02  # How soon a cancellation, a new worker or a straggler is noticed.
_LONGEST_TICK_SECONDS = 0.1
_REPORT_SECONDS = 0.2


class Dispatcher:
    def __init__(self, pool: Pool, clock: Callable[[], float] = time.monotonic) -> None:
        self._pool, self._clock = pool, clock
        self._scheduler = Scheduler()
        self._lock = threading.RLock()
        self._roster = Roster()
        self._task_makers: dict[Round, Callable[[Attempt], Task]] = {}
        self._wakes: dict[Round, threading.Condition] = {}
        self._reported = -math.inf

    def run(self, round: Round, task_of: Callable[[Attempt], Task], stop: threading.Event) -> None:
        """Returns once the round is over, with its outcome in it."""
        with self._lock:
            self._task_makers[round], self._wakes[round] = task_of, threading.Condition(self._lock)
            self._scheduler.add(round, self._clock())
            self._reported = -math.inf
        # Calls are made without the lock, which the pool's own threads need to report.
        while commands := self._next_commands(round, stop):
            for command, make in commands:
                attempt = command.attempt
                if isinstance(command, Stop):
                    self._pool.stop(attempt.worker, make(attempt).key)
                    continue
                try:
                    outcome = self._pool.start(attempt.worker, make(attempt))
                except Exception as fault:
                    outcome = Future()
                    outcome.set_exception(fault)
                outcome.add_done_callback(partial(self._ended, attempt))

    def _next_commands(
        self, round: Round, stop: threading.Event
    ) -> list[tuple[Start | Stop, Callable[[Attempt], Task]]]:
        """Those of any statement. There are none once this round is over."""
        with self._lock:
            while True:
                now = self._clock()
                if stop.is_set():
                    self._scheduler.fail(round, canceled(), now)
                self._follow_pool(now)
                if commands := self._scheduler.commands(now):
                    return [(each, self._task_makers[each.attempt.round]) for each in commands]
                if self._scheduler.remove_if_over(round, now):
                    del self._task_makers[round], self._wakes[round]
                    self._report(now)
                    return []
                # Each thread's look serves every round, so among many it can look less often.
                self._wait(round, min(_TICK_SECONDS * len(self._wakes), _LONGEST_TICK_SECONDS))

    def _wait(self, round: Round, longest: float) -> None:
        self._wakes[round].wait(longest)

    def _follow_pool(self, now: float) -> None:
        if (roster := self._pool.roster) is not self._roster:
            self._roster = roster
            self._scheduler.set_roster(roster)
        if now - self._reported > _REPORT_SECONDS:
            self._report(now)

    def _report(self, now: float) -> None:
        self._reported = now
        self._pool.want(self._scheduler.demand, self._scheduler.overdue(now))

    def _ended(self, attempt: Attempt, outcome: Future[TaskOutput]) -> None:
        with self._lock:
            if (fault := outcome.exception()) is None:
                self._scheduler.finished(attempt, outcome.result(), self._clock())
            else:
                self._scheduler.failed(attempt, fault, self._clock())
            # One thread can give out all the work. Waking the rest would cost more than the task.
            if wake := self._wakes.get(attempt.round) or next(iter(self._wakes.values()), None):
                wake.notify()
