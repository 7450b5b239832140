"""Pipelines that are not yet a stage, and the sizes that tasks are cut to."""

from __future__ import annotations

import math
from typing import TypeVar

from msgspec import Struct

from msq.plan.estimates import Estimate
from msq.plan.nodes import Fields, Plan, Values, map_children
from msq.plan.partitions import split_runs
from msq.plan.physical import BUCKET_BITS, Pipeline, RunInput, Step
from msq.plan.runs import StageOutput
from segments.batch import Batch
from segments.table.snapshot import Snapshot

_Node = TypeVar("_Node", bound=Plan)

_NO_ROWS = Batch({}, 0)  # One object, which a task's pickle holds once.
_MIN_TASK_ROWS = 1 << 16  # Below this, starting a task costs more than sharing the work saves.
_SCAN_TASK_ROWS = 1 << 23
_MOST_SCAN_TASKS = 4000
_SHUFFLE_TASK_ROWS = 1 << 22
JOIN_TASK_ROWS = 10 << 20  # Most only pass through, and each task pays for a slice of every run.
_LOAD_TASK_ROWS = 1 << 20
_MOST_TASKS = 100_000  # Of a stage. The controller holds them all, so past this they grow instead.
_USUAL_ROW_BYTES = 32
_MIN_SPILL_ROWS = 1 << 10
_MIN_BUCKET_BITS = 8
_MOST_SLICES = 64  # Of a run. Finding more costs more than a second pass over its rows.


class Flow(Struct, frozen=True):
    """Rows in the order of the pipelines, each of which will be one task."""

    pipelines: tuple[Pipeline, ...]
    fields: Fields
    table_bytes: int = 0  # Of the broadcast joins among its steps.
    table: Snapshot | None = None  # If the pipelines are shares of one scan of it.

    def then(self, step: Step, fields: Fields | None = None) -> Flow:
        extended = tuple(
            Pipeline(line.label, line.input, (*line.steps, step), line.weight)
            for line in self.pipelines
        )
        fields = self.fields if fields is None else fields
        return Flow(extended, fields, self.table_bytes, self.table)


def stand_in(fields: Fields) -> Values:
    """For a step's input, whose plan a task must not carry."""
    return Values(fields, _NO_ROWS)


def detached(node: _Node) -> _Node:
    return map_children(node, lambda child: stand_in(child.fields))  # type: ignore[return-value]


def reader(rows: RunInput, weight: float = 0) -> Pipeline:
    return Pipeline(f"read stage {rows.stage}", rows, (), weight)


def reading(output: StageOutput, tasks: int = 1) -> Flow:
    """A finished stage's rows, in order."""
    shares = (
        RunInput(runs, output.fields, None, output.number)
        for runs in split_runs(output.runs, tasks)
    )
    return Flow(tuple(map(reader, shares)), output.fields)


class Sizing(Struct, frozen=True):
    workers: int
    budget: int  # Bytes for each worker.
    rows_per_task: int | None  # The user's choice.

    @property
    def room(self) -> int:
        """The bytes that one operator may hold; it needs a few times that to work on them."""
        return max(self.budget // 4, 1)

    def output_share(self, tasks: int) -> int:
        """The bytes of its output that each task of a stage has memory for."""
        return self.room * self.workers // tasks

    def scan_tasks(self, rows: int) -> int:
        most = max(_MOST_SCAN_TASKS, 4 * self.workers)  # Each costs the controller time and memory.
        return self._tasks(rows, max(_SCAN_TASK_ROWS, -(-rows // most)))

    def partitions(self, size: Estimate | StageOutput, most_rows: int = _SHUFFLE_TASK_ROWS) -> int:
        """For an operator that holds its input. Each task cuts further what still does not fit."""
        work = size.rows if self.rows_per_task else max(size.rows, size.bytes // _USUAL_ROW_BYTES)
        return max(self._tasks(work, most_rows), min(self.parts(size), _MOST_SLICES))

    def bucket_bits(self, tasks: int) -> int:
        """Rows are sorted into few buckets sooner, and few tasks make few partitions."""
        bits = (16 * max(tasks, self.workers)).bit_length()
        return min(max(bits, _MIN_BUCKET_BITS), BUCKET_BITS)

    def parts(self, size: Estimate | StageOutput) -> int:
        """How many it takes for each to fit, short of making them tiny."""
        return min(math.ceil(size.bytes / self.room), max(size.rows // _MIN_SPILL_ROWS, 8))

    def load_task_rows(self, rows: int) -> int:
        """Small, so that the last tasks of a load end close together."""
        spread = min(rows // (4 * self.workers), _LOAD_TASK_ROWS)
        return self.rows_per_task or max(spread, 2 * _MIN_TASK_ROWS)

    def _tasks(self, rows: int, most_rows: int) -> int:
        if self.rows_per_task:
            return max(min(math.ceil(rows / self.rows_per_task), _MOST_TASKS), 1)
        rounds = math.ceil(rows / most_rows / self.workers)
        return max(min(rounds * self.workers, rows // _MIN_TASK_ROWS, _MOST_TASKS), 1)
