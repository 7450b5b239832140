"""Rows in the Arrow types that other libraries expect, where msq uses larger ones within."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from msq.plan.nodes import Fields
from segments import columns as cols
from segments.batch import Batch
from segments.types import JSON, TIMESTAMP, VARCHAR, SqlType

_MAX_BATCH_BYTES = 1 << 30  # Arrow's usual text and list types end at 2 GB.


@dataclass(frozen=True)
class ArrowOutput:
    names: tuple[str, ...]
    fields: Fields
    zone: str

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(
            pa.field(name, _public(field.type, self.zone), metadata={"sql_type": str(field.type)})
            for name, field in zip(self.names, self.fields, strict=True)
        )

    def record_batches(self, batch: Batch) -> list[pa.RecordBatch]:
        columns = [cols.decoded(batch[field.name]) for field in self.fields]
        return list(_record_batches(columns, self.schema)) if batch.rows else []


def unique_names(names: Sequence[str]) -> list[str]:
    """For readers that would keep one of two columns of a name. A repeat gets a suffix."""
    given, unique = set(names), dict[str, None]()
    for name in names:
        if name in unique:
            while name in unique or name in given:
                name += "_"
        unique[name] = None
    return list(unique)


def _record_batches(columns: Sequence[pa.Array], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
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
    if sql_type.element is not None:
        return pa.list_(_public(sql_type.element, zone))
    if sql_type == TIMESTAMP:
        return pa.timestamp("us", zone)
    if sql_type == JSON:
        return pa.json_()
    if sql_type == VARCHAR:
        return pa.string()
    return pa.binary() if sql_type.arrow == pa.large_binary() else sql_type.arrow
