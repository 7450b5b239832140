"""A statement's rows and report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from msq.plan.nodes import Fields
from msq.report import Report
from segments import columns as cols
from segments.batch import Batch
from segments.types import JSON, TIMESTAMP, VARCHAR, SqlType

if TYPE_CHECKING:
    from msq.cluster.controller import Reply

_MAX_BATCH_BYTES = 1 << 30  # Arrow's usual text and list types end at 2 GB.


@dataclass(frozen=True)
class Result:
    report: Report
    names: tuple[str, ...]
    _fields: Fields
    _batches: Sequence[Batch]
    _zone: str

    @staticmethod
    def of(reply: Reply, batches: Sequence[Batch], zone: str) -> Result:
        # Decoded now, because the files that the rows lie in are about to be released.
        rows = [batch.materialized() for batch in batches]
        return Result(reply.report, reply.names, reply.fields, rows, zone)

    def __repr__(self) -> str:
        return f"<msq.Result: {self.row_count:,} rows of ({', '.join(self.names)})>"

    @property
    def row_count(self) -> int:
        return sum(batch.rows for batch in self._batches)

    @property
    def schema(self) -> pa.Schema:
        """Each field's metadata has its `sql_type`."""
        return pa.schema(
            pa.field(name, _public(field.type, self._zone), metadata={"sql_type": str(field.type)})
            for name, field in zip(self.names, self._fields, strict=True)
        )

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def batches(self) -> Iterator[pa.RecordBatch]:
        schema = self.schema
        for batch in self._batches:
            columns = [cols.decoded(batch[field.name]) for field in self._fields]
            yield from _record_batches(columns, schema)


def _record_batches(columns: list[pa.Array], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    rows = len(columns[0])
    if rows > 1 and max(map(cols.size_of, columns)) > _MAX_BATCH_BYTES:
        for start, length in ((0, rows // 2), (rows // 2, rows - rows // 2)):
            halves = [pa.concat_arrays([column.slice(start, length)]) for column in columns]
            yield from _record_batches(halves, schema)
        return
    public = [
        column if column.type == kind else column.cast(kind)
        for column, kind in zip(columns, schema.types, strict=True)
    ]
    yield pa.record_batch(public, schema=schema)


def _public(sql_type: SqlType, zone: str) -> pa.DataType:
    """The Arrow type that other libraries expect, where msq uses a larger one within."""
    if sql_type.element is not None:
        return pa.list_(_public(sql_type.element, zone))
    if sql_type == TIMESTAMP:
        return pa.timestamp("us", zone)
    if sql_type == JSON:
        return pa.json_()
    if sql_type == VARCHAR:
        return pa.string()
    return pa.binary() if sql_type.arrow == pa.large_binary() else sql_type.arrow
