"""Writes a table's segment: the basic encodings, with LZ4, sorted dictionaries and indexes."""

from __future__ import annotations

import array
from collections.abc import Callable
from itertools import pairwise

import lz4.block
import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector, leaf_kernel
from segments.keys import group_rows
from segments.metadata import ColumnStats
from segments.packing import BLOCK_ROWS
from segments.segment import format as fmt
from segments.segment.bounds import block_bounds, column_stats
from segments.segment.encoder import Encoder, Output, nearest_valid
from segments.sorting import order_by_code, text_ranks
from segments.types import MULTI_VALUE, VARCHAR, SqlType

_LZ4_TRIAL_BYTES = 4096
_RARE_SHARE = 16  # Reading all codes is as fast as a bitmap for a value in over 1 row of 16.
_MIN_ROWS_PER_BITMAP = 64
_MAX_RUN_SPREAD = 64  # Rows that lie further apart are not worth searching for runs.


class SegmentWriter(Output):
    def __init__(self, write: Callable[[bytes | memoryview], object], rows: int) -> None:
        super().__init__(write, rows)
        self.stats: dict[int, ColumnStats] = {}

    def add(self, column_id: int, sql_type: SqlType, column: pa.Array) -> None:
        encoder = _IndexingEncoder(self, sql_type, column)
        encoded = encoder.column(sql_type, column)
        self.describe(column_id, fmt.Stored(sql_type, encoded))
        self.stats[column_id] = column_stats(sql_type, column, encoded, encoder.dictionary)


class _IndexingEncoder(Encoder):
    """Serves one column."""

    def __init__(self, output: Output, sql_type: SqlType, column: pa.Array) -> None:
        super().__init__(output)
        self.dictionary: pa.Array | None = None
        self._indexed = sql_type in (VARCHAR, MULTI_VALUE)
        self._owners: Vector | None = None  # The row of each element of a multi-value string.
        if sql_type == MULTI_VALUE:
            self._owners = cols.rows_of(cols.list_parts(column)[0])

    def _compressed(self, raw: Vector, worthwhile: float) -> bytes | memoryview:
        trial = raw[len(raw) // 2 :][:_LZ4_TRIAL_BYTES]
        if len(lz4.block.compress(trial, store_size=False)) >= worthwhile * len(trial):
            return raw.data
        compressed: bytes = lz4.block.compress(raw, store_size=False)
        return compressed if len(compressed) < len(raw) else raw.data

    def _text_column(self, column: pa.Array, valid: Vector | None) -> fmt.Texts | fmt.Dictionary:
        coded = sorted_dictionary(column, valid)
        if coded is None:
            column = cols.decoded(column)
            texts = self._texts(column)
            if self._indexed:
                filled = column if valid is None else cols.take(column, nearest_valid(valid))
                texts.lows, texts.highs = block_bounds(filled)
            return texts
        codes, values = coded
        self.dictionary = values
        bitmaps = _bitmaps(codes, len(values), valid, self._owners) if self._indexed else None
        return fmt.Dictionary(
            self._integers(codes),
            len(values),
            self._texts(values),
            None if bitmaps is None else self._texts(bitmaps),
        )


@leaf_kernel
def _count_codes(codes: Vector, counts: Vector) -> None:
    for row in range(len(codes)):
        counts[np.uint32(codes[row])] += 1


def _counts(codes: Vector, size: int) -> Vector:
    counts = np.zeros(size, np.int64)
    _count_codes(cols.read_only(codes), counts)
    return counts


def sorted_dictionary(column: pa.Array, valid: Vector | None) -> tuple[Vector, pa.Array] | None:
    """Codes into the column's sorted, distinct values; None if too few values repeat."""
    if cols.is_dictionary(column) and len(column.dictionary) > len(column) // 2:
        column = cols.decoded(column)
    if not cols.is_dictionary(column):
        present = np.arange(len(column)) if valid is None else np.flatnonzero(valid)
        if len(present) > BLOCK_ROWS:
            # Random, because an even stride through sorted rows would meet each value once.
            size = max(len(present) // 16, BLOCK_ROWS)
            present = present[np.sort(np.random.default_rng(0).integers(0, len(present), size))]
            present = present[np.append(True, present[1:] != present[:-1])]
        if group_rows([cols.take(column, present)], len(present)).count > 0.75 * len(present):
            return None
        groups = group_rows([column], len(column))
        values = cols.take(column, groups.first_rows)
        column = cols.from_codes(groups.ids, values.fill_null(""), valid)
    if valid is not None:
        column = cols.take(column, nearest_valid(valid))
    used = np.flatnonzero(_counts(cols.numbers(column), len(column.dictionary)))
    ranked = text_ranks(*cols.text_parts(cols.take(column.dictionary, used)))
    _, firsts, new_codes = np.unique(ranked, return_index=True, return_inverse=True)
    recode = np.zeros(len(column.dictionary), np.int32)
    recode[used] = new_codes
    return cols.by_code(recode, column), cols.take(column.dictionary, used[firsts])


def _bitmaps(
    codes: Vector, count: int, valid: Vector | None, owners: Vector | None
) -> pa.Array | None:
    """The serialised rows of each rare value; None where an index would not pay."""
    if len(codes) < max(BLOCK_ROWS, count * _MIN_ROWS_PER_BITMAP):
        return None
    counts = _counts(codes if valid is None else codes[valid], count)
    # Multi-value strings have no zone maps and are dear to decode, so every value pays.
    rare = counts <= (len(codes) // _RARE_SHARE if owners is None else len(codes))
    if not rare.any():
        return None
    from pyroaring import BitMap

    if valid is None and rare.all():
        at = order_by_code(codes, count)[0]
    else:
        at = np.flatnonzero(rare[codes] if valid is None else rare[codes] & valid)
        at = at[order_by_code(codes[at], count)[0]]
    rows = array.array("I", (at if owners is None else owners[at]).astype(np.uint32).tobytes())

    def serialised(start: int, end: int) -> bytes:
        may_hold_runs = rows[end - 1] - rows[start] < _MAX_RUN_SPREAD * (end - start)
        return BitMap(rows[start:end], optimize=may_hold_runs).serialize()

    spans = pairwise(cols.offsets_from(counts * rare).tolist())
    return pa.array([serialised(a, b) if b > a else b"" for a, b in spans], pa.large_binary())
