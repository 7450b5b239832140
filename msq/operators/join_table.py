"""A join's hash table: the build rows, found by key."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from msq.functions import Evaluator
from msq.operators.join_bounds import BoundedRows
from msq.plan.nodes import JoinKey
from msq.plan.physical import BuildSide
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.bitmaps import true_rows
from segments.code_sort import CodeSort
from segments.errors import Error
from segments.kernel import Vector, leaf_kernel
from segments.keys import KeyIndex
from segments.lazy import lazy

_FEW_CANDIDATES = 16  # For each probe row. Testing so many costs less than searching among them.


class JoinTable:
    """Tasks share a table, so each passes its own evaluator."""

    def __init__(self, batches: Sequence[Batch], side: BuildSide, evaluator: Evaluator) -> None:
        types = {field.name: field.type for field in side.rows.fields}
        self.rows = Batch.concat(batches) if batches else Batch.empty(types)
        self.row_bytes = self.rows.nbytes / max(self.rows.rows, 1)
        self._lookups = [_Lookup(self.rows, keys, side, evaluator) for keys in side.lookups]

    def has_key(self, batch: Batch, evaluator: Evaluator) -> Vector:
        [lookup] = self._lookups
        return lookup.find(batch, evaluator) >= 0

    def pairs(
        self, batch: Batch, evaluator: Evaluator, settled: Vector | None
    ) -> Iterator[tuple[Vector, Vector]]:
        """The probe and build rows that may match, each pair once, in pieces in probe order.

        The caller may mark rows in `settled` as it goes, and is then spared most of their pairs.
        """
        earlier: list[tuple[Vector, Vector]] = []
        for lookup in self._lookups:
            groups = lookup.find(batch, evaluator)
            for probe, build in lookup.pairs(batch, groups, evaluator, settled):
                for probe_groups, build_groups in earlier:
                    new = probe_groups[probe] != build_groups[build]
                    probe, build = probe[new], build[new]
                yield probe, build
            earlier.append((groups, lookup.groups.ids))


class _Lookup:
    def __init__(
        self, rows: Batch, keys: Sequence[JoinKey], side: BuildSide, evaluator: Evaluator
    ) -> None:
        self._rows, self._keys, self._bounds = rows, keys, side.bounds
        self._index = KeyIndex(evaluator.evaluate_all((key.right for key in keys), rows), rows.rows)
        self.groups = self._index.groups

    def find(self, batch: Batch, evaluator: Evaluator) -> Vector:
        """Each probe row's group of build rows, or -1."""
        if not self._rows.rows:  # Then a key that can fail is not computed.
            return np.full(batch.rows, -1)
        columns = evaluator.evaluate_all((key.left for key in self._keys), batch)
        groups = self._index.lookup(columns, batch.rows)
        for key, column in zip(self._keys, columns, strict=True):
            if not key.nulls_equal and (valid := cols.validity(column)) is not None:
                groups[~valid] = -1
        return groups

    def pairs(
        self, batch: Batch, groups: Vector, evaluator: Evaluator, settled: Vector | None
    ) -> Iterator[tuple[Vector, Vector]]:
        probe = true_rows(groups >= 0)
        groups = groups if len(probe) == len(groups) else groups[probe]
        if self.groups.count == self._rows.rows:  # Then each group's number is its row's.
            yield probe, groups
            return
        order, offsets = self._rows_by_group
        starts, stops = offsets[groups], offsets[1:][groups]
        many = self._bounds and (stops - starts).sum() > _FEW_CANDIDATES * len(probe)
        if many and (bounded := self._bounded_rows):
            # If a bound fails on some row, only the condition can tell whether it is reached.
            with suppress(Error):
                limits = evaluator.evaluate_all((bound.probe for bound in self._bounds), batch)
                bounded.narrow([cols.take(each, probe) for each in limits], groups, starts, stops)
                order = bounded.order
        if settled is None:
            yield from _spanned(probe, starts, stops, order)
            return
        width = _FEW_CANDIDATES
        while len(left := np.flatnonzero((starts < stops) & ~settled[probe])):
            probe, starts, stops = probe[left], starts[left], stops[left]
            yield from _spanned(probe, starts, np.minimum(starts + width, stops), order)
            starts, width = starts + width, 2 * width

    @lazy
    def _rows_by_group(self) -> tuple[Vector, Vector]:
        sort = CodeSort(self.groups.ids, self.groups.count)
        return sort.order.astype(np.int64), cols.offsets_from(sort.sizes)

    @lazy
    def _bounded_rows(self) -> BoundedRows | None:
        try:
            values = Evaluator().evaluate_all((bound.build for bound in self._bounds), self._rows)
        except Error:
            return None
        return BoundedRows(self._bounds, values, self.groups.ids)


def _spanned(
    rows: Vector, starts: Vector, stops: Vector, order: Vector
) -> Iterator[tuple[Vector, Vector]]:
    """Each row with each build row in its span of `order`, a bounded number at a time."""
    at = skip = 0
    while at < len(rows):
        probe, build = np.empty(BATCH_ROWS, np.int64), np.empty(BATCH_ROWS, np.int64)
        count, at, skip = _next_pairs(rows, starts, stops, order, at, skip, probe, build)
        yield probe[:count], build[:count]


@leaf_kernel
def _next_pairs(
    rows: Vector,
    starts: Vector,
    stops: Vector,
    order: Vector,
    at: int,
    skip: int,
    probe: Vector,
    build: Vector,
) -> tuple[int, int, int]:
    """Fill the buffers from the `skip`th pair of span `at`. Gives the count and where to resume."""
    count = 0
    while at < len(rows):
        for place in range(starts[at] + skip, stops[at]):
            if count == len(probe):
                return count, at, place - starts[at]
            probe[count], build[count] = rows[at], order[place]
            count += 1
        at, skip = at + 1, 0
    return count, at, 0
