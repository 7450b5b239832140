"""Which group each row belongs to, and what the reductions want to know about that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.bitmaps import true_rows
from segments.kernel import Vector, kernel, read_only
from segments.lazy import lazy

LANE_BITS = 3
_FEW_GROUPS = 256


class Runs(NamedTuple):
    """Reducing each run first needs no accumulators, and the loop vectorises."""

    edges: Vector  # Where each run starts, and the last one ends. None is empty.
    groups: Grouping  # Of the runs.


class Grouping:
    """Each row's group as an int32 below `count`. A group may have no rows.

    A row whose id is `count` itself is left out. Kernels give that id a spare accumulator, which
    is cheaper than a branch or a copy of the other rows.
    """

    runs: Runs | None = None  # If the rows come in long runs of one group, and none is left out.
    _known: tuple[pa.Array, Grouping] | None = None

    def __init__(self, ids: Vector, count: int, *, may_be_empty: bool = True) -> None:
        self.ids = ids
        self.count = count
        self._may_be_empty = may_be_empty

    @staticmethod
    def of_lengths(lengths: Vector) -> Grouping:
        """Groups of adjacent rows."""
        ids = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        groups = Grouping(ids, len(lengths))
        groups.sizes = lengths
        return groups

    def where(self, keep: Vector | None) -> Grouping:
        if keep is None:
            return self
        return Grouping(_left_out(self.ids, read_only(keep), self.count), self.count)

    def known(self, column: pa.Array) -> Grouping:
        """Without the rows in which the column is NULL."""
        if not column.null_count:
            return self
        if self._known is None or self._known[0] is not column:  # Several calls often share it.
            self._known = column, self.where(cols.validity(column))
        return self._known[1]

    def take(self, rows: Vector) -> Grouping:
        return Grouping(self.ids.take(rows), self.count)

    def known_rows(self, column: pa.Array) -> tuple[pa.Array, Grouping]:
        """Just the values that are in a group and not NULL, with their groups."""
        kept = self.known(column).ids < self.count
        if kept.all():
            return column, self
        rows = true_rows(kept)
        return cols.take(column, rows), self.take(rows)

    def spread(self, lists: pa.Array) -> tuple[pa.Array, Grouping]:
        """The elements of a column of lists, each in its row's group."""
        offsets, elements = cols.list_parts(lists)
        lengths = np.diff(offsets)
        owners = Grouping(np.repeat(self.ids, lengths), self.count)
        sizes = np.zeros(self.count + 1, np.int64)
        np.add.at(sizes, self.ids, lengths)
        owners.sizes = sizes[:-1]
        return elements, owners

    @lazy
    def lane_bits(self) -> int:
        """Few groups get several accumulators each, so that no addition waits for the last."""
        return LANE_BITS if self.count <= _FEW_GROUPS else 0

    @lazy
    def slots(self) -> Vector:
        """Each row's accumulator."""
        if not self.lane_bits:
            return self.ids.view(np.uint32)
        return _lanes(self.ids)

    def accumulators(self, dtype: type) -> Vector:
        return np.zeros((self.count + 1) << self.lane_bits, dtype)

    def totals(self, accumulators: Vector, add: np.ufunc = np.add) -> Vector:
        if self.lane_bits:
            accumulators = add.reduce(accumulators.reshape(-1, 1 << self.lane_bits), axis=1)
        return accumulators[: self.count]

    def least(self, values: Vector, ceiling: int) -> Vector:
        """Each group's least integer, if that is below the ceiling."""
        lows = np.full(self.count + 1, ceiling)
        np.minimum.at(lows, self.ids, values)
        return lows[:-1]

    @lazy
    def sizes(self) -> Vector:
        if self.count == 1:
            return np.array([len(self.ids) - np.count_nonzero(self.ids)], np.int64)
        counts = self.accumulators(np.int64)
        _count(self.slots, counts)
        return self.totals(counts)

    @property
    def occupied(self) -> Vector | None:
        """Whether each group has a row; None if all have."""
        return self.sizes > 0 if self._may_be_empty else None

    @lazy
    def offsets(self) -> Vector:
        return cols.offsets_from(self.sizes)

    @lazy
    def is_sorted(self) -> bool:
        return bool((self.ids[1:] >= self.ids[:-1]).all())

    def gathered(self, values: Vector) -> Vector:
        """Eight-byte values by group: those of g, as they came, from `offsets[g]` to the next."""
        if not self.is_sorted:
            words = read_only(values.view(np.int64))
            values = _bucket(self.ids, words, self.offsets.copy()).view(values.dtype)
        return read_only(values[: self.offsets[-1]])

    def arranged(self, column: pa.Array) -> pa.Array:
        """As `gathered`, for any column."""
        if self.is_sorted:
            return column.slice(0, self.offsets[-1])
        return cols.take(column, self.gathered(np.arange(len(column))))


class InRuns(Grouping):
    """Groups that all have rows, and whose ids are worked out only if they are needed."""

    runs: Runs

    def __init__(self, runs: Runs) -> None:
        self.runs, self.count, self._may_be_empty = runs, runs.groups.count, False

    @lazy
    def ids(self) -> Vector:
        return np.repeat(self.runs.groups.ids, np.diff(self.runs.edges))

    @lazy
    def sizes(self) -> Vector:
        lengths = self.runs.edges[1:] - self.runs.edges[:-1]
        return np.bincount(self.runs.groups.ids, lengths, self.count).astype(np.int64)


def one_group(rows: int) -> Grouping:
    """All the rows together, which a count can tell without looking at any."""
    whole = Grouping(np.zeros(min(rows, 1), np.int32), 1, may_be_empty=not rows)
    return InRuns(Runs(np.array([0, rows]), whole)) if rows else whole


@kernel
def _left_out(ids: Vector, keep: Vector, spare: int) -> Vector:
    kept = np.empty(len(ids), np.int32)
    for row in range(len(ids)):
        kept[row] = ids[row] + (spare - ids[row]) * (not keep[row])
    return kept


@kernel
def _lanes(ids: Vector) -> Vector:
    slots = np.empty(len(ids), np.uint32)
    for row in range(len(ids)):
        slots[row] = (ids[row] << LANE_BITS) | (row & ((1 << LANE_BITS) - 1))
    return slots


@kernel
def _count(slots: Vector, counts: Vector) -> None:
    for row in range(len(slots)):
        counts[slots[row]] += 1


@kernel
def _bucket(ids: Vector, values: Vector, places: Vector) -> Vector:
    gathered = np.empty(len(ids), np.int64)
    for row in range(len(ids)):
        group = np.uint32(ids[row])
        gathered[np.uint64(places[group])] = values[row]
        places[group] += 1
    return gathered
