"""Decides which worker runs which task of a stage. It has no clock and makes no calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from msq.plan.runs import TaskOutput
from segments.errors import Error

_MAX_ATTEMPTS = 3


class WorkerLost(Exception):
    """The worker's process died, which says nothing about the task."""


@dataclass(frozen=True, slots=True)
class Attempt:
    task: int
    number: int
    worker: int


class Schedule:
    """After a failure nothing new starts, and the stage is over once all attempts have ended."""

    def __init__(self, tasks: Iterable[int], workers: int) -> None:
        self._waiting = deque((task, 0) for task in tasks)
        self._idle = deque(range(workers))
        self._running: set[Attempt] = set()
        self.outputs: dict[int, TaskOutput] = {}
        self.failure: BaseException | None = None

    @property
    def is_over(self) -> bool:
        return not self._running and (self.failure is not None or not self._waiting)

    def launches(self) -> list[Attempt]:
        started = []
        while self.failure is None and self._waiting and self._idle:
            started.append(Attempt(*self._waiting.popleft(), self._idle.popleft()))
        self._running.update(started)
        return started

    def finished(self, attempt: Attempt, output: TaskOutput) -> None:
        self._end(attempt)
        self.outputs[attempt.task] = output

    def failed(self, attempt: Attempt, fault: BaseException) -> None:
        self._end(attempt)
        if isinstance(fault, WorkerLost):
            if attempt.number + 1 < _MAX_ATTEMPTS:
                self._waiting.appendleft((attempt.task, attempt.number + 1))
                return
            advice = "If it ran out of memory, lower memoryLimit."
            fault = Error("WorkerFailed", f"A worker died {_MAX_ATTEMPTS} times. {advice} {fault}")
        # The first fault is the cause; the tasks that are then stopped only say so.
        self.failure = self.failure or fault

    def _end(self, attempt: Attempt) -> None:
        self._running.remove(attempt)
        self._idle.append(attempt.worker)
