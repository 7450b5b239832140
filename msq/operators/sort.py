"""Sorting within a task: in memory, through a shuffle with itself, or keeping only the top rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from msq.operators.buffering import groups_of
from msq.operators.context import TaskContext
from msq.operators.shuffle_read import read_runs
from msq.operators.shuffle_write import spilled
from msq.plan.expr import Column, SortKey
from msq.plan.partitions import key_names, key_ranges, order_by
from msq.plan.physical import RangeShuffle, RunInput, SortRows
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.keys import integers_of
from segments.types import NULL

_MIN_RANGE_ROWS = 256


def sort(step: SortRows, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    if step.limit is not None:
        yield from _top(step.keys, step.limit, batches)
        return
    room = task.budget // 3
    groups = groups_of(batches, math.inf, room)
    first, second = next(groups, []), next(groups, None)
    if second is None:
        yield from _sorted(first, step.keys)
        return
    fields = tuple(Column(name, NULL) for name in first[0].columns)
    everything = chain(first, second, chain.from_iterable(groups))
    del first, second
    output = spilled(everything, RangeShuffle(step.keys, 1 << 62, room), task)
    count = min(-(-output.column_bytes.total() // (room or 1)), -(-output.rows // _MIN_RANGE_ROWS))
    for share in key_ranges([output], step.keys, count):
        ranged = RunInput(tuple(output.runs), fields, share)
        yield from _sorted(list(read_runs(ranged, task)), step.keys)


def _sorted(batches: list[Batch], keys: Sequence[SortKey]) -> Iterator[Batch]:
    if batches:
        whole = Batch.concat(batches)
        batches.clear()
        order = order_by(whole, keys)
        for start in range(0, whole.rows, BATCH_ROWS):
            yield whole.take(order[start : start + BATCH_ROWS])


def _top(keys: Sequence[SortKey], count: int, batches: Iterable[Batch]) -> Iterator[Batch]:
    held: list[Batch] = []
    best = None

    def cut() -> Batch:
        whole = Batch.concat(held)
        return whole.take(order_by(whole, keys)[:count])

    for batch in batches:
        held.append(_contenders(batch, keys, count, best))
        if sum(piece.rows for piece in held) >= max(2 * count, 4096):
            best = cut()
            held = [best]
    if held:
        yield cut()


def _contenders(batch: Batch, keys: Sequence[SortKey], count: int, best: Batch | None) -> Batch:
    """Drop rows whose first key alone rules them out, which is far cheaper than sorting them."""
    name, descending = key_names(keys)[0], keys[0].descending
    column = batch[name]
    if not count or not cols.is_fixed_width(column):
        return batch
    values, valid = integers_of(column), cols.validity(column)
    if best is not None and best[name][-1].is_valid:
        worst = integers_of(best[name])[-1]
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
