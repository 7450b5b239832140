"""Reductions that keep one row of each group."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.reduction import Columns, Reduction
from segments import columns as cols
from segments.instructions import load_word, swap_bytes
from segments.kernel import Vector, inline_kernel, kernel, leaf_kernel, read_only
from segments.keys import integers_of
from segments.sorting import ranks
from segments.types import BIGINT, DATE, TIMESTAMP, SqlType

_MAGNITUDE, _INFINITY = (1 << 63) - 1, 0x7FF << 52  # In the bits of a DOUBLE.
_INTEGERS = (BIGINT.arrow, TIMESTAMP.arrow, DATE.arrow)
_ALL_VALID = np.empty(0, bool)


@dataclass(frozen=True)
class Extreme(Reduction):
    """The row whose first column is least or greatest, of those in which it is not NULL.

    Of equal rows the least is the first and the greatest is the last.
    """

    columns: tuple[SqlType, ...]
    greatest: bool

    @property
    def types(self) -> tuple[SqlType, ...]:
        return self.columns

    def start(self, values: Columns, groups: Grouping) -> Columns:
        return self.merge(values, groups)

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        key = states[0]
        if len(states) == 1 and key.type in _INTEGERS:
            return [self._of_integers(key, groups.known(key))]
        ids = groups.known(key).ids.view(np.uint32)
        rows = np.full(groups.count + 1, -1)
        if cols.is_text(key):
            _best_texts(ids, *cols.text_parts(key), self.greatest, rows)
        else:
            is_double = key.type == pa.float64()
            keys = cols.numbers(key).view(np.int64) if is_double else _order_of(key)
            _best_rows(ids, keys, is_double, self.greatest, rows)
        return _picked(states, rows[:-1])

    def _of_integers(self, key: pa.Array, groups: Grouping) -> pa.Array:
        """Equal ones cannot be told apart, so no row need be remembered."""
        pick, values = np.maximum if self.greatest else np.minimum, cols.numbers(key)
        if groups.runs:
            values, groups = pick.reduceat(values, groups.runs.edges[:-1]), groups.runs.groups
        best = groups.accumulators(np.int64)
        best.fill(-_MAGNITUDE - 1 if self.greatest else _MAGNITUDE)
        _best_integers(
            groups.slots, read_only(values.astype(np.int64, copy=False)), self.greatest, best
        )
        return cols.from_numbers(groups.totals(best, pick), key.type, groups.occupied)

    def slide(self, states: Columns, starts: Vector, stops: Vector) -> Columns:
        valid = cols.validity(states[0])
        known = _ALL_VALID if valid is None else valid
        rows = _slide_best(_order_of(states[0]), known, self.greatest, starts, stops)
        return _picked(states, rows)


@dataclass(frozen=True)
class First(Reduction):
    """The first value that is not NULL."""

    value: SqlType

    @property
    def types(self) -> tuple[SqlType, ...]:
        return (self.value,)

    def start(self, values: Columns, groups: Grouping) -> Columns:
        rows = np.full(groups.count + 1, -1)
        _first_rows(groups.known(values[0]).ids.view(np.uint32), rows)
        return _picked(values, rows[:-1])

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return self.start(states, groups)


def _picked(columns: Columns, rows: Vector) -> Columns:
    return [cols.decoded(cols.take_or_null(column, rows)) for column in columns]


def _order_of(key: pa.Array) -> Vector:
    ordered = (
        integers_of(key)
        if pa.types.is_primitive(key.type) and key.type != pa.null()
        else ranks(key)
    )
    return read_only(ordered.astype(np.int64, copy=False))


@kernel
def _first_rows(ids: Vector, rows: Vector) -> None:
    for row in range(len(ids) - 1, -1, -1):
        rows[ids[np.uint64(row)]] = row


@leaf_kernel
def _best_integers(slots: Vector, values: Vector, greatest: bool, best: Vector) -> None:
    for row in range(len(slots) if greatest else 0):
        best[slots[row]] = max(best[slots[row]], values[row])
    for row in range(0 if greatest else len(slots)):
        best[slots[row]] = min(best[slots[row]], values[row])


@kernel
def _best_rows(ids: Vector, keys: Vector, is_double: bool, greatest: bool, rows: Vector) -> None:
    best = np.full(len(rows), np.iinfo(np.int64).max)
    flip = -np.int64(greatest)
    # Each tie keeps the row seen first, so that equal keys cost no stores.
    row, step = (len(ids) - 1, -1) if greatest else (0, 1)
    for _ in range(len(ids)):
        group, key = ids[np.uint64(row)], keys[np.uint64(row)]
        if is_double:
            magnitude = key & _MAGNITUDE
            key = _MAGNITUDE if magnitude > _INFINITY else -magnitude if key < 0 else magnitude
        key ^= flip
        if key < best[group] or rows[group] < 0:
            best[group], rows[group] = key, row
        row += step


@inline_kernel
def _compare(data: Vector, start: int, end: int, other: int, other_end: int) -> int:
    """Negative, zero or positive, as the first text is less, equal or greater."""
    while start + 8 <= end and other + 8 <= other_end:
        mine, theirs = load_word(data, start), load_word(data, other)
        if mine != theirs:
            return -1 if swap_bytes(mine) < swap_bytes(theirs) else 1
        start, other = start + 8, other + 8
    for at in range(min(end - start, other_end - other)):
        if data[start + at] != data[other + at]:
            return -1 if data[start + at] < data[other + at] else 1
    return (end - start) - (other_end - other)


@leaf_kernel
def _best_texts(ids: Vector, offsets: Vector, data: Vector, greatest: bool, rows: Vector) -> None:
    for row in range(len(ids)):
        best = rows[ids[row]]
        if best < 0 or greatest == (
            _compare(data, offsets[row], offsets[row + 1], offsets[best], offsets[best + 1]) >= 0
        ):
            rows[ids[row]] = row


@kernel
def _slide_best(
    keys: Vector, valid: Vector, greatest: bool, starts: Vector, stops: Vector
) -> Vector:
    """A queue holds the rows of the range that no later row beats."""
    rows = np.full(len(starts), -1)
    queue = np.empty(len(keys), np.int64)
    front = back = reached = 0
    for at in range(len(starts)):
        for row in range(reached, stops[at]):
            if not len(valid) or valid[row]:
                while back > front and greatest == (keys[row] >= keys[queue[back - 1]]):
                    back -= 1
                queue[back] = row
                back += 1
        reached = stops[at]
        while front < back and queue[front] < starts[at]:
            front += 1
        if front < back:
            rows[at] = queue[front]
    return rows
