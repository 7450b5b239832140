"""Encodes columns, one at a time, into a segment file."""

from __future__ import annotations

import array
from collections.abc import Callable
from itertools import pairwise

import lz4.block
import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from segments import columns as cols
from segments.kernel import Vector, kernel
from segments.keys import float_order, group_rows
from segments.metadata import ColumnStats
from segments.packing import BLOCK_ROWS, pack
from segments.segment import format as fmt
from segments.segment.bounds import block_bounds, column_stats
from segments.sorting import sort_order, text_ranks
from segments.types import MULTI_VALUE, VARCHAR, SqlType

_MAX_DECIMALS = 12
_LZ4_TRIAL_BYTES = 4096
_RARE_SHARE = 16  # Reading all codes is as fast as a bitmap for a value in over 1 row of 16.
_MIN_ROWS_PER_BITMAP = 64


class SegmentWriter:
    def __init__(self, write: Callable[[bytes | memoryview], object], rows: int) -> None:
        self._write = write
        self._footer = fmt.Footer(rows, {})
        self.size = 0
        self.stats: dict[int, ColumnStats] = {}
        self._append(fmt.MAGIC)

    def add(self, column_id: int, sql_type: SqlType, column: pa.Array) -> None:
        encoded, dictionary = self._column(sql_type, column)
        self.stats[column_id] = column_stats(sql_type, column, encoded, dictionary)
        stored = msgspec.msgpack.encode(fmt.Stored(sql_type, encoded))
        self._footer.columns[column_id] = msgspec.Raw(stored)

    def finish(self) -> None:
        footer = msgspec.msgpack.encode(self._footer)
        checksum = xxhash.xxh3_64_intdigest(footer)
        self._append(footer)
        self._append(fmt.TRAILER.pack(len(footer), checksum, fmt.FORMAT_VERSION, fmt.MAGIC))

    def _append(self, data: bytes | memoryview) -> None:
        self._write(data)
        self.size += len(data)

    def _extent(self, raw: Vector, worthwhile: float) -> fmt.Extent:
        """LZ4 is used if a trial on a little of the data shrinks it to this share."""
        data: bytes | memoryview = raw.data
        trial = raw[len(raw) // 2 :][:_LZ4_TRIAL_BYTES]
        if len(lz4.block.compress(trial, store_size=False)) < worthwhile * len(trial):
            data = min(data, lz4.block.compress(raw, store_size=False), key=len)
        extent = fmt.Extent(self.size, len(data), len(raw), xxhash.xxh3_64_intdigest(data))
        self._append(data)
        return extent

    def _column(
        self, sql_type: SqlType, column: pa.Array, owners: Vector | None = None
    ) -> tuple[fmt.Encoded, pa.Array | None]:
        """Also gives the sorted dictionary, if any. `owners` are the rows that elements are in."""
        if column.null_count == len(column):
            return fmt.Encoded(None, None), None
        valid = cols.validity(column)
        nulls = None if valid is None else self._integers(valid)
        if sql_type.element is not None:
            offsets, items = cols.list_parts(column)
            indexed = sql_type == MULTI_VALUE
            rows = np.repeat(np.arange(len(column)), np.diff(offsets)) if indexed else None
            elements, dictionary = self._column(sql_type.element, items, rows)
            return fmt.Encoded(fmt.Lists(self._lengths(offsets), elements), nulls), dictionary
        if cols.is_dictionary(column) or cols.is_text(column):
            coded = sorted_dictionary(column, valid)
            if coded is None:
                return fmt.Encoded(self._plain(sql_type, cols.decoded(column), valid), nulls), None
            codes, values = coded
            indexed = sql_type == VARCHAR and (
                owners is not None or len(codes) == self._footer.rows
            )
            bitmaps = _bitmaps(codes, len(values), valid, owners) if indexed else None
            layout = fmt.Dictionary(
                self._integers(codes),
                len(values),
                self._texts(values),
                None if bitmaps is None else self._texts(bitmaps),
            )
            return fmt.Encoded(layout, nulls), values
        numbers = cols.numbers(column) if valid is None else cols.numbers(column)[_nearest(valid)]
        encode = self._floats if numbers.dtype.kind == "f" else self._integers
        return fmt.Encoded(encode(numbers), nulls), None

    def _integers(self, values: Vector) -> fmt.Integers:
        frames, pages = [], []
        for start in range(0, len(values), fmt.PAGE_ROWS):
            page_frames, packed = pack(values[start : start + fmt.PAGE_ROWS])
            frames.append(page_frames.tobytes())
            # Packed values can be read where they lie, so LZ4 has to save a lot to pay.
            pages.append(self._extent(packed, worthwhile=0.6))
        return fmt.Integers(b"".join(frames), pages)

    def _floats(self, values: Vector) -> fmt.Floats:
        scaled = np.empty(len(values), np.int64)
        for decimals in range(_MAX_DECIMALS + 1):
            factor = 10.0**decimals
            if _scale(values[:512], factor, scaled) and _scale(values, factor, scaled):
                return fmt.Floats(self._integers(scaled), decimals)
        return fmt.Floats(self._integers(float_order(values)), None)

    def _lengths(self, offsets: Vector) -> fmt.Lengths:
        starts = np.append(offsets[:-1:BLOCK_ROWS], offsets[-1]) - offsets[0]
        return fmt.Lengths(self._integers(np.diff(offsets)), starts.tolist())

    def _texts(self, column: pa.Array) -> fmt.Texts:
        offsets, data = cols.text_parts(column)
        data = data[offsets[0] : offsets[-1]]
        chunks = [
            self._extent(data[start : start + fmt.CHUNK_BYTES], worthwhile=1.0)
            for start in range(0, len(data), fmt.CHUNK_BYTES)
        ]
        return fmt.Texts(self._lengths(offsets), chunks)

    def _plain(self, sql_type: SqlType, column: pa.Array, valid: Vector | None) -> fmt.Texts:
        texts = self._texts(column)
        if sql_type == VARCHAR:
            filled = column if valid is None else cols.take(column, _nearest(valid))
            texts.lows, texts.highs = block_bounds(filled)
        return texts


def _nearest(valid: Vector) -> Vector:
    """For each row, itself or a row nearby that is not NULL, so that NULLs widen no frame."""
    return np.maximum.accumulate(np.where(valid, np.arange(len(valid)), valid.argmax()))


@kernel
def _scale(values: Vector, factor: float, scaled: Vector) -> bool:
    """Whether dividing the scaled integers by the factor gives back every value's very bits."""
    wrong = 0
    for row in range(len(values)):
        value = values[row]
        whole = np.rint(value * factor)
        fits = abs(whole) < 2.0**52
        scaled[row] = np.int64(whole if fits else 0.0)
        negative_zero = (value == 0) & (np.copysign(1.0, value) < 0)
        wrong += (values.dtype.type(whole / factor) != value) | negative_zero | (not fits)
    return wrong == 0


@kernel
def _count_codes(codes: Vector, counts: Vector) -> None:
    for row in range(len(codes)):
        counts[np.uint32(codes[row])] += 1


def _counts(codes: Vector, size: int) -> Vector:
    counts = np.zeros(size, np.int64)
    _count_codes(cols.numbers(cols.from_numbers(codes, pa.int32())), counts)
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
        column = cols.take(column, _nearest(valid))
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

    at = np.flatnonzero(rare[codes] if valid is None else rare[codes] & valid)
    at = at[sort_order([cols.from_numbers(codes[at], pa.int32())], len(at))]
    rows = (at if owners is None else owners[at]).astype(np.uint32)
    bitmaps = [
        BitMap(array.array("I", rows[start:end].tobytes())).serialize() if end > start else b""
        for start, end in pairwise(cols.offsets_from(counts * rare).tolist())
    ]
    return pa.array(bitmaps, pa.large_binary())
