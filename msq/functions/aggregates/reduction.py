"""The mergeable states from which aggregates are made."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.grouping import Grouping
from segments import columns as cols
from segments.kernel import Vector, kernel
from segments.types import SqlType

Columns: TypeAlias = Sequence[pa.Array]


class Reduction(ABC):
    """Reduces each group to one row of state columns. Merging is associative, in row order.

    Subclasses are frozen dataclasses, so that aggregates which need the same state share it.
    """

    @property
    @abstractmethod
    def types(self) -> tuple[SqlType, ...]: ...

    @property
    def width(self) -> float:
        """About how many values one state can hold."""
        return 1

    @abstractmethod
    def start(self, values: Columns, groups: Grouping) -> Columns: ...

    @abstractmethod
    def merge(self, states: Columns, groups: Grouping) -> Columns: ...

    def slide(self, states: Columns, starts: Vector, stops: Vector) -> Columns:
        """Merge each range of states. Neither starts nor stops decrease.

        Pivots cut the states into runs such that every range is the tail of one run and the head
        of the next, so the work does not grow with the ranges' width and nothing is subtracted.
        """
        rows = np.arange(len(states[0]))
        pivots = pivots_of(starts, stops)
        cuts = np.concatenate([[0], pivots, [len(rows)]])
        lengths = np.diff(cuts)
        pieces, ranges = [], []
        if len(tailed := np.flatnonzero(starts < pivots)):
            tails = self._scan(states, np.repeat(cuts[1:], lengths) - 1 - rows, backward=True)
            pieces.append(taken(tails, starts[tailed]))
            ranges.append(tailed)
        headed = np.flatnonzero(pivots < stops)
        depths = rows - np.repeat(cuts[:-1], lengths)
        heads = self._scan(states, depths, backward=False) if len(headed) else states
        return self._merge_pieces(
            [*pieces, taken(heads, stops[headed] - 1)], [*ranges, headed], len(starts)
        )

    def _scan(self, states: Columns, depths: Vector, *, backward: bool) -> Columns:
        """Merge each state with the `depth` states before it, or after it, by scanning pairs."""
        odd = np.flatnonzero(depths & 1)
        if not len(odd):
            return states
        members = (odd[:, None] + ([0, 1] if backward else [-1, 0])).ravel()
        pairs = self.merge(taken(states, members), Grouping.of_lengths(np.full(len(odd), 2)))
        pairs = self._scan(pairs, depths[odd] >> 1, backward=backward)
        even = np.flatnonzero(~depths & 1)
        inner = even[depths[even] > 0]
        neighbours = np.cumsum(depths & 1)[inner] - (not backward)
        pieces = [pairs, taken(pairs, neighbours), taken(states, even)]
        step = -1 if backward else 1
        return self._merge_pieces(pieces[::step], [odd, inner, even][::step], len(depths))

    def _merge_pieces(self, pieces: list[Columns], ids: list[Vector], count: int) -> Columns:
        return self.merge(stacked(pieces), Grouping(np.concatenate(ids).astype(np.int32), count))


def taken(columns: Columns, rows: Vector) -> Columns:
    return [cols.take(column, rows) for column in columns]


def stacked(pieces: Sequence[Columns]) -> Columns:
    return [cols.concat(columns) for columns in zip(*pieces, strict=True)]


def range_sums(values: Vector, starts: Vector, stops: Vector) -> Vector:
    """The sum of each range of integers."""
    running = cols.offsets_from(values)
    sums: Vector = running[stops] - running[starts]
    return sums


@kernel
def pivots_of(starts: Vector, stops: Vector) -> Vector:
    """A place within each range, such that no other pivot lies strictly inside it."""
    pivots = np.empty(len(starts), np.int64)
    pivot = -1
    for at in range(len(starts)):
        if starts[at] > pivot:
            pivot = stops[at]
        pivots[at] = pivot
    return pivots
