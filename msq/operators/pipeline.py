"""Runs one task: its input, through its steps, into its sink."""

from collections.abc import Iterator
from typing import assert_never

from msq.operators import aggregate, reshape, scan
from msq.operators.buffering import coalesced
from msq.operators.context import TaskContext
from msq.operators.filter import RowFilter
from msq.operators.join import hash_join
from msq.operators.key_parts import parts_by_key
from msq.operators.shuffle_read import read_lazily, read_runs
from msq.operators.shuffle_write import write_runs
from msq.operators.sort import sort
from msq.operators.top_scan import scan_top
from msq.operators.windows.window import window
from msq.operators.write import assign_chunks, write_segments
from msq.plan import nodes, physical
from msq.plan.sinks import TaskSink
from segments.batch import BATCH_ROWS, Batch

# Below this, Python's cost for each batch outweighs that of copying small ones together.
_SMALL_BATCH_ROWS = BATCH_ROWS // 8


def run_work(work: physical.Work, task: TaskContext) -> None:
    """Fills in `task.output`."""
    batches, done = scan_top(work.pipeline, task) or (_read(work.pipeline, task), 0)
    for step in work.pipeline.steps[done:]:
        batches = filter(_has_rows, _apply(step, batches, task))
    match work.sink:
        case physical.WriteSegments():
            assert isinstance(work.pipeline.input, physical.RunInput)
            runs = read_lazily(work.pipeline.input, task)
            task.output.result = write_segments(work.sink, runs, task)
            task.output.written_bytes = sum(file.size for file in task.output.result)
        case TaskSink(consume=consume):
            task.output.result = consume(_counted(batches, task), task.name)
        case exchange:
            write_runs(batches, exchange, task, task.output, task.inline_bytes)


def _has_rows(batch: Batch | None) -> bool:
    return batch is not None and batch.rows > 0


def _counted(batches: Iterator[Batch], task: TaskContext) -> Iterator[Batch]:
    for batch in batches:
        task.output.rows += batch.rows
        yield batch


def _read(pipeline: physical.Pipeline, task: TaskContext) -> Iterator[Batch]:
    match source := pipeline.input:
        case physical.SegmentInput():
            may_end_early = any(isinstance(step, nodes.Limit) for step in pipeline.steps)
            return scan.scan_segments(source, task, may_end_early)
        case physical.FileInput():
            return scan.scan_files(source, task)
        case physical.RunInput():
            return (piece for run in read_runs(source, task) for piece in run.pieces())
        case nodes.Series():
            return scan.generate(source, task)
        case nodes.Values():
            return source.batch.pieces()


def _apply(step: physical.Step, batches: Iterator[Batch], task: TaskContext) -> Iterator[Batch]:
    match step:
        case nodes.Filter():
            row_filter = RowFilter(step.predicate, (field.name for field in step.fields), task)
            return filter(None, map(row_filter.of_batch, batches))
        case nodes.Project():
            return reshape.project(step, batches, task)
        case nodes.Expand():
            return reshape.expand(step, batches, task)
        case nodes.Unnest():
            return reshape.unnest(step, batches, task)
        case nodes.Limit():
            return reshape.limit(batches, step.count, step.offset)
        case nodes.Window():
            return window(step, batches, task)
        case physical.HashJoin():
            return hash_join(step, coalesced(batches, _SMALL_BATCH_ROWS, task.budget / 8), task)
        case physical.PartialAggregate():
            larger = coalesced(batches, _SMALL_BATCH_ROWS, task.budget / 8)
            return aggregate.partial(step.aggregate, larger, task.budget)
        case physical.FinalAggregate():
            node, fields = step.aggregate, aggregate.state_fields(step.aggregate)
            parts = parts_by_key(batches, fields, fields[: len(node.keys)], task)
            return (batch for part in parts for batch in aggregate.final(node, part))
        case physical.SortRows():
            return sort(step, batches, task)
        case physical.AssignChunks():
            return assign_chunks(step.sink, batches)
        case _:
            assert_never(step)
