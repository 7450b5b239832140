"""DISTINCT over frames, from how far back each value last occurred."""

import numpy as np
import pyarrow as pa

from msq.operators.windows.blocks import Blocks
from segments import columns as cols
from segments.kernel import Vector, kernel
from segments.keys import KeyIndex, group_rows

NEVER = 1 << 62


class Repeats:
    """Remembers where each distinct value of the open partition was last seen.

    They are kept in a few indexes, each at least twice the size of the next.
    """

    def __init__(self) -> None:
        self._rows = 0
        self._partition = -1
        self._indexes: list[tuple[pa.Array, KeyIndex, Vector]] = []

    def gaps(self, partitions: pa.Array, values: pa.Array) -> Vector:
        """The distance to the previous equal value in the partition, or at least NEVER."""
        numbers, positions = cols.numbers(partitions), self._rows + np.arange(len(values))
        groups = group_rows([partitions, values], len(values))
        owners, distinct = numbers[groups.first_rows], cols.take(values, groups.first_rows)
        last = np.full(groups.count, -NEVER)
        carried = np.flatnonzero(owners == self._partition)
        gaps = np.empty(len(values), np.int64)
        homes = []
        for _, index, seen_at in self._indexes:
            found = index.lookup([cols.take(distinct, carried)], len(carried))
            known = found >= 0
            homes.append((seen_at, found[known], carried[known]))
            last[carried[known]], carried = seen_at[found[known]], carried[~known]
        is_new = last < 0
        _step_back(groups.ids, positions, last, gaps)
        for seen_at, places, repeated in homes:
            seen_at[places] = last[repeated]
        if numbers[-1] != self._partition:
            self._partition, self._indexes = numbers[-1], []
        fresh = np.flatnonzero(is_new & (owners == self._partition))
        self._remember(cols.decoded(cols.take(distinct, fresh)), last[fresh])
        self._rows += len(values)
        return gaps

    def _remember(self, values: pa.Array, seen_at: Vector) -> None:
        while self._indexes and len(self._indexes[-1][0]) < 2 * len(values):
            older, _, older_at = self._indexes.pop()
            values, seen_at = cols.concat([older, values]), np.concatenate([older_at, seen_at])
        if len(values):
            self._indexes.append((values, KeyIndex([values], len(values)), seen_at))


@kernel
def _step_back(ids: Vector, positions: Vector, last: Vector, gaps: Vector) -> None:
    for row in range(len(ids)):
        gaps[row] = positions[row] - last[ids[row]]
        last[ids[row]] = positions[row]


def distinct_counts(blocks: Blocks, gaps: str, starts: Vector, stops: Vector) -> Vector:
    """A row counts in the frames that hold it but not the previous equal one, which are adjacent.

    A row with a gap of 0 counts in none.
    """
    changes = np.zeros(len(starts) + 1, np.int64)
    overlaps = (blocks.edges[1:] > starts[0]) & (blocks.edges[:-1] < stops[-1])
    for at in np.flatnonzero(overlaps).tolist():
        _mark_frames(
            blocks.edges[at], cols.numbers(blocks.column(at, gaps)), starts, stops, changes
        )
    return np.cumsum(changes[:-1])


@kernel
def _mark_frames(base: int, gaps: Vector, starts: Vector, stops: Vector, changes: Vector) -> None:
    entered = left = 0
    for row in range(len(gaps)):
        position = base + row
        while entered < len(stops) and stops[entered] <= position:
            entered += 1
        while left < len(starts) and starts[left] <= position:
            left += 1
        previous = position - gaps[row]
        if entered < left and starts[left - 1] > previous:
            first = entered
            if starts[first] <= previous:
                first += np.searchsorted(starts[first:left], previous, "right")
            changes[first] += 1
            changes[left] -= 1
