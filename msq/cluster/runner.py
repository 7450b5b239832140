"""Runs one statement's plans on a pool, a stage at a time, and keeps its report."""

from __future__ import annotations

import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import TypeVar

from ingest.bad_rows import check_total
from ingest.errors import NeedsWiderTypes
from msq.cluster.faults import NeedsCluster
from msq.cluster.pool import Pool
from msq.cluster.scheduler import Attempt, Schedule
from msq.cluster.worker import Task
from msq.operators.context import canceled
from msq.plan import explain
from msq.plan.estimates import estimate
from msq.plan.flow import Sizing
from msq.plan.nodes import Limit, Plan
from msq.plan.physical import Stage
from msq.plan.rules import optimize
from msq.plan.runs import StageOutput, TaskOutput
from msq.plan.sinks import SegmentSink, TaskSink
from msq.plan.stager import Stager
from msq.report import StageReport
from msq.session import Session
from segments.batch import Batch
from segments.metadata import SegmentFile

T = TypeVar("T")

_INLINE_BYTES = 64 << 10  # Ray sends a reply of up to 100 KB without its object store.


class PlanRunner:
    """The `Runner` of one try at a statement. If `pretend` is set, stages are only listed."""

    def __init__(
        self,
        session: Session,
        pool: Pool,
        stop: threading.Event,
        max_values: int | None = None,
        pretend: bool = False,
    ) -> None:
        settings, capacity = session.settings, pool.capacity
        workers = min(capacity.workers, (settings.max_num_tasks or capacity.workers + 1) - 1)
        self._sizing = Sizing(
            workers, settings.memory_limit or capacity.budget, settings.rows_per_task
        )
        self._session, self._pool, self._stop = session, pool, stop
        self._max_values = max_values
        self._stager = Stager(session, self._sizing, self._pretend if pretend else self._run_stage)
        self._rejects: list[Batch] = []
        self._warnings: dict[str, bool] = {}
        self.needs_release = False  # Whether any worker may hold something for the statement.
        self.scans = self._stager.scans
        self.stages: list[Stage] = []
        self.reports: list[StageReport] = []

    def query(self, plan: Plan) -> StageOutput:
        return self._stager.query(optimize(plan, self._session))

    def collect(self, plan: Plan) -> Batch:
        empty = Batch.empty({field.name: field.type for field in plan.fields})
        return Batch.concat(self._pool.read(self.query(plan).runs) or [empty])

    def write(self, plan: Plan, sink: SegmentSink) -> list[SegmentFile]:
        return self._stager.write(optimize(plan, self._session), sink)

    def consume(self, plan: Plan, sink: TaskSink[T]) -> list[T]:
        return self._stager.consume(optimize(plan, self._session), sink)

    def rejects(self) -> list[Batch]:
        return self._rejects

    def warnings(self) -> tuple[str, ...]:
        settled = dict.fromkeys(self.scans.warnings, True) | self._warnings
        return tuple(text for text, holds in settled.items() if holds)

    def check_canceled(self) -> None:
        if self._stop.is_set():
            raise canceled()

    def _begin(self, stage: Stage) -> None:
        self.stages.append(stage)
        self.reports.append(
            StageReport(stage.number, explain.title(stage), len(stage.work), stage.inputs)
        )

    def _pretend(self, stage: Stage, plan: Plan) -> StageOutput:
        self._begin(stage)
        size = estimate(plan)
        self.reports[-1] = replace(self.reports[-1], rows=size.rows)
        return StageOutput(stage.number, stage.fields, (), size.rows, size.bytes)

    def _run_stage(self, stage: Stage, plan: Plan) -> StageOutput:
        self.check_canceled()
        stops_early = any(isinstance(step, Limit) for step in stage.work[0].pipeline.steps)
        if self._max_values and self.scans.values > self._max_values and not stops_early:
            raise NeedsCluster
        self._begin(stage)
        started = time.perf_counter()
        held_before, self.needs_release = self.needs_release, True
        tasks = self._run_tasks(stage)
        self.needs_release = held_before or any(task.leaves_state for task in tasks)
        self._rejects += [task.rejects for task in tasks if task.rejects]
        self._warnings |= {text: holds for task in tasks for text, holds in task.warnings.items()}
        check_total(self._rejects, self._session.settings.max_parse_exceptions)
        rows = sum(task.rows for task in tasks)
        size = sum(task.column_bytes.total() for task in tasks)
        seconds = [task.seconds for task in tasks]
        share = self._sizing.output_share(len(tasks))
        overflow = sum(max(sum(run.bytes for run in task.runs) - share, 0) for task in tasks)
        self.reports[-1] = replace(
            self.reports[-1],
            tasks_done=len(tasks),
            rows=rows,
            bytes=size,
            seconds=time.perf_counter() - started,
            skew=max(seconds) * len(seconds) / sum(seconds),
            spilled_bytes=overflow + sum(task.spilled_bytes for task in tasks),
            nodes=len({task.node for task in tasks}),
        )
        return StageOutput(stage.number, stage.fields, tasks, rows, size)

    def _run_tasks(self, stage: Stage) -> tuple[TaskOutput, ...]:
        order = sorted(range(len(stage.work)), key=lambda task: -stage.work[task].pipeline.weight)
        schedule = Schedule(order, self._sizing.workers)
        running: dict[Future[TaskOutput], Attempt] = {}
        need: NeedsWiderTypes | None = None
        while not schedule.is_over:
            for attempt in schedule.launches():
                running[self._pool.start(attempt.worker, self._task(stage, attempt))] = attempt
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                attempt, fault = running.pop(future), future.exception()
                if fault is None and not self._stop.is_set():
                    schedule.finished(attempt, future.result())
                elif isinstance(fault, NeedsWiderTypes) and not self._stop.is_set():
                    # The other tasks go on, so that the next try has the needs of them all.
                    need = fault
                    need.add_to(self._session.widened)
                    schedule.finished(attempt, TaskOutput())
                else:
                    schedule.failed(attempt, fault or canceled())
            if schedule.failure is not None:
                self._pool.stop(self._session.statement_id)
            if not schedule.is_over:
                self.reports[-1] = replace(self.reports[-1], tasks_done=len(schedule.outputs))
        if need is not None and not self._stop.is_set():
            raise need
        if schedule.failure is not None:
            raise schedule.failure
        return tuple(schedule.outputs[task] for task in range(len(stage.work)))

    def _task(self, stage: Stage, attempt: Attempt) -> Task:
        share = self._sizing.output_share(len(stage.work))
        return Task(
            self._session.statement_id,
            stage.number,
            f"{stage.number}_{attempt.task}_{attempt.number}",
            stage.work[attempt.task],
            stage.key_filters,
            self._sizing.budget,
            share if self._pool.capacity.shares_memory else min(share, _INLINE_BYTES),
            self._session.settings.max_parse_exceptions,
        )
