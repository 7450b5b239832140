"""Cuts a task's rows into parts that fit its budget and share no key."""

import math
from collections.abc import Iterable, Iterator

from msq.operators.buffering import held_if_within
from msq.operators.context import TaskContext
from msq.operators.shuffle_read import read_runs
from msq.operators.shuffle_write import spilled
from msq.plan.nodes import Fields
from msq.plan.partitions import even_spans
from msq.plan.physical import HashShuffle, RunInput
from segments.batch import Batch

_MIN_PART_ROWS = 256


def parts_by_key(
    batches: Iterable[Batch], fields: Fields, keys: Fields, task: TaskContext
) -> Iterator[Iterable[Batch]]:
    """One part, unless the rows outgrow the budget: then the task shuffles them with itself."""
    room = max(task.budget // 3, 1)
    rows = held_if_within(batches, room if keys else math.inf)
    if isinstance(rows, list):
        yield rows
        return
    output = spilled(rows, HashShuffle(keys), task)
    assert output.bucket_rows is not None
    count = min(output.column_bytes.total() / room, output.rows / _MIN_PART_ROWS)
    for buckets in even_spans(output.bucket_rows, math.ceil(count)):
        yield read_runs(RunInput(tuple(output.runs), fields, buckets), task)
