"""Parquet, read a row group at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ingest.formats.base import Request, Units
from ingest.formats.tables import Contents, TableFormat, without_columns
from ingest.sources.files import File
from ingest.sources.local import Disk
from ingest.values.from_arrow import from_arrow, natural_type
from ingest.values.outcome import Rules
from segments import columns
from segments.batch import BATCH_ROWS
from segments.conditions import Zones
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, VARCHAR, SqlType

_WRITERS_SCHEMA = b"ARROW:schema"
_ORDERED = (BIGINT, FLOAT, DOUBLE, VARCHAR, BOOLEAN, DATE, TIMESTAMP)
_CODED_ROW_BYTES = 4.25  # A 16-bit code, and a small share of its dictionary.
_BATCH_BYTES = 64 << 20


class Parquet(TableFormat):
    def describe(self) -> str:
        return "parquet"

    def contents(self, file: File) -> Contents:
        footer = _footer(file)
        return Contents(footer.schema, footer.rows, footer.bytes_in_memory)

    def units(self, files: Sequence[File], count: int) -> Units:
        def zones_of(name: str, kind: SqlType) -> Zones | None:
            found = [_footer(file).zones(name, kind) for file in files if _footer(file).rows]
            return _joined(found) if found else None

        return replace(super().units(files, count), zones_of=zones_of)

    def batches(
        self, file: File, parts: Sequence[int], request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        footer = _footer(file)
        names = [name for name in footer.schema.names if request.wants(name)]
        if not names:
            for part in parts:
                yield part, without_columns(footer.rows[part])
            return
        on_disk = file.is_plain and isinstance(file.origin, Disk)  # Arrow then needs no Python.
        with file.open(seekable=True) as stream:
            reader = pq.ParquetReader()
            reader.open(
                pa.OSFile(os.fsencode(file.address)) if on_disk else stream,
                metadata=footer.metadata,
                read_dictionary=[footer.leaves[name][0] for name in names if footer.is_coded(name)],
                pre_buffer=file.origin.is_remote,
                buffer_size=0 if footer.has_small_groups else 1 << 20,
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
                arrow_extensions_enabled=True,
            )
            leaves = [leaf for name in names for leaf in footer.leaves[name]]
            for part in parts:
                left, rows = footer.rows[part], footer.batch_rows(part)
                for batch in reader.iter_batches(rows, [part], leaves, use_threads=False):
                    yield part, batch
                    left -= batch.num_rows
                if left:
                    raise ValueError(f"row group {part} has fewer rows than its footer says")


@dataclass(frozen=True, eq=False)
class _Footer:
    metadata: pq.FileMetaData
    schema: pa.Schema
    leaves: dict[str, list[int]]  # The Parquet columns that make up each field.

    @cached_property
    def groups(self) -> list[Any]:
        return [self.metadata.row_group(at) for at in range(self.metadata.num_row_groups)]

    @cached_property
    def rows(self) -> list[int]:
        return [group.num_rows for group in self.groups]

    @cached_property
    def bytes_in_memory(self) -> int:
        decoded = 8 * self.metadata.num_columns * sum(self.rows)
        return int(decoded + sum(group.total_byte_size for group in self.groups) // 2)

    @cached_property
    def has_small_groups(self) -> bool:
        return all(group.total_byte_size <= _BATCH_BYTES for group in self.groups)

    def batch_rows(self, part: int) -> int:
        """Equal batches, of at most `BATCH_ROWS` and fewer where rows are wide."""
        rows, size = self.rows[part], self.groups[part].total_byte_size
        count = max(-(-rows // BATCH_ROWS), size // _BATCH_BYTES, 1)
        return int(max(-(-rows // count), 1))

    def is_coded(self, name: str) -> bool:
        """Whether a text column has few values, judging by a row group in the middle."""
        if self.schema.field(name).type != pa.string():
            return False
        chunk = self.groups[len(self.groups) // 2].column(self.leaves[name][0])
        if not chunk.has_dictionary_page:
            return False
        return bool(chunk.total_uncompressed_size <= _CODED_ROW_BYTES * chunk.num_values)

    @lru_cache(maxsize=1 << 16)  # noqa: B019
    def zones(self, name: str, kind: SqlType) -> Zones:
        count = len(self.groups)
        unknown = pa.nulls(count, kind.arrow)
        zones = Zones(unknown, unknown, np.ones(count, bool), np.ones(count, bool))
        stored = self.schema.field(name).type if name in self.leaves else pa.null()
        if kind not in _ORDERED or natural_type(stored) != kind:
            return zones
        known = [group.column(self.leaves[name][0]).statistics for group in self.groups]
        nulls = np.array(
            [s.null_count if s is not None and s.has_null_count else -1 for s in known]
        )
        low, high = (_bounds(known, end, stored, kind) for end in ("min", "max"))
        if pa.types.is_floating(stored):
            high = unknown  # Statistics leave out NaN, which is above every number.
        return Zones(low, high, nulls != 0, nulls != np.array(self.rows))


def _bounds(known: Sequence[Any], end: str, stored: pa.DataType, kind: SqlType) -> pa.Array:
    """The least or the greatest value of each row group, converted as its rows will be."""
    unknown = pa.nulls(len(known), kind.arrow)
    if kind == VARCHAR and stored != pa.string():
        return unknown
    raw = kind in (DATE, TIMESTAMP, VARCHAR)
    values = [
        getattr(each, f"{end}_raw" if raw else end)
        if each is not None and each.has_min_max
        else None
        for each in known
    ]
    try:
        converted = from_arrow(pa.array(values, stored), kind, Rules())
    except pa.ArrowException:  # INT96, half floats, or text that its writer cut inside a character.
        return unknown
    usable = converted.misfits is None and converted.faults is None
    if kind in (FLOAT, DOUBLE):
        usable &= not np.isnan(columns.numbers(converted.column.drop_null())).any()
    return converted.column if usable else unknown


def _joined(zones: Sequence[Zones]) -> Zones:
    return Zones(
        pa.concat_arrays([each.low for each in zones]),
        pa.concat_arrays([each.high for each in zones]),
        np.concatenate([each.may_hold_null for each in zones]),
        np.concatenate([each.may_hold_value for each in zones]),
    )


@lru_cache(maxsize=1 << 14)
def _footer(file: File) -> _Footer:
    """A file's identity includes its version, so a remembered footer is never stale."""
    with file.open(seekable=True) as stream:
        size = stream.seek(0, 2)
        stream.seek(max(size - 8, 0))
        ending = stream.read(8)
        length = int.from_bytes(ending[:4], "little")
        if ending[4:] != b"PAR1" or length + 12 > size:
            raise ValueError("it does not end as Parquet does: it is cut short, or is not Parquet")
        stream.seek(size - 8 - length)
        tail = b"PAR1" + stream.read(length + 8)
        reader = _reader_of(tail)
        if _WRITERS_SCHEMA in (reader.metadata.metadata or {}):
            # Arrow would restore the writer's choice of string_view or dictionary over ours.
            before, _, after = tail.rpartition(bytes([len(_WRITERS_SCHEMA)]) + _WRITERS_SCHEMA)
            reader = _reader_of(
                before + bytes([len(_WRITERS_SCHEMA)]) + _WRITERS_SCHEMA.lower() + after
            )
    leaves: dict[str, list[int]] = {}
    for leaf, path in enumerate(reader.column_paths):
        leaves.setdefault(path[0], []).append(leaf)
    return _Footer(reader.metadata, reader.schema_arrow, leaves)


def _reader_of(tail: bytes) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    reader.open(
        pa.BufferReader(tail),
        coerce_int96_timestamp_unit="us",
        arrow_extensions_enabled=True,
    )
    return reader
