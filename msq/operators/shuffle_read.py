"""The consuming half of an exchange: finds a task's share of each run."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from msq.operators.context import Fetch, TaskContext
from msq.operators.run_files import open_run
from msq.plan.expr import SortKey
from msq.plan.partitions import key_names
from msq.plan.physical import BUCKET, Cut, RunInput, Share
from msq.plan.runs import Run, RunFile
from segments import columns as cols
from segments.batch import Batch
from segments.types import Value, order_key


def read_runs(source: RunInput, task: TaskContext) -> Iterator[Batch]:
    names = [field.name for field in source.fields]
    return (batch.select(names) for batch in read_lazily(source, task))


def read_lazily(source: RunInput, task: TaskContext) -> Iterator[Batch]:
    """For an operator that holds all of its input, but needs few columns at a time."""
    for batch in read_shares(source.runs, source.share, task.node, task.fetch):
        task.check_canceled()
        if batch.rows:
            yield batch


def read_shares(runs: Sequence[Run], share: Share, node: str, fetch: Fetch) -> Iterator[Batch]:
    """The share of each run, in order. Each other node that holds some is asked once."""
    remote: dict[str, list[tuple[int, Run]]] = defaultdict(list)
    for number, run in enumerate(runs):
        if isinstance(run.data, RunFile) and run.data.node != node:
            remote[run.data.node].append((number, run))
    fetched: dict[str, Iterator[Batch]] = {}
    for number, run in enumerate(runs):
        if isinstance(run.data, Batch) or run.data.node == node:
            yield share_of(run, number, share)
        else:
            if run.data.node not in fetched:
                fetched[run.data.node] = iter(fetch(run.data.node, remote[run.data.node], share))
            yield next(fetched[run.data.node])


def share_of(run: Run, number: int, share: Share) -> Batch:
    """Of a file, each column is decoded whenever it is asked for."""
    rows = run.data.slice if isinstance(run.data, Batch) else open_run(run.data)
    if share is None:
        return rows(0, run.rows)
    if isinstance(share, range):
        buckets = cols.numbers(rows(0, run.rows)[BUCKET])
        return rows(*buckets.searchsorted([share.start, share.stop]).tolist())
    keys, low, high = share.keys, share.low, share.high
    leading = rows(0, run.rows)[key_names(keys)[0]]

    def rows_below(cut: Cut) -> int:
        if number == cut.run:
            return cut.position
        start, stop = 0, run.rows
        for at, (key, name, value) in enumerate(zip(keys, key_names(keys), cut.key, strict=False)):
            side = _side_of(rows(start, stop)[name] if at else leading, key, value)
            equal = (
                search(range(stop - start), 0, key=side) for search in (bisect_left, bisect_right)
            )
            start, stop = [start + end for end in equal]
        # Equal keys are ordered by run, which lets one hot key span partitions.
        return stop if number < cut.run else start

    return rows(rows_below(low) if low else 0, rows_below(high) if high else run.rows)


def _side_of(column: pa.Array, key: SortKey, value: Value) -> Callable[[int], int]:
    """A function that says whether a row sorts before (-1), with (0) or after (1) the value."""
    target = order_key(value)
    plain = cols.is_fixed_width(column) and not column.null_count
    numbers = cols.numbers(column) if plain else None

    def side(row: int) -> int:
        found = cols.to_values(column.slice(row, 1))[0] if numbers is None else numbers.item(row)
        mine = order_key(found)
        sign = (mine > target) - (mine < target)
        reverse = not key.nulls_first if found is None or value is None else key.descending
        return -sign if reverse else sign

    return side
