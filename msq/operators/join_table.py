"""A join's hash table: the build rows, found by key."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from msq.operators.context import TaskContext
from msq.plan.physical import BuildSide
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.kernel import Vector, leaf_kernel
from segments.keys import KeyIndex
from segments.sorting import order_by_code


class JoinTable:
    def __init__(self, batches: Sequence[Batch], side: BuildSide, task: TaskContext) -> None:
        types = {field.name: field.type for field in side.rows.fields}
        self.rows = Batch.concat(batches) if batches else Batch.empty(types)
        self._nulls_equal = side.nulls_equal
        self._index = KeyIndex(task.evaluator.evaluate_all(side.keys, self.rows), self.rows.rows)

    def find(self, keys: Sequence[pa.Array], rows: int) -> Vector:
        """Each probe row's group of build rows, or -1."""
        groups = self._index.lookup(keys, rows)
        for key, nulls_equal in zip(keys, self._nulls_equal, strict=True):
            if not nulls_equal and (valid := cols.validity(key)) is not None:
                groups[~valid] = -1
        return groups

    def pairs(self, groups: Vector) -> Iterator[tuple[Vector, Vector]]:
        """The probe and build rows with equal keys, in probe order, a bounded number at a time."""
        if self._index.groups.count == self.rows.rows:  # Then each group's number is its row's.
            probe = np.flatnonzero(groups >= 0)
            yield probe, groups if len(probe) == len(groups) else groups[probe]
            return
        order, offsets = self._rows_by_group
        row = skip = 0
        while row < len(groups):
            probe, build = np.empty(BATCH_ROWS, np.int64), np.empty(BATCH_ROWS, np.int64)
            count, row, skip = _next_pairs(groups, order, offsets, row, skip, probe, build)
            yield probe[:count], build[:count]

    @cached_property
    def _rows_by_group(self) -> tuple[Vector, Vector]:
        return order_by_code(self._index.groups.ids, self._index.groups.count)


@leaf_kernel
def _next_pairs(
    groups: Vector,
    order: Vector,
    offsets: Vector,
    row: int,
    skip: int,
    probe: Vector,
    build: Vector,
) -> tuple[int, int, int]:
    """Fill the buffers, from the `skip`th match of `row`. Gives the count, and where to resume."""
    count = 0
    while row < len(groups):
        group = groups[row]
        if group >= 0:
            for at in range(offsets[group] + skip, offsets[group + 1]):
                if count == len(probe):
                    return count, row, at - offsets[group]
                probe[count], build[count] = row, order[at]
                count += 1
        row, skip = row + 1, 0
    return count, row, 0
