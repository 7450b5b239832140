"""Which stages the controller runs itself, because a round trip would take longer than the work."""

from __future__ import annotations

from msq.plan import nodes
from msq.plan.physical import (
    FinalAggregate,
    Gather,
    HashJoin,
    Input,
    PartialAggregate,
    RunInput,
    SegmentInput,
    SortRows,
    Stage,
)
from msq.plan.runs import TaskOutput
from segments.batch import Batch

_HELD_BYTES = 1 << 20
_SCANNED_ROWS = 1 << 15
_SCANNED_BYTES = 2 << 20
_FEW_FILES = 4
_JOINED_BYTES = 16 << 20  # If every pair of rows matched.
_BUILD_BYTES = 1 << 16
_OUTPUT_BYTES = 1 << 20
_NO_MORE_ROWS = (
    *(nodes.Filter, nodes.Project, nodes.Limit),
    *(PartialAggregate, FinalAggregate, SortRows),
)


def is_light(stage: Stage) -> bool:
    """Whether it is one task, on rows that came in replies or on a join's tiny local table."""
    [work, *others] = stage.work
    if others or not isinstance(work.sink, Gather):
        return False
    line = work.pipeline
    found = _held(line.input) or (_scanned(line.input) if work.sink.summarised else None)
    if found is None or any(_held(each.rows) is None for each in stage.key_filters.values()):
        return False
    rows, size = found
    for step in line.steps:
        if isinstance(step, HashJoin) and (build := _held(step.build.rows)):
            # An outer join may give each row of either side once more.
            matches, build_size = build[0] + 1, build[1]
            rows, size = (rows + 1) * matches, size * matches + (rows + 1) * (build_size + matches)
        elif not isinstance(step, _NO_MORE_ROWS):
            return False
    return size <= _JOINED_BYTES


def bytes_worth_merging(stage: Stage) -> int:
    """Of a stage's states or top rows, so many are sent back, for a light stage to merge.

    Other rows may go on to many tasks, each of which would be sent them all.
    """
    match stage.work[0].pipeline.steps:
        case (*_, PartialAggregate() | SortRows(limit=int())):
            return _HELD_BYTES
    return 0


def may_keep(stage: Stage, output: TaskOutput) -> bool:
    """Each later task is sent what is kept. A worker would put a large build side in a file."""
    sink = stage.work[0].sink
    is_build = isinstance(sink, Gather) and bool(sink.summarised)
    return output.column_bytes.total() <= (_BUILD_BYTES if is_build else _OUTPUT_BYTES)


def _held(source: Input) -> tuple[int, int] | None:
    match source:
        case RunInput(runs) if all(isinstance(run.data, Batch) for run in runs):
            rows, size = sum(run.rows for run in runs), sum(run.bytes for run in runs)
        case nodes.Values(batch=batch):
            rows, size = batch.rows, batch.nbytes
        case _:
            return None
    return (rows, size) if size <= _HELD_BYTES else None


def _scanned(source: Input) -> tuple[int, int] | None:
    if not isinstance(source, SegmentInput) or not source.store.is_local:
        return None
    rows = sum(len(piece.rows) for piece in source.pieces)
    size = sum(piece.size for piece in source.pieces)
    is_tiny = rows <= _SCANNED_ROWS and size <= _SCANNED_BYTES and len(source.pieces) <= _FEW_FILES
    return (rows, size) if is_tiny else None
