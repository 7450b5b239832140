"""The unit in which rows flow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from msgspec import Struct

from segments import columns
from segments.bitmaps import true_rows
from segments.kernel import Vector
from segments.types import SqlType

BATCH_ROWS = 1 << 17  # Large enough to hide Python's cost, small enough to stay in cache.
_ONE_THREAD = pa.ipc.IpcWriteOptions(use_threads=False, allow_64bit=True)


class Batch(Struct, frozen=True, eq=False):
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

    @staticmethod
    def from_ipc(stream: pa.Buffer | bytes) -> Batch:
        """Without copying."""
        record = pa.ipc.open_stream(stream).read_next_batch()
        return Batch(dict(zip(record.schema.names, record.columns, strict=True)), record.num_rows)

    def write_ipc(self, sink: pa.NativeFile) -> None:
        # A large dictionary that few rows use would be written again with each of them.
        arrays = {
            name: columns.decoded(column)
            if columns.is_dictionary(column) and len(column.dictionary) > self.rows
            else column
            for name, column in self.columns.items()
        }
        record = pa.record_batch(arrays or {"": pa.nulls(self.rows)})
        record = record if arrays else record.select([])
        with pa.ipc.new_stream(sink, record.schema, options=_ONE_THREAD) as writer:
            writer.write_batch(record)

    def __reduce__(self) -> tuple[Callable[..., Batch], tuple[object, ...]]:
        if not self.columns:
            return Batch, ({}, self.rows)
        # A pickled Arrow slice would carry the whole of its buffers.
        sink = pa.BufferOutputStream()
        self.write_ipc(sink)
        return Batch.from_ipc, (sink.getvalue().to_pybytes(),)

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    @property
    def nbytes(self) -> int:
        return sum(map(columns.size_of, self.columns.values()))

    def select(self, names: Iterable[str]) -> Batch:
        return Batch({name: self.columns[name] for name in names}, self.rows)

    def materialized(self) -> Batch:
        """With any lazy columns made, so that it can outlive what they are made from."""
        return self.select(self.columns)

    def with_columns(self, added: Mapping[str, pa.Array]) -> Batch:
        return Batch({**self.columns, **added}, self.rows)

    def take(self, rows: Vector) -> Batch:
        taken = {name: columns.take(column, rows) for name, column in self.columns.items()}
        return Batch(taken, len(rows))

    def filter(self, keep: Vector) -> Batch:
        rows = true_rows(keep)
        return self if len(rows) == self.rows else self.take(rows)

    def slice(self, start: int, stop: int) -> Batch:
        stop = min(stop, self.rows)
        if start == 0 and stop == self.rows:
            return self
        count = max(stop - start, 0)
        return Batch({n: column.slice(start, count) for n, column in self.columns.items()}, count)

    def pieces(self, rows: int = BATCH_ROWS) -> Iterator[Batch]:
        return (self.slice(start, start + rows) for start in range(0, self.rows, rows))


@dataclass(frozen=True, slots=True, eq=False)
class LazyColumns(Mapping[str, pa.Array]):
    """Columns that are made each time they are asked for, so that few are in memory at once."""

    names: Collection[str]
    make: Callable[[str], pa.Array]

    def __getitem__(self, name: str) -> pa.Array:
        return self.make(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
