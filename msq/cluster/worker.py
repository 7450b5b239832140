"""Runs tasks. Ray makes an actor of it; in process, threads share one."""

from __future__ import annotations

import shutil
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ingest.bad_rows import BadRows
from msq.cluster.faults import allow_deep_plans, explained
from msq.operators.context import TaskContext
from msq.operators.join_table import JoinTables
from msq.operators.pipeline import run_work
from msq.operators.shuffle_read import share_of
from msq.plan.physical import BuildSide, HashJoin, Share, TableId, Work
from msq.plan.runs import RunFile, TaskOutput
from segments.batch import Batch


@dataclass(frozen=True, slots=True)
class Task:
    statement_id: str
    name: str  # stage_task_attempt
    work: Work
    key_filters: dict[TableId, BuildSide]
    budget: int
    inline_bytes: int
    max_bad_rows: int


@dataclass
class _Statement:
    stop: threading.Event = field(default_factory=threading.Event)
    join_tables: JoinTables = field(default_factory=JoinTables)


class Worker:
    def __init__(self, node: str, scratch: Path) -> None:
        allow_deep_plans()
        self._node = node
        self._scratch = scratch
        self._statements: dict[str, _Statement] = {}

    def run(self, task: Task) -> TaskOutput:
        started = time.perf_counter()
        statement = self._statement(task.statement_id)
        joins = (step for step in task.work.pipeline.steps if isinstance(step, HashJoin))
        statement.join_tables.keep_only({*task.key_filters, *(join.build.id for join in joins)})
        context = TaskContext(
            task.name,
            task.budget,
            task.inline_bytes,
            self._node,
            self._scratch / task.statement_id,
            self.fetch,
            statement.stop,
            BadRows(task.max_bad_rows),
            task.key_filters,
            statement.join_tables,
        )
        with explained():
            run_work(task.work, context)
        output = context.output
        output.rejects = context.bad_rows.to_batch() if context.bad_rows.count else None
        output.node, output.seconds = self._node, time.perf_counter() - started
        return output

    def read(self, runs: Sequence[tuple[int, RunFile]], share: Share) -> list[Batch]:
        """Serve a share of this node's runs to another node."""
        with explained():
            return [share_of(run, number, share).select(run.names) for number, run in runs]

    def fetch(self, runs: Sequence[tuple[int, RunFile]], share: Share) -> list[Batch]:
        """Ask the node that holds the runs. A worker with no peers holds them all."""
        return self.read(runs, share)

    def stop(self, statement_id: str) -> None:
        self._statement(statement_id).stop.set()

    def release(self, statement_id: str) -> None:
        self._statements.pop(statement_id, None)
        shutil.rmtree(self._scratch / statement_id, ignore_errors=True)

    def close(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _statement(self, statement_id: str) -> _Statement:
        known = self._statements.get(statement_id)
        return known or self._statements.setdefault(statement_id, _Statement())
