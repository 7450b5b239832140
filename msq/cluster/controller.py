"""Takes a statement from text to its reply. Ray makes an actor of it; it also runs in process."""

from __future__ import annotations

import dataclasses
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from ingest.errors import NeedsWiderTypes
from msq.cluster.dispatcher import Dispatcher
from msq.cluster.execution import Workforce
from msq.cluster.faults import NeedsNewTry, allow_deep_plans, explained
from msq.cluster.pool import Pool
from msq.cluster.recent import RecentNames
from msq.cluster.runner import PlanRunner
from msq.environment import Environment
from msq.plan import explain
from msq.plan.expr import Column
from msq.plan.nodes import Fields
from msq.plan.runs import Run
from msq.report import Report, StageReport
from msq.session import Session
from msq.settings import Settings
from msq.sql.bind import bind
from msq.sql.parse import parse
from msq.sql.script import StatementText
from msq.sql.statements import Explain, Export, Query, Statement
from msq.statements import execute, planned_write, record_rejects
from segments.batch import Batch
from segments.columns import from_values
from segments.errors import Error
from segments.table.warehouse import Warehouse
from segments.types import VARCHAR, SqlType
from segments.waiting import stopped_when

_MAX_NEW_TRIES = 4


class Request(Struct, frozen=True):
    id: str
    text: StatementText
    settings: Settings
    parameters: Sequence[object]
    environment: Environment
    now: int
    max_values: int | None = None  # That scans may read before `NeedsCluster` is raised.


class Reply(Struct, frozen=True):
    """If any run is a file, the client releases `scratch_id` once it has read them."""

    report: Report
    names: tuple[str, ...] = ()
    fields: Fields = ()
    runs: tuple[Run, ...] = ()
    scratch_id: str | None = None


@dataclass
class _Running:
    stop: threading.Event = field(default_factory=threading.Event)
    runner: PlanRunner | None = None


class Controller:
    def __init__(self, warehouse: Warehouse, pool: Pool) -> None:
        allow_deep_plans()
        self._warehouse = warehouse
        self._workforce = Workforce(pool, Dispatcher(pool))
        self._running: dict[str, _Running] = {}
        self._canceled = RecentNames()  # A cancellation can overtake its statement.

    def execute(self, request: Request) -> Reply:
        running = self._running[request.id] = _Running()
        if request.id in self._canceled:
            running.stop.set()
        widened: dict[str, dict[str, SqlType]] = {}
        tries_left = _MAX_NEW_TRIES
        try:
            while True:
                try:
                    return self._try(request, running, widened)
                except NeedsWiderTypes as need:
                    need.add_to(widened)
                except NeedsNewTry:
                    if not (tries_left := tries_left - 1):
                        message = "Nodes or their scratch files keep being lost. Run it again."
                        raise Error("WorkerFailed", message) from None
        except Error as error:
            error.stages = self.progress(request.id)
            raise
        finally:
            del self._running[request.id]

    def progress(self, request_id: str) -> tuple[StageReport, ...]:
        running = self._running.get(request_id)
        return running.runner.reports() if running and running.runner else ()

    def cancel(self, request_id: str) -> None:
        self._canceled.add(request_id)
        if running := self._running.get(request_id):
            running.stop.set()

    def _try(
        self, request: Request, running: _Running, widened: dict[str, dict[str, SqlType]]
    ) -> Reply:
        # Each try has an id of its own, so that it meets no file or flag of an earlier one.
        try_id, pool = uuid.uuid4().hex, self._workforce.pool
        started, keeps_files = time.perf_counter(), False
        session = Session(
            self._warehouse,
            request.settings,
            request.id,
            request.now,
            request.environment,
            request.parameters,
            widened,
        )
        try:
            with explained(), stopped_when(running.stop.is_set):
                statement = bind(parse(request.text), session)
                pretend = isinstance(statement, Explain) and not statement.analyze
                runner = PlanRunner(
                    session, self._workforce, try_id, running.stop, request.max_values, pretend
                )
                running.runner = runner
                with closing(runner):
                    reply = _answer(statement, session, runner)
            keeps_files = not all(isinstance(run.data, Batch) for run in reply.runs)
        finally:
            if not keeps_files:
                pool.release(try_id)
            elif len(runner.stages) > 1:
                pool.trim(try_id, runner.stages[-1].number)
        read = () if pretend else tuple(runner.scans.segments_read)
        report = dataclasses.replace(
            reply.report,
            rows_rejected=reply.report.rows_rejected or sum(b.rows for b in runner.rejects()),
            segments_total=sum(runner.scans.segments_in.values()),
            segments_read=len(read),
            segment_paths=read,
            stages=runner.reports(),
            seconds=time.perf_counter() - started,
            warnings=runner.warnings(),
        )
        return replace(reply, report=report, scratch_id=try_id if keeps_files else None)


def _answer(statement: Statement, session: Session, runner: PlanRunner) -> Reply:
    if isinstance(statement, Explain):
        return _explanation(statement, session, runner)
    if isinstance(statement, Query):
        output = runner.query(statement.plan)
        record_rejects(session, runner)
        return Reply(Report(), statement.names, statement.plan.fields, output.runs)
    outcome = execute(statement, session, runner)
    report = Report(
        rows_written=outcome.rows_written,
        rows_removed=outcome.rows_removed,
        rows_rejected=outcome.rows_rejected or 0,
        segments_written=outcome.segments_written,
        segments_removed=outcome.segments_removed,
        message=outcome.message,
        dry_run=session.settings.dry_run,
    )
    return Reply(report)


def _explanation(explaining: Explain, session: Session, runner: PlanRunner) -> Reply:
    statement, report = explaining.statement, Report()
    if explaining.analyze:
        report = _answer(statement, session, runner).report
    elif isinstance(statement, Query | Export):
        runner.query(statement.plan)
    elif write := planned_write(statement, session):
        runner.write(*write)
    else:
        advice = "To see what it would do, use SET dryRun = true."
        raise Error("QueryNotSupported", f"This statement has no plan to explain. {advice}")
    lines = [
        line
        for stage, facts in zip(runner.stages, runner.reports(), strict=True)
        for line in explain.stage_lines(stage, facts, explaining.analyze)
    ]
    rows = Batch({"PLAN": from_values(lines, VARCHAR)}, len(lines))
    return Reply(
        report, ("PLAN",), (Column("PLAN", VARCHAR),), (Run(rows, rows.rows, rows.nbytes),)
    )
