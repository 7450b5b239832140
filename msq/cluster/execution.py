"""Gets every task of a stage done, making again whatever of its input is lost on the way."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from msq.cluster.dispatcher import Dispatcher
from msq.cluster.faults import NeedsNewTry
from msq.cluster.homes import Homes
from msq.cluster.light_stages import bytes_worth_merging, is_light, may_keep
from msq.cluster.pool import Pool
from msq.cluster.scheduler import Attempt, Round
from msq.cluster.worker import Task
from msq.plan.flow import Sizing
from msq.plan.physical import Gather, Stage, WriteSegments
from msq.plan.runs import Place, RunFile, TaskOutput
from msq.plan.sinks import TaskSink
from segments.errors import Error
from segments.waiting import canceled

_INLINE_BYTES = 64 << 10  # Ray sends a reply of up to 100 KB without its object store.
_STAGE_INLINE_BYTES = 8 << 20
_GATHERED_BYTES = 256 << 20  # In process. More waits on disk, so that a result can be streamed.
_BRIEF_SECONDS = 2.0
_CHECKED_SECONDS = 0.25  # A shorter stage is not worth a round trip to check its files.
_MAX_LOSSES = 10  # Rounds of one stage in a row that finish nothing.
_WRITER_PATIENCE = 30.0  # Their files can be deleted only once they have stopped.


@dataclass(frozen=True)
class Workforce:
    """What a controller's statements share."""

    pool: Pool
    dispatcher: Dispatcher
    homes: Homes = field(default_factory=Homes)


@dataclass
class StageRun:
    stage: Stage
    inputs: tuple[int, ...]
    outputs: dict[int, TaskOutput] = field(default_factory=dict)  # By task.
    files: dict[int, Place] = field(default_factory=dict)  # By task: where its runs are now.
    lost: set[int] = field(default_factory=set)
    attempts: Counter[int] = field(default_factory=Counter)
    round: Round | None = None
    is_read: bool = False  # Whether later stages have been planned on its outputs.

    def finished(self) -> Collection[TaskOutput]:
        round = self.round
        return (self.outputs | (round.outputs if round else {})).values()

    @property
    def reruns(self) -> int:
        counts = list(self.attempts.values())
        return sum(counts) - len(counts)


class Execution:
    """The stages of one try at a statement."""

    def __init__(
        self,
        workforce: Workforce,
        try_id: str,
        sizing: Sizing,
        max_workers: int | None,
        max_bad_rows: int,
        stop: threading.Event,
    ) -> None:
        self._workforce, self._try_id, self._sizing = workforce, try_id, sizing
        self._max_workers, self._max_bad_rows, self._stop = max_workers, max_bad_rows, stop
        self._moved: dict[str, Place] = {}
        self._seconds = 0.0
        self.stages: dict[int, StageRun] = {}

    def run(self, stage: Stage, inputs: tuple[int, ...]) -> tuple[TaskOutput, ...]:
        run = self.stages[stage.number] = StageRun(stage, inputs)
        if is_light(stage):
            output = self._run_here(run)
            if self._workforce.pool.capacity.shares_memory or may_keep(stage, output):
                run.outputs[0] = output
        began = time.monotonic()
        self._complete(run)
        if isinstance(stage.work[0].sink, Gather) and time.monotonic() - began > _CHECKED_SECONDS:
            self._check_files(run)
        run.is_read = True
        return tuple(run.outputs[task] for task in range(len(stage.work)))

    def _run_here(self, run: StageRun) -> TaskOutput:
        worker, id = self._workforce.pool.own_worker, f"{self._try_id}-{run.stage.number}"
        try:
            return worker.run(replace(self._task(run, 0, 0, inline_bytes=1 << 62), try_id=id))
        finally:
            worker.release(id)

    def _complete(self, run: StageRun) -> None:
        work, fruitless = run.stage.work, 0
        while missing := [t for t in range(len(work)) if t not in run.outputs or t in run.lost]:
            for number in run.inputs:
                if self.stages[number].lost:
                    self._complete(self.stages[number])
            round = self._round(run, sorted(missing, key=lambda t: -work[t].pipeline.weight))
            for task, output in round.outputs.items():
                self._accept(run, task, output)
            run.round = None
            self._mark_lost(round.lost_nodes)
            fruitless = 0 if round.outputs else fruitless + 1
            if fruitless > _MAX_LOSSES:
                raise Error(
                    "WorkerRpcFailed",
                    "Workers cannot read each other's scratch files. Check that the nodes can "
                    "reach each other, and that nothing deletes files under their TMPDIR.",
                )

    def _check_files(self, run: StageRun) -> None:
        """They may be a result, whose loss no later task would find in time to have it made."""
        files = [file for output in run.outputs.values() for file in _files_of(output)[:1]]
        self._mark_lost(self._workforce.pool.unreadable(files))
        self._complete(run)

    def _round(self, run: StageRun, tasks: Iterable[int]) -> Round:
        work, workforce = run.stage.work, self._workforce
        round = run.round = Round(
            {task: workforce.homes.of(work[task].pipeline) for task in tasks},
            self._max_workers,
            self._seconds < _BRIEF_SECONDS,
            _WRITER_PATIENCE if isinstance(work[0].sink, WriteSegments | TaskSink) else 0,
            run.attempts,
        )
        workforce.dispatcher.run(round, self._task_maker(run), self._stop)
        if self._stop.is_set():
            raise canceled()
        if round.failure is not None:
            raise round.failure
        self._seconds += round.seconds
        return round

    def _task_maker(self, run: StageRun) -> Callable[[Attempt], Task]:
        tasks = len(run.stage.work)
        share = self._sizing.output_share(tasks)
        if not self._workforce.pool.capacity.shares_memory:
            each = max(_INLINE_BYTES, bytes_worth_merging(run.stage) // tasks)
            share = min(share, each, _STAGE_INLINE_BYTES // tasks)
        elif isinstance(run.stage.work[0].sink, Gather):
            share = min(share, _GATHERED_BYTES // tasks)
        make = partial(self._task, run, inline_bytes=share)
        return lambda attempt: make(attempt.task, attempt.number)

    def _task(self, run: StageRun, task: int, attempt: int, inline_bytes: int) -> Task:
        stage = run.stage
        return Task(
            self._try_id,
            stage.number,
            f"{stage.number}_{task}_{attempt}",
            stage.work[task],
            stage.key_filters,
            self._sizing.budget,
            inline_bytes,
            self._max_bad_rows,
            self._moved,
        )

    def _accept(self, run: StageRun, task: int, output: TaskOutput) -> None:
        files = _files_of(output)
        self._workforce.homes.ran(run.stage.work[task].pipeline, output.node)
        run.lost.discard(task)
        run.files.pop(task, None)
        if files:
            run.files[task] = Place(files[0].node, files[0].path)
        if not run.is_read:
            run.outputs[task] = output
            return
        # Cuts, and readers that have finished, rely on each row's very place in the old runs.
        old = _files_of(run.outputs[task])
        if [file.checksum for file in files] != [file.checksum for file in old]:
            raise NeedsNewTry
        self._moved = self._moved | {old[0].path: run.files[task]}

    def _mark_lost(self, unreadable: set[str]) -> None:
        gone = unreadable | self._workforce.pool.roster.lost_nodes
        for run in self.stages.values() if gone else ():
            run.lost.update(task for task, place in run.files.items() if place.node in gone)


def _files_of(output: TaskOutput) -> list[RunFile]:
    """They all lie in one scratch file."""
    return [run.data for run in output.runs if isinstance(run.data, RunFile)]
