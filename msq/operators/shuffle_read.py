"""The consuming half of an exchange: finds a task's share of each run."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from msq.operators.context import Fetch, TaskContext
from msq.operators.run_files import RowReader, RunBytes, open_run, packed, unpacked
from msq.plan.expr import Column, SortKey
from msq.plan.key_samples import key_names
from msq.plan.physical import BUCKET, BUCKET_BITS, Cut, RunInput, Share
from msq.plan.runs import Numbered, Place, Run, RunFile, TaskOutput
from segments import columns as cols
from segments.batch import Batch, LazyColumns
from segments.kernel import Vector
from segments.types import BIGINT, Value, order_key

_REQUEST_BYTES = 8 << 20
_BYTES_UNDER_WAY = 32 << 20
_SEARCHED_ROWS = 1 << 16  # Among more, every so many rows are searched first.
_STRIDE = 1 << 12
_BY_BUCKET = SortKey(Column(BUCKET, BIGINT))


def read_runs(source: RunInput, task: TaskContext) -> Iterator[Batch]:
    names = [field.name for field in source.fields]
    return (batch.select(names) for batch in read_lazily(source, task))


def read_lazily(source: RunInput, task: TaskContext) -> Iterator[Batch]:
    """For an operator that holds all of its input, but needs few columns at a time."""
    runs = [(number, _moved(run, task.moved)) for number, run in source.numbered()]
    for batch in _read_shares(runs, source.share, task.node, task.fetch, task.output):
        task.check_canceled()
        if batch.rows:
            yield batch


def _moved(run: Run, moved: Mapping[str, Place]) -> Run:
    if isinstance(run.data, RunFile) and (place := moved.get(run.data.path)):
        return replace(run, data=replace(run.data, node=place.node, path=place.path))
    return run


def read_whole(runs: Sequence[Run], node: str, fetch: Fetch) -> list[Batch]:
    return list(_read_shares(list(enumerate(runs)), None, node, fetch))


def _read_shares(
    runs: Numbered, share: Share, node: str, fetch: Fetch, output: TaskOutput | None = None
) -> Iterator[Batch]:
    """The share of each run, in order. Other nodes are asked ahead, and at the same time."""
    unasked = deque(_requests(runs, share, node))
    asked: deque[tuple[_Request, Callable[[], list[Vector]]]] = deque()
    arrived: dict[int, Vector] = {}
    for number, run in runs:
        while unasked and sum(request.bytes for request, _ in asked) < _BYTES_UNDER_WAY:
            request = unasked.popleft()
            asked.append((request, fetch(request.node, request.runs, share)))
        if isinstance(run.data, Batch) or run.data.node == node:
            yield share_of(run, number, share)
            continue
        if number not in arrived:
            request, answer = asked.popleft()
            arrived.update(zip((number for number, _ in request.runs), answer(), strict=True))
        if output is not None:
            output.network_bytes += len(arrived[number])
        yield unpacked(arrived.pop(number), run.data)


@dataclass
class _Request:
    node: str
    runs: list[tuple[int, Run]] = field(default_factory=list)
    bytes: float = 0


def _requests(runs: Numbered, share: Share, node: str) -> list[_Request]:
    """In the order of their first runs. A key range is cut to fit, so it is one for each node."""
    part = len(share) / (1 << BUCKET_BITS) if isinstance(share, range) else float(share is None)
    requests, unfilled = [], dict[str, _Request]()
    for number, run in runs:
        if isinstance(file := run.data, RunFile) and file.node != node:
            if file.node not in unfilled or unfilled[file.node].bytes >= _REQUEST_BYTES:
                requests.append(_Request(file.node))
                unfilled[file.node] = requests[-1]
            unfilled[file.node].runs.append((number, run))
            unfilled[file.node].bytes += file.size * part
    return requests


def packed_share(run: Run, number: int, share: Share) -> Vector:
    if share is None and isinstance(run.data, RunFile):
        return RunBytes(run.data)[0 : run.data.size]
    return packed(share_of(run, number, share))


def share_of(run: Run, number: int, share: Share) -> Batch:
    """Of a file, each column is decoded whenever it is asked for."""
    rows = partial(_held_rows, run.data) if isinstance(run.data, Batch) else open_run(run.data)
    if share is None:
        return rows(0, run.rows)
    search = _Search(rows)
    if isinstance(share, range):
        place = partial(search.place, _BY_BUCKET, within=range(run.rows), find=bisect_left)
        return rows(place(share.start), place(share.stop))
    keys, low, high = share.keys, share.low, share.high

    def rows_below(cut: Cut) -> int:
        if number == cut.run:
            return cut.position
        equal = range(run.rows)
        for key, value in zip(keys, cut.key, strict=False):
            ends = [search.place(key, value, equal, find) for find in (bisect_left, bisect_right)]
            equal = range(*ends)
        # Equal keys are ordered by run, which lets one hot key span partitions.
        return equal.stop if number < cut.run else equal.start

    return rows(rows_below(low) if low else 0, rows_below(high) if high else run.rows)


def _held_rows(batch: Batch, start: int, stop: int, picked: Vector | None = None) -> Batch:
    if picked is None:
        return batch.slice(start, stop)
    taken = LazyColumns(batch.columns, lambda name: cols.take(batch[name], start + picked))
    return Batch(taken, len(picked))


@dataclass(frozen=True, slots=True)
class _Search:
    """Every partition searches every run, so it must not decode the whole of a key."""

    rows: RowReader
    known: dict[tuple[str, range], pa.Array] = field(default_factory=dict)

    def place(self, key: SortKey, value: Value, within: range, find: Callable[..., int]) -> int:
        """Where a bisection puts the value, among rows that are sorted by the key."""
        [name] = key_names([key])

        def bisected(tried: range) -> int:
            if (name, tried) not in self.known:
                picked = np.arange(len(tried)) * tried.step if tried.step > 1 else None
                self.known[name, tried] = self.rows(tried.start, tried.stop, picked)[name]
            return find(range(len(tried)), 0, key=_side_of(self.known[name, tried], key, value))

        if len(within) > _SEARCHED_ROWS:
            passed = bisected(within[_STRIDE - 1 :: _STRIDE])
            within = within[passed * _STRIDE :][:_STRIDE]
        return within.start + (bisected(within) if within else 0)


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
