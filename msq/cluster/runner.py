"""Runs one statement's plans, a stage at a time, and keeps its report."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from ingest.bad_rows import check_total
from msq.cluster.execution import Execution, Workforce
from msq.cluster.faults import NeedsCluster, NeedsNewTry
from msq.plan import explain
from msq.plan.estimates import estimate
from msq.plan.flow import Sizing
from msq.plan.nodes import Limit, Plan
from msq.plan.physical import Stage
from msq.plan.rules import optimize
from msq.plan.runs import InputLost, StageOutput, TaskOutput
from msq.plan.sinks import SegmentSink, TaskSink
from msq.plan.stager import Stager
from msq.report import StageReport
from msq.session import Session
from segments.batch import Batch
from segments.metadata import SegmentFile
from segments.waiting import canceled

T = TypeVar("T")


class PlanRunner:
    """The `Runner` of one try at a statement. If `pretend` is set, stages are only listed."""

    def __init__(
        self,
        session: Session,
        workforce: Workforce,
        try_id: str,
        stop: threading.Event,
        max_values: int | None = None,
        pretend: bool = False,
    ) -> None:
        settings, capacity = session.settings, workforce.pool.capacity
        most = settings.max_num_tasks and settings.max_num_tasks - 1  # Druid counts the controller.
        self._sizing = Sizing(
            min(capacity.workers, most or capacity.workers),
            settings.memory_limit or capacity.budget,
            settings.rows_per_task,
        )
        self._session, self._pool, self._stop = session, workforce.pool, stop
        self._max_values = max_values
        self._execution = Execution(
            workforce, try_id, self._sizing, most, settings.max_parse_exceptions, stop
        )
        self._stager = Stager(session, self._sizing, self._pretend if pretend else self._run_stage)
        self._rejects: list[Batch] = []
        self._warnings: dict[str, bool] = {}
        self._reports: list[StageReport] = []
        self._stage_began: float | None = None
        self.scans = self._stager.scans
        self.stages: list[Stage] = []

    def close(self) -> None:
        """Break the cycles, or the stages' rows would stay until the collector next runs."""
        self._stager.close()
        del self._stager

    def query(self, plan: Plan) -> StageOutput:
        return self._stager.query(optimize(plan, self._session))

    def collect(self, plan: Plan) -> Batch:
        empty = Batch.empty({field.name: field.type for field in plan.fields})
        runs = self.query(plan).runs
        try:
            return Batch.concat([rows.materialized() for rows in self._pool.read(runs)] or [empty])
        except InputLost:
            raise NeedsNewTry from None

    def write(self, plan: Plan, sink: SegmentSink) -> list[SegmentFile]:
        self._pool.check_warehouse_is_shared()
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

    def reports(self) -> tuple[StageReport, ...]:
        """As they stand. Any thread may ask."""
        reports, began = list(self._reports), self._stage_began
        for at, report in enumerate(reports):
            run = self._execution.stages.get(report.number)
            if run and run.reruns:
                reports[at] = replace(report, reruns=run.reruns)
            if run and began and report.tasks_done < report.tasks:
                reports[at] = self._measured(reports[at], run.finished(), began)
        return tuple(reports)

    def _begin(self, stage: Stage) -> None:
        self.stages.append(stage)
        report = StageReport(stage.number, explain.title(stage), len(stage.work), stage.inputs)
        self._reports.append(replace(report, operators=explain.operators(stage)))

    def _pretend(self, stage: Stage, plan: Plan) -> StageOutput:
        self._begin(stage)
        size = estimate(plan)
        self._reports[-1] = replace(self._reports[-1], rows=size.rows)
        return StageOutput(stage.number, stage.fields, (), size.rows, size.bytes)

    def _run_stage(self, stage: Stage, plan: Plan) -> StageOutput:
        self.check_canceled()
        stops_early = any(isinstance(step, Limit) for step in stage.work[0].pipeline.steps)
        if self._max_values and self.scans.values > self._max_values and not stops_early:
            raise NeedsCluster
        self._begin(stage)
        began = self._stage_began = time.perf_counter()
        tasks = self._execution.run(stage, self._reports[-1].inputs)
        # All tasks have run, so that the next try has the needs of them all.
        if needs := [task.need for task in tasks if task.need]:
            for need in needs:
                need.add_to(self._session.widened)
            raise needs[0]
        self._rejects += [task.rejects for task in tasks if task.rejects]
        self._warnings |= {text: holds for task in tasks for text, holds in task.warnings.items()}
        check_total(self._rejects, self._session.settings.max_parse_exceptions)
        report = self._reports[-1] = self._measured(self._reports[-1], tasks, began)
        return StageOutput(stage.number, stage.fields, tasks, report.rows, report.bytes)

    def _measured(
        self, report: StageReport, done: Collection[TaskOutput], began: float
    ) -> StageReport:
        seconds = [task.seconds for task in done] or [1.0]
        share = self._sizing.output_share(report.tasks)
        overflow = sum(max(sum(run.bytes for run in task.runs) - share, 0) for task in done)
        return replace(
            report,
            tasks_done=len(done),
            rows=sum(task.rows for task in done),
            bytes=sum(task.column_bytes.total() + task.written_bytes for task in done),
            seconds=time.perf_counter() - began,
            skew=max(seconds) * len(seconds) / sum(seconds),
            spilled_bytes=overflow + sum(task.spilled_bytes for task in done),
            nodes=len({task.node for task in done}),
            network_bytes=sum(task.network_bytes for task in done),
            source_rows=sum(task.source_rows for task in done),
        )
