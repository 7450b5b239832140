"""Writes a table's segments: the basic encodings, with LZ4, sorted dictionaries and indexes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import lz4.block
import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector
from segments.metadata import ColumnStats
from segments.packing import BLOCK_ROWS
from segments.segment import format as fmt
from segments.segment.dictionaries import Dictionaries, bitmaps, sorted_dictionaries
from segments.segment.encoder import Bytes, Encoder, Output, Unplaced
from segments.segment.spans import Spans
from segments.segment.statistics import Bounds, bound_blocks, dictionary_bounds, number_bounds
from segments.types import MULTI_VALUE, VARCHAR, SqlType

_LZ4_TRIAL_BYTES = 4096
_UNKNOWN = (None, None)


class EncodedColumn(NamedTuple):
    """One column of some segments, which is yet to be given its place in their files."""

    id: int
    type: SqlType
    encoded: Mapping[int, fmt.Encoded]
    extents: Mapping[int, Unplaced]
    stats: Mapping[int, ColumnStats]


class SegmentWriter(Output):
    def __init__(self, write: Callable[[Bytes], object], rows: int) -> None:
        super().__init__(write, rows)
        self.stats: dict[int, ColumnStats] = {}

    def add(self, column_id: int, sql_type: SqlType, column: pa.Array) -> None:
        self.place(encode(column_id, sql_type, column, Spans.of([self.rows])), 0)

    def place(self, column: EncodedColumn, segment: int) -> None:
        stored = fmt.Stored(column.type, column.encoded[segment])
        self._place(column.id, stored, column.extents[segment])
        self.stats[column.id] = column.stats[segment]


def encode(column_id: int, sql_type: SqlType, column: pa.Array, spans: Spans) -> EncodedColumn:
    encoder = _IndexingEncoder(sql_type, column, spans)
    encoded = encoder.column(sql_type, column, spans)
    bounds, distinct = encoder.bounds or number_bounds(sql_type, encoded), encoder.distinct
    stats = {
        at: ColumnStats(sql_type, *bounds.get(at, _UNKNOWN), nulls, distinct.get(at))
        for at, nulls in zip(spans.segments, _nulls(sql_type, column, spans).tolist(), strict=True)
    }
    return EncodedColumn(column_id, sql_type, encoded, encoder.extents, stats)


def _nulls(sql_type: SqlType, column: pa.Array, spans: Spans) -> Vector:
    nulls: Vector = spans.lengths - spans.count(cols.validity(column))
    if sql_type == MULTI_VALUE:
        # A filter sees an empty list, and any NULL element, as NULL.
        offsets, elements = cols.list_parts(column)
        nulls = spans.count(np.diff(offsets) == 0)
        nulls += _nulls(VARCHAR, elements, spans.at(offsets[spans.ends]))
    return np.minimum(nulls, spans.lengths)


class _IndexingEncoder(Encoder):
    def __init__(self, sql_type: SqlType, column: pa.Array, spans: Spans) -> None:
        super().__init__()
        self.bounds: Bounds = {}
        self.distinct: dict[int, int] = {}
        self._indexed = sql_type in (VARCHAR, MULTI_VALUE)
        self._owners: Vector | None = None  # The row of each element of a multi-value string.
        if sql_type == MULTI_VALUE:
            rows = np.concatenate([np.arange(length) for length in spans.lengths.tolist()])
            self._owners = rows.repeat(np.diff(cols.list_parts(column)[0]))

    def _compressor(self, raw: memoryview, worthwhile: float) -> Callable[[Bytes], Bytes] | None:
        trial = raw[len(raw) // 2 :][:_LZ4_TRIAL_BYTES]
        return _compressed if len(_compressed(trial)) < worthwhile * len(trial) else None

    def _text_column(
        self, column: pa.Array, valid: Vector | None, spans: Spans
    ) -> Mapping[int, fmt.Texts | fmt.Dictionary]:
        coded = sorted_dictionaries(column, valid, spans)
        if coded is None:
            column = cols.decoded(column)
            texts = self._texts(column, spans)
            if self._indexed:
                self.bounds = bound_blocks(column, valid, spans, texts)
            return texts
        self.distinct = {at: stop - start for at, start, stop in coded.spans}
        indexes = {}
        if self._indexed:
            self.bounds, indexes = dictionary_bounds(coded), self._indexes(coded, valid, spans)
        codes, values = self._integers(coded.codes, spans), self._texts(coded.values, coded.spans)
        return {
            at: fmt.Dictionary(codes[at], count, values[at], indexes.get(at))
            for at, count in self.distinct.items()
        }

    def _indexes(
        self, coded: Dictionaries, valid: Vector | None, spans: Spans
    ) -> dict[int, fmt.Texts]:
        large, found = spans.lengths >= BLOCK_ROWS, {}
        pairs = zip(spans.where(large), coded.spans.where(large), strict=True)
        for (at, start, stop), (_, first, last) in pairs:
            parts = (None if part is None else part[start:stop] for part in (valid, self._owners))
            rows = bitmaps(coded.codes[start:stop], coded.uses[first:last], *parts)
            if rows is not None:
                found.update(self._texts(rows, Spans([(at, 0, len(rows))])))
        return found


def _compressed(raw: Bytes) -> Bytes:
    compressed: bytes = lz4.block.compress(raw, store_size=False)
    return compressed if len(compressed) < len(raw) else raw
