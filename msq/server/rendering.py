"""Rows in Druid's result formats."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import msgspec
import pyarrow as pa

from ingest.errors import invalid
from msq.output.arrow import unique_names
from msq.output.prefetch import map_ahead
from msq.output.text_formats import csv_rows, json_cells, lines
from msq.server.records import ResultColumn
from segments import columns as cols
from segments.calendar import civil, zone_named
from segments.json.writing import joined, json_objects, to_json

Chunk: TypeAlias = bytes | memoryview

_CHUNK_ROWS = 1 << 15
_CHUNK_BYTES = 2 << 20
_MICROSECONDS_A_DAY = 86_400_000_000
_MEDIA_TYPES = {
    "object": "application/json",
    "array": "application/json",
    "objectLines": "text/plain",
    "arrayLines": "text/plain",
    "csv": "text/csv",
}
_NATIVE_TYPES = {
    **dict.fromkeys(("BIGINT", "BOOLEAN", "DATE", "TIMESTAMP"), "LONG"),
    **dict.fromkeys(("VARCHAR", "NULL"), "STRING"),
}


def columns_of(schema: pa.Schema) -> tuple[ResultColumn, ...]:
    return tuple(ResultColumn(field.name, field.metadata[b"sql_type"].decode()) for field in schema)


def sql_type_of(column: ResultColumn) -> str:
    return "ARRAY" if column.sql_type.endswith(" ARRAY") else column.sql_type


def native_type_of(column: ResultColumn) -> str:
    element, *arrays = column.sql_type.split(" ")
    return "ARRAY<" * len(arrays) + _NATIVE_TYPES.get(element, element) + ">" * len(arrays)


def format_named(name: str | None) -> str:
    for known in _MEDIA_TYPES:
        if known.lower() == ("object" if name is None else name.lower()):
            return known
    raise invalid(f'There is no resultFormat "{name}". Choose from {", ".join(_MEDIA_TYPES)}.')


@dataclass(frozen=True, slots=True)
class Rendering:
    format: str
    zone: str | None  # Of times as text. None writes them as milliseconds.
    stringifies_arrays: bool = True
    header: bool = False
    types_header: bool = False
    sql_types_header: bool = False

    def __post_init__(self) -> None:
        if (self.types_header or self.sql_types_header) and not self.header:
            raise invalid('"typesHeader" and "sqlTypesHeader" need "header" to be true.')

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES[self.format]

    def chunks(
        self, columns: Sequence[ResultColumn], batches: Iterable[pa.RecordBatch]
    ) -> Generator[Chunk]:
        is_one_array = self.format in ("object", "array")
        keys = unique_names([c.name for c in columns]) if self.format.startswith("object") else None

        def text_of(arrays: Sequence[pa.Array]) -> Chunk:
            if self.format == "csv":
                return csv_rows(arrays)
            cells = [json_cells(values) for values in arrays]
            if keys is not None:
                whole = json_objects(dict(zip(keys, cells, strict=True)), len(cells[0]))
                return self._finished(lines([whole], ""))
            filled = [cols.decoded(values).fill_null("null") for values in cells]
            filled[0] = joined("[", filled[0])
            filled[-1] = joined(filled[-1], "]")
            return self._finished(lines(filled, ","))

        def rows_of(batch: pa.RecordBatch) -> Chunk:
            return text_of(list(map(self._as_in_druid, batch.columns, columns)))

        def rows() -> Iterator[Chunk]:
            if self.header and keys is not None:
                header = dict(zip(keys, map(self._described, columns), strict=True))
                yield self._finished(msgspec.json.encode(header) + b"\n")
            elif self.header:
                yield text_of([pa.array(self._heading(column)) for column in columns])
            yield from map_ahead(rows_of, _sliced(batches))

        if not is_one_array:
            yield from rows()
            yield b"\n"
            return
        before = b"["
        for text in rows():
            yield before
            yield memoryview(text)[:-1]
            before = b","
        yield b"]\n" if before == b"," else b"[]\n"

    def _finished(self, json_lines: Chunk) -> Chunk:
        if self.format.endswith("Lines"):
            return json_lines
        text = bytes(json_lines).replace(b"\n", b",")
        # pydruid takes a string that ends in a backslash for one that goes on.
        return text.replace(b"\\\\", b"\\u005c") if b"\\" in text else text

    def _heading(self, column: ResultColumn) -> list[str]:
        return [column.name, *(self._described(column) or {}).values()]

    def _described(self, column: ResultColumn) -> dict[str, str] | None:
        native = {"type": native_type_of(column)} if self.types_header else {}
        return native | ({"sqlType": sql_type_of(column)} if self.sql_types_header else {}) or None

    def _as_in_druid(self, values: pa.Array, column: ResultColumn) -> pa.Array:
        is_array = sql_type_of(column) == "ARRAY"
        if is_array or column.sql_type in ("DATE", "TIMESTAMP"):
            values = self._with_druids_times(values)
        if is_array and not self.stringifies_arrays:
            return values
        is_complex = column.sql_type.startswith("COMPLEX")
        return to_json(values) if is_complex or pa.types.is_list(values.type) else values

    def _with_druids_times(self, values: pa.Array) -> pa.Array:
        kind = values.type
        if pa.types.is_list(kind):
            offsets = cols.offsets_from(cols.numbers(values.value_lengths().fill_null(0)))
            items = self._with_druids_times(values.flatten())
            return pa.LargeListArray.from_arrays(offsets, items, mask=values.is_null()).cast(
                pa.list_(items.type)
            )
        if not pa.types.is_temporal(kind) or (self.zone and pa.types.is_timestamp(kind)):
            return values
        valid = cols.validity(values)
        if pa.types.is_date(kind):
            local = civil.scaled(civil.filled(values, valid).astype("int64"), _MICROSECONDS_A_DAY)
            times = zone_named(self.zone or "UTC").to_instants(local)
        else:
            times = civil.filled(values.view(pa.timestamp("us")), valid)
        if self.zone is None:
            return cols.from_numbers(times // 1000, pa.int64(), valid)
        return cols.from_numbers(times, pa.timestamp("us"), valid).view(
            pa.timestamp("us", self.zone)
        )


def _sliced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        step = min(_CHUNK_ROWS, len(batch) * _CHUNK_BYTES // (batch.nbytes + 1) + 1)
        yield from (batch.slice(start, step) for start in range(0, len(batch), step))
