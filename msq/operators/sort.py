"""Sorting within a task: in memory, through a shuffle with itself, or keeping only the top rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from msq.operators.buffering import held_if_within
from msq.operators.context import TaskContext
from msq.operators.reshape import limit
from msq.operators.shuffle_read import read_runs
from msq.operators.shuffle_write import spilled
from msq.plan.expr import Column, SortKey
from msq.plan.key_samples import key_names, key_ranges, order_by
from msq.plan.physical import RangeShuffle, RunInput, SortRows
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.bitmaps import true_rows
from segments.kernel import Vector
from segments.keys import integers_of
from segments.types import NULL

_MIN_RANGE_ROWS = 256
_FEW_ROWS = 1024


def sort(step: SortRows, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    room = task.budget // 3
    if step.limit is None:
        return _sort(step.keys, batches, room, task)
    best = _best(step.keys, step.limit, batches, room)
    return limit(_sort(step.keys, best, room, task), step.limit)


def _sort(
    keys: tuple[SortKey, ...], batches: Iterable[Batch], room: int, task: TaskContext
) -> Iterator[Batch]:
    rows = held_if_within(batches, room)
    if isinstance(rows, list):
        yield from _sorted(rows, keys)
        return
    output = spilled(rows, RangeShuffle(keys, 1 << 62, room), task)
    fields = tuple(Column(name, NULL) for name in output.column_bytes)
    count = min(-(-output.column_bytes.total() // (room or 1)), -(-output.rows // _MIN_RANGE_ROWS))
    for ranged in key_ranges(RunInput(output.runs, fields), [output], keys, count):
        yield from _sorted(list(read_runs(ranged, task)), keys)


def _sorted(batches: list[Batch], keys: Sequence[SortKey]) -> Iterator[Batch]:
    if batches:
        whole = Batch.concat(batches)
        batches.clear()
        order = order_by(whole, keys)
        for start in range(0, whole.rows, BATCH_ROWS):
            yield whole.take(order[start : start + BATCH_ROWS])


def _best(
    keys: Sequence[SortKey], count: int, batches: Iterable[Batch], room: int
) -> Iterator[Batch]:
    """Rows among which are the first `count`: hardly more, unless so many outgrow the room."""
    held: list[Batch] = []
    last, held_rows, held_bytes = None, 0, 0
    for batch in batches:
        rows = _contenders(batch.__getitem__, keys, count, last)
        held.append(batch if rows is None or len(rows) == batch.rows else batch.take(rows))
        held_rows, held_bytes = held_rows + held[-1].rows, held_bytes + held[-1].nbytes
        if held_rows >= max(2 * count, _FEW_ROWS):
            whole = Batch.concat(held)
            order = order_by(whole, keys)[:count]
            held, last = [whole.take(order)], whole.take(order[-1:])
            held_rows, held_bytes = held[0].rows, held[0].nbytes
            del whole
        if held_bytes > room:
            yield from held
            held, held_rows, held_bytes = [], 0, 0
    yield from held


def _contenders(
    read: Callable[[str], pa.Array], keys: Sequence[SortKey], count: int, last: Batch | None
) -> Vector | None:
    """The rows that their keys' numbers do not rule out, which is far cheaper than sorting them.
    None is every row."""
    name, key = key_names(keys)[0], keys[0]
    column = read(name)
    if cols.is_dictionary(column) and cols.is_sorted(column.dictionary):
        column, last = column.indices, None
    if len(column) <= count and last is None:
        return None
    if not count or not cols.is_fixed_width(column) or column.null_count == len(column):
        return None
    values, valid = integers_of(column), cols.validity(column)
    if last is not None and last[name][-1].is_valid:
        worst = integers_of(last[name])[-1]
    elif len(present := values if valid is None else values[valid]) > count:
        worst = _nth_best(present, count, key.descending)
    else:
        return None
    keep = values >= worst if key.descending else values <= worst
    if valid is not None:
        keep = keep | ~valid if key.nulls_first else keep & valid
    rows = true_rows(keep)
    if len(rows) < max(4 * count, _FEW_ROWS):
        return rows
    is_tied = values == worst if valid is None else (values == worst) & valid
    tied = true_rows(is_tied)

    def read_tied(name: str) -> pa.Array:
        return read(name) if len(tied) == len(values) else cols.take(read(name), tied)

    winners = _contenders(read_tied, keys[1:], count, None) if keys[1:] else slice(count)
    if winners is None:
        return rows
    keep &= ~is_tied
    keep[tied[winners]] = True
    return true_rows(keep)


def _nth_best(values: Vector, count: int, descending: bool) -> Vector:
    """A sample's answer first rules most values out. Selection is slow among many equal ones."""
    stride = len(values) // max(8 * count, _FEW_ROWS)
    ordered = np.sort(values[:: max(stride, 1)])
    bound: Vector = ordered[-count if descending else count - 1]
    if stride > 1:
        better = values[values > bound if descending else values < bound]
        if len(better) >= count:
            return _nth_best(better, count, descending)
    return bound
