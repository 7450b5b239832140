"""The hash join, of every kind. A build side that outgrows the budget is joined in parts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from msq.operators.buffering import groups_of
from msq.operators.context import TaskContext
from msq.operators.join_table import JoinTable
from msq.operators.shuffle_read import read_runs
from msq.operators.shuffle_write import spilled
from msq.plan.expr import TRUE, columns_in
from msq.plan.nodes import JoinKind
from msq.plan.partitions import even_spans
from msq.plan.physical import BuildSide, Gather, HashJoin, HashShuffle, RunInput
from msq.plan.rules.joins import KEEPS_RIGHT
from segments import columns as cols
from segments.batch import Batch
from segments.bitmaps import true_rows
from segments.errors import Error
from segments.kernel import Vector

_TESTS_EXISTENCE = (JoinKind.SEMI, JoinKind.ANTI, JoinKind.MARK)
_KEEPS_PROBE_ROWS = (JoinKind.LEFT, JoinKind.FULL, JoinKind.SINGLE)
_TABLE_BYTES_PER_ROW = 64
_MIN_PIECE_BYTES = 4 << 20
_MAX_CODED_TEXT_BYTES = 256  # Codes hide from later steps how large a batch is once it is decoded.


def hash_join(step: HashJoin, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    side, join = step.build, step.join
    if side.parts <= 1:
        yield from _in_passes(step, batches, task)
        return
    probe = spilled(batches, HashShuffle(tuple(key.left for key in join.keys)), task)
    by_right = HashShuffle(tuple(key.right for key in join.keys))
    build = spilled(read_runs(side.rows, task), by_right, task)
    assert build.bucket_rows is not None
    for buckets in even_spans(build.bucket_rows, side.parts):
        part = replace(side, rows=RunInput(tuple(build.runs), side.rows.fields, buckets))
        rows = read_runs(RunInput(tuple(probe.runs), join.left.fields, buckets), task)
        yield from _in_passes(replace(step, build=part), rows, task)


def _in_passes(step: HashJoin, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    kind = step.join.kind
    replay: RunInput | None = None
    earlier_matches: dict[int, Vector] = {}
    for table, last in _tables(step.build, task):
        if not last and replay is None:
            replay = RunInput(tuple(spilled(batches, Gather(), task).runs), step.join.left.fields)
        used = np.zeros(table.rows.rows, bool) if kind in KEEPS_RIGHT else None
        for number, batch in enumerate(read_runs(replay, task) if replay else batches):
            matched = earlier_matches.pop(number, None)
            matched = np.zeros(batch.rows, bool) if matched is None else matched
            yield from _probe(step, table, batch, matched, used, task)
            if last:
                yield from _by_existence(step, batch, matched)
            else:
                earlier_matches[number] = matched
        if used is not None:
            for piece in table.rows.filter(~used).pieces():
                yield _padded(step, piece)


def _tables(side: BuildSide, task: TaskContext) -> Iterator[tuple[JoinTable, bool]]:
    """The build side in parts that fit the budget, each with whether it is the last."""
    if side.id is not None:
        whole = read_runs(side.rows, task)
        yield task.shared.get(side.id, lambda: JoinTable(list(whole), side, task.evaluator)), True
        return
    rows = math.ceil(task.budget / 3 / _TABLE_BYTES_PER_ROW)
    parts = groups_of(read_runs(side.rows, task), rows, task.budget / 3)
    part: list[Batch] | None = next(parts, [])
    while part is not None:
        table = JoinTable(part, side, task.evaluator)
        part = next(parts, None)
        yield table, part is None


def _probe(
    step: HashJoin,
    table: JoinTable,
    batch: Batch,
    matched: Vector,
    used: Vector | None,
    task: TaskContext,
) -> Iterator[Batch]:
    """Give the matching pairs, and note which rows of either side had a match."""
    join = step.join
    settled = matched if join.kind in _TESTS_EXISTENCE else None
    if settled is not None and join.condition == TRUE:
        matched |= table.has_key(batch, task.evaluator)
        return
    tested = columns_in(join.condition)
    pair_bytes = batch.nbytes / batch.rows + table.row_bytes
    most = math.ceil(max(task.budget / 8, _MIN_PIECE_BYTES) / max(pair_bytes, 1))
    for probe, build in _cut(table.pairs(batch, task.evaluator, settled), most):
        task.check_canceled()
        if join.condition != TRUE:
            pairs = _paired(tested, batch, probe, table.rows, build)
            kept = true_rows(task.evaluator.matches(join.condition, pairs))
            probe, build = probe[kept], build[kept]
        if not len(probe):
            continue
        if join.kind == JoinKind.SINGLE and (matched[probe].any() or not np.diff(probe).all()):
            raise Error(
                "InvalidInput", "A subquery that is used as a value gave more than one row."
            )
        if join.kind != JoinKind.INNER:
            matched[probe] = True
        if used is not None:
            used[build] = True
        if step.gives_pairs and join.kind not in _TESTS_EXISTENCE:
            yield _paired((field.name for field in step.fields), batch, probe, table.rows, build)


def _cut(pairs: Iterable[tuple[Vector, Vector]], most: int) -> Iterator[tuple[Vector, Vector]]:
    """A wide row is copied for each of its matches, so a batch of pairs can be huge."""
    for probe, build in pairs:
        for start in range(0, len(probe), most):
            yield probe[start : start + most], build[start : start + most]


def _paired(names: Iterable[str], left: Batch, probe: Vector, right: Batch, build: Vector) -> Batch:
    each_once = len(probe) == left.rows and bool(np.diff(probe).all())

    def column(name: str) -> pa.Array:
        if name not in left.columns:
            return _gathered(right[name], build)
        return left[name] if each_once else _gathered(left[name], probe)

    return Batch({name: column(name) for name in names}, len(probe))


def _gathered(column: pa.Array, rows: Vector) -> pa.Array:
    """Text that must repeat is not copied: the row numbers serve as its dictionary codes."""
    if isinstance(column, pa.LargeStringArray) and len(column) < len(rows):
        offsets, data = cols.text_parts(column)
        if np.diff(offsets).max() <= _MAX_CODED_TEXT_BYTES:
            valid = cols.validity(column)
            values = cols.from_text_parts(offsets, data)
            return cols.from_codes(rows, values, None if valid is None else valid[rows])
    return cols.take(column, rows)


def _by_existence(step: HashJoin, batch: Batch, matched: Vector) -> Iterator[Batch]:
    """The rows that depend on whether a probe row had any match."""
    join = step.join
    if join.mark is not None:
        marks = {join.mark.name: cols.from_numbers(matched, pa.bool_())}
        yield _padded(step, batch.with_columns(marks))
    elif join.kind in (JoinKind.SEMI, JoinKind.ANTI, *_KEEPS_PROBE_ROWS):
        wanted = matched if join.kind == JoinKind.SEMI else ~matched
        if wanted.any():
            needed = batch.select(f.name for f in step.fields if f.name in batch.columns)
            yield _padded(step, needed.filter(wanted))


def _padded(step: HashJoin, side: Batch) -> Batch:
    columns = {
        field.name: side[field.name]
        if field.name in side.columns
        else pa.nulls(side.rows, field.type.arrow)
        for field in step.fields
    }
    return Batch(columns, side.rows)
