"""Decides which worker runs which task, for all statements. It has no clock and makes no calls."""

from __future__ import annotations

import bisect
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from msq.cluster.faults import NodeLost, WorkerLost
from msq.plan.runs import InputLost, TaskOutput
from segments.errors import Error

MAX_TASKS_AT_ONCE = 8  # On one worker. More than one only for a statement that would be stuck.
_MAX_DEATHS = 3  # Of workers in one task, which may be what kills them.
_MAX_LOSSES = 8  # With nodes that go away, or cannot start a worker.
_SLOW_FACTOR = 3  # Times what nine tasks in ten stay within. A worker's first is always slow.
_SLOW_SECONDS = 3.0
_HOME_SECONDS = 1.0  # How long tasks wait for their own node while other workers are idle.
_LONG_TASK_SECONDS = 0.05
_LOSER_SECONDS = 2.0


class WorkerId(NamedTuple):
    node: str
    core: int


class Roster(Struct, frozen=True):
    usable: tuple[WorkerId, ...] = ()
    silent: frozenset[WorkerId] = frozenset()  # They have stopped answering, but may not be dead.
    lost_nodes: frozenset[str] = frozenset()  # Dead, or with none but silent workers.


class Attempt(Struct, frozen=True, eq=False):
    round: Round
    task: int
    number: int
    worker: WorkerId
    started: float


class Start(Struct, frozen=True):
    attempt: Attempt


class Stop(Struct, frozen=True):
    attempt: Attempt


@dataclass(eq=False)
class Round:
    """Tasks of one stage that are run together, and how far they have come."""

    homes: Mapping[int, str | None]  # In the order to start them, with the node that suits each.
    limit: int | None = None  # On the attempts that run at once.
    is_brief: bool = True  # Whether its statement has had little time on workers so far.
    patience: float = 0.0  # Seconds to wait for its attempts to stop, should it fail.
    attempts: Counter[int] = field(default_factory=Counter)  # Made so far, by task.
    outputs: dict[int, TaskOutput] = field(default_factory=dict, init=False)
    lost_nodes: set[str] = field(default_factory=set, init=False)  # Their runs cannot be read.
    failure: BaseException | None = field(default=None, init=False)
    seconds: float = field(default=0.0, init=False)  # That its finished attempts took.

    def __post_init__(self) -> None:
        self.waiting: dict[str | None, deque[int]] = {}
        for task, home in self.homes.items():
            self.waiting.setdefault(home, deque()).append(task)
        self.running: dict[int, list[Attempt]] = {}  # By task, the oldest first.
        self.abandoned: set[Attempt] = set()  # Told to stop, and not yet ended.
        self.losses: dict[int, list[BaseException]] = defaultdict(list)
        self.durations: list[float] = []
        self.last_start = self.settled = 0.0

    @property
    def demand(self) -> int:
        wanted = len(self.running) + sum(map(len, self.waiting.values()))
        return min(wanted, self.limit or wanted)

    @property
    def can_start(self) -> bool:
        return bool(self.waiting) and (self.limit is None or len(self.running) < self.limit)

    def take(self, home: str | None) -> int:
        task = self.waiting[home].popleft()
        if not self.waiting[home]:
            del self.waiting[home]
        return task


class Scheduler:
    """A free worker goes to the round that has the fewest, so statements share them evenly."""

    def __init__(self) -> None:
        self._roster = Roster()
        self._usable: dict[WorkerId, int] = {}  # With each one's place in the roster.
        self._nodes: frozenset[str] = frozenset()
        self._rounds: list[Round] = []
        self._busy: dict[WorkerId, list[Attempt]] = defaultdict(list)
        # In the roster's order, so a repeated scan meets the workers that have its segments open.
        self._idle: list[WorkerId] = []
        self._stops: list[Stop] = []

    @property
    def demand(self) -> int:
        """How many workers the rounds could keep busy."""
        return sum(round.demand for round in self._rounds)

    def add(self, round: Round, now: float) -> None:
        round.last_start = now
        self._rounds.append(round)

    def remove_if_over(self, round: Round, now: float) -> bool:
        if round.waiting or round.running:
            return False
        patience = round.patience if round.failure else min(round.patience, _LOSER_SECONDS)
        may_end = any(attempt.worker not in self._roster.silent for attempt in round.abandoned)
        if may_end and now - round.settled < patience:
            return False
        self._rounds.remove(round)
        return True

    def overdue(self, now: float) -> set[WorkerId]:
        """The workers whose slow attempts are all that a round waits for."""
        return {
            attempt.worker
            for round in self._rounds
            if not round.waiting
            for attempts in round.running.values()
            for attempt in attempts
            if now - attempt.started > _SLOW_SECONDS
        }

    def finished(self, attempt: Attempt, output: TaskOutput, now: float) -> None:
        round = attempt.round
        if self._end(attempt):
            round.outputs[attempt.task] = output
            round.seconds += now - attempt.started
            bisect.insort(round.durations, now - attempt.started)
            self._abandon(round, [attempt.task], now)

    def failed(self, attempt: Attempt, fault: BaseException, now: float) -> None:
        round, task = attempt.round, attempt.task
        if not self._end(attempt):
            return
        if isinstance(fault, InputLost):
            # The reader did nothing wrong. It runs in a later round, once its input is made again.
            round.lost_nodes.add(fault.node)
            round.waiting.clear()
            return
        if not isinstance(fault, WorkerLost | NodeLost):
            self.fail(round, fault, now)
            return
        losses = round.losses[task]
        losses.append(fault)
        if sum(isinstance(loss, WorkerLost) for loss in losses) >= _MAX_DEATHS:
            advice = "If it ran out of memory, lower memoryLimit."
            message = f"A worker died {_MAX_DEATHS} times in one task. {advice} {fault}"
            self.fail(round, Error("WorkerFailed", message), now)
        elif len(losses) >= _MAX_LOSSES:
            message = f"No worker would run a task. Is this msq installed on every node? {fault}"
            self.fail(round, Error("WorkerFailed", message), now)
        elif task not in round.running:
            round.waiting.setdefault(None, deque()).appendleft(task)

    def fail(self, round: Round, fault: BaseException, now: float) -> None:
        round.failure = round.failure or fault
        round.waiting.clear()
        self._abandon(round, list(round.running), now)

    def set_roster(self, roster: Roster) -> None:
        self._roster = roster
        self._usable = {id: at for at, id in enumerate(roster.usable) if id not in roster.silent}
        self._nodes = frozenset(worker.node for worker in self._usable)
        self._idle = [worker for worker in self._usable if worker not in self._busy]

    def commands(self, now: float) -> list[Start | Stop]:
        stops, self._stops = self._stops, []
        return [*stops, *self._to_idle(now), *self._beside_long_tasks(now), *self._backups(now)]

    def _to_idle(self, now: float) -> Iterator[Start]:
        ready = [round for round in self._rounds if round.can_start]
        while ready and self._idle:
            round = min(ready, key=lambda each: (len(each.running), each.last_start))
            if placed := self._placement(round, now):
                yield self._start(round, round.take(placed[0]), placed[1], now)
            if not (placed and round.can_start):
                ready.remove(round)

    def _placement(self, round: Round, now: float) -> tuple[str | None, WorkerId] | None:
        """Which of the waiting tasks, by their home, an idle worker should take."""
        if len(round.waiting) > (None in round.waiting):
            for worker in self._idle:
                if worker.node in round.waiting:
                    return worker.node, worker
        has_waited = now - round.last_start >= _HOME_SECONDS
        homes = [home for home in round.waiting if has_waited or home not in self._nodes]
        if not homes:
            return None
        return max(homes, key=lambda home: len(round.waiting[home])), self._idle[0]

    def _beside_long_tasks(self, now: float) -> Iterator[Start]:
        """A brief statement does not wait for others' long tasks, but shares a core with them."""
        for round in self._rounds:
            if round.is_brief and round.waiting and not round.running and not self._idle:
                hosts = [
                    worker
                    for worker, attempts in self._busy.items()
                    if worker in self._usable
                    and len(attempts) < MAX_TASKS_AT_ONCE
                    and now - attempts[-1].started > _LONG_TASK_SECONDS
                ]
                if hosts and round.seconds < _SLOW_SECONDS:
                    worker = min(hosts, key=lambda host: len(self._busy[host]))
                    home = (
                        worker.node if worker.node in round.waiting else next(iter(round.waiting))
                    )
                    yield self._start(round, round.take(home), worker, now)

    def _backups(self, now: float) -> Iterator[Start]:
        for round in self._rounds:
            if self._idle and not round.waiting:
                for slow in list(self._stragglers(round, now))[: len(self._idle)]:
                    elsewhere = (w for w in self._idle if w.node != slow.worker.node)
                    worker = next(elsewhere, self._idle[0])
                    yield self._start(round, slow.task, worker, now)

    def _stragglers(self, round: Round, now: float) -> Iterator[Attempt]:
        silent, durations = self._roster.silent, round.durations or [math.inf]
        too_old = now - max(_SLOW_FACTOR * durations[len(durations) * 9 // 10], _SLOW_SECONDS)
        for attempts in round.running.values():
            if attempts[0].started > too_old and not silent:
                return
            is_slow = len(attempts) == 1 and attempts[0].started <= too_old
            if is_slow or all(attempt.worker in silent for attempt in attempts):
                yield attempts[-1]

    def _start(self, round: Round, task: int, worker: WorkerId, now: float) -> Start:
        attempt = Attempt(round, task, round.attempts[task], worker, now)
        round.attempts[task] += 1
        round.running.setdefault(task, []).append(attempt)
        round.last_start = now
        if worker not in self._busy:
            self._idle.remove(worker)
        self._busy[worker].append(attempt)
        return Start(attempt)

    def _end(self, attempt: Attempt) -> bool:
        """Whether its outcome still matters."""
        round, worker = attempt.round, attempt.worker
        self._busy[worker].remove(attempt)
        if not self._busy[worker]:
            del self._busy[worker]
            if worker in self._usable:
                bisect.insort(self._idle, worker, key=self._usable.__getitem__)
        if attempt in round.abandoned:
            round.abandoned.remove(attempt)
            return False
        round.running[attempt.task].remove(attempt)
        if not round.running[attempt.task]:
            del round.running[attempt.task]
        return True

    def _abandon(self, round: Round, tasks: list[int], now: float) -> None:
        for task in tasks:
            for attempt in round.running.pop(task, ()):
                round.abandoned.add(attempt)
                round.settled = now
                self._stops.append(Stop(attempt))
