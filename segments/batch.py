"""The unit in which rows flow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from segments import columns
from segments.kernel import Vector
from segments.types import SqlType

BATCH_ROWS = 1 << 17  # Large enough to hide Python's cost, small enough to stay in cache.


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """Named columns of one length. Unlike Arrow's, it is cheap to build and may have no column."""

    columns: Mapping[str, pa.Array]
    rows: int

    @staticmethod
    def empty(types: Mapping[str, SqlType]) -> Batch:
        return Batch({name: pa.nulls(0, kind.arrow) for name, kind in types.items()}, 0)

    @staticmethod
    def concat(batches: Sequence[Batch]) -> Batch:
        joined = {
            name: columns.concat([batch[name] for batch in batches]) for name in batches[0].columns
        }
        return Batch(joined, sum(batch.rows for batch in batches))

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def select(self, names: Iterable[str]) -> Batch:
        return Batch({name: self.columns[name] for name in names}, self.rows)

    def with_columns(self, added: Mapping[str, pa.Array]) -> Batch:
        return Batch({**self.columns, **added}, self.rows)

    def take(self, rows: Vector) -> Batch:
        taken = {name: columns.take(column, rows) for name, column in self.columns.items()}
        return Batch(taken, len(rows))

    def filter(self, keep: Vector) -> Batch:
        rows = np.flatnonzero(keep)
        return self if len(rows) == self.rows else self.take(rows)

    def slice(self, start: int, stop: int) -> Batch:
        stop = min(stop, self.rows)
        if start == 0 and stop == self.rows:
            return self
        count = max(stop - start, 0)
        return Batch({n: column.slice(start, count) for n, column in self.columns.items()}, count)

    def pieces(self, rows: int = BATCH_ROWS) -> Iterator[Batch]:
        return (self.slice(start, start + rows) for start in range(0, self.rows, rows))
