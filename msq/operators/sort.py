"""Sorting within a task: in memory, through a shuffle with itself, or keeping only the top rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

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
from segments.keys import integers_of
from segments.types import NULL

_MIN_RANGE_ROWS = 256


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
    last = None
    for batch in batches:
        held.append(_contenders(batch, keys, count, last))
        if sum(piece.rows for piece in held) >= max(2 * count, 4096):
            whole = Batch.concat(held)
            order = order_by(whole, keys)[:count]
            held, last = [whole.take(order)], whole.take(order[-1:])
            del whole
        if sum(piece.nbytes for piece in held) > room:
            yield from held
            held = []
    yield from held


def _contenders(batch: Batch, keys: Sequence[SortKey], count: int, last: Batch | None) -> Batch:
    """Drop rows whose first key alone rules them out, which is far cheaper than sorting them."""
    name, descending = key_names(keys)[0], keys[0].descending
    column = batch[name]
    if not count or not cols.is_fixed_width(column):
        return batch
    values, valid = integers_of(column), cols.validity(column)
    if last is not None and last[name][-1].is_valid:
        worst = integers_of(last[name])[-1]
    else:
        present = values if valid is None else values[valid]
        if len(present) <= count:
            return batch
        place = len(present) - count if descending else count - 1
        worst = np.partition(present, place)[place]
    keep = values >= worst if descending else values <= worst
    if valid is not None:
        keep = keep | ~valid if keys[0].nulls_first else keep & valid
    return batch.filter(keep)
