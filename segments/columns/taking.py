"""Makes a column of some rows of another."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments.columns.parts import (
    DTYPES,
    INT32,
    INT64,
    Flags,
    bitmap_of,
    from_codes,
    from_numbers,
    from_text_parts,
    is_dictionary,
    is_text,
    numbers,
    offsets_of,
    text_parts,
    truth,
    validity,
)
from segments.instructions import copy_bytes, copy_eight, prefetch
from segments.kernel import Vector, leaf_kernel, read_only
from segments.types import Value

_TAKE, _UNCHECKED = pc.get_function("take"), pc.TakeOptions(boundscheck=False)
_EVERY_ROW = np.frombuffer(b"", bool)
_FIRST_EIGHT = np.arange(8)
_PADDING = np.zeros(64, np.uint8)
_CACHED_ROWS = 1 << 21
_MIN_KERNEL_ROWS = 32  # Fewer are taken sooner by Arrow, and without waiting for numba to load.


def decoded(column: pa.Array) -> pa.Array:
    """The column without its dictionary, if it has one."""
    if not is_dictionary(column):
        return column
    return take_coded(column.dictionary, column.indices)


def from_list_parts(offsets: Vector, elements: pa.Array, valid: Flags | None = None) -> pa.Array:
    elements = decoded(elements)
    buffers = [bitmap_of(valid), pa.py_buffer(np.ascontiguousarray(offsets, np.int64))]
    kind = pa.large_list(elements.type)
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers, children=[elements])


def to_values(column: pa.Array) -> list[Value]:
    """Python values, for constants and statistics; never for rows."""
    column = decoded(column)
    if isinstance(column, pa.LargeListArray):
        return [tuple(to_values(row.values)) if row.is_valid else None for row in column]
    if pa.types.is_temporal(column.type):
        column = column.view(pa.from_numpy_dtype(DTYPES[column.type.id]))
    return list(column.to_pylist())


def take(column: pa.Array, rows: Vector) -> pa.Array:
    """The given rows, which must exist."""
    kind = INT32 if rows.dtype == np.int32 else INT64
    return take_coded(column, from_numbers(rows, kind))


def take_or_null(column: pa.Array, rows: Vector) -> pa.Array:
    """The given rows, with NULL for each negative row number."""
    return take_coded(column, from_numbers(rows, pa.int64(), rows >= 0))


def take_coded(column: pa.Array, rows: pa.Array) -> pa.Array:
    """The rows that a column of integers names, with NULL for its NULLs."""
    if column.null_count == len(column) and not is_dictionary(column):
        return pa.nulls(len(rows), column.type)
    is_list = isinstance(column, pa.LargeListArray)
    has_runs = is_list or is_text(column)
    is_mixed = 0 < column.null_count < len(column)
    if len(rows) - rows.null_count < _MIN_KERNEL_ROWS:
        return _TAKE.call([column, rows], _UNCHECKED)
    if not (has_runs or is_mixed):
        return _take_fixed(column, rows)
    valid = validity(rows)
    if column.null_count:
        known = _TAKE.call([column.is_valid(), rows], _UNCHECKED)
        if not has_runs:
            return _take_with_nulls(column, rows, known)
        valid = truth(known)
    starts, ends = np.empty(len(rows), np.int64), np.empty(len(rows) + 1, np.int64)
    wanted = _EVERY_ROW if valid is None else read_only(valid)
    longest = _place(offsets_of(column), numbers(rows), wanted, starts, ends)
    if not is_list:
        data = joined(text_parts(column)[1], starts, ends, longest)
        return from_text_parts(ends, data, valid, column.type)
    elements = column.values
    if not is_text(elements) or elements.null_count:
        return from_list_parts(ends, take(elements, runs(starts, ends)), valid)
    # A row's texts lie together, so they are copied as one.
    offsets, byte_ends = np.empty(ends[-1] + 9, np.int64), np.empty_like(ends)
    longest = _place_runs(offsets_of(elements), starts, ends, byte_ends, offsets)
    data = joined(text_parts(elements)[1], starts, byte_ends, longest)
    return from_list_parts(ends, from_text_parts(offsets[:-8], data, kind=elements.type), valid)


def _take_fixed(column: pa.Array, rows: pa.Array) -> pa.Array:
    """From a column that is too long for the cache, values are asked for well ahead."""
    is_long = len(column) > _CACHED_ROWS and not column.null_count and not rows.null_count
    if not is_long or not (is_dictionary(column) or column.type.id in DTYPES):
        return _TAKE.call([column, rows], _UNCHECKED)
    values = numbers(column)
    taken, bits = np.empty(len(rows), values.dtype), f"u{values.itemsize}"
    _gather(values.view(bits), numbers(rows), taken.view(bits))
    if is_dictionary(column):
        return from_codes(taken, column.dictionary)
    return from_numbers(taken, column.type)


@leaf_kernel
def _gather(values: Vector, rows: Vector, taken: Vector) -> None:
    for i in range(len(rows)):
        prefetch(values, np.int64(rows[np.uint64(min(i + 256, len(rows) - 1))]) * values.itemsize)
        taken[i] = values[np.uint64(rows[i])]


def _take_with_nulls(column: pa.Array, rows: pa.Array, known: pa.Array) -> pa.Array:
    """Arrow would branch on each row's NULL flag, which takes several times as long."""
    if is_dictionary(column):
        codes = _take_with_nulls(column.indices, rows, known)
        return pa.DictionaryArray.from_arrays(codes, column.dictionary, safe=False)
    kind, data = column.type, column.buffers()[1]
    every = pa.Array.from_buffers(kind, len(column), [None, data], offset=column.offset)
    valid = truth(known) if known.null_count else known.buffers()[1]
    taken = _take_fixed(every, rows).buffers()[1]
    return pa.Array.from_buffers(kind, len(rows), [bitmap_of(valid), taken])


def joined(data: Vector, starts: Vector, ends: Vector, longest: float = math.inf) -> Vector:
    """Pieces of the bytes. Piece i is taken from `starts[i]`, and lies at `ends[i]`."""
    taken = np.empty(ends[-1] + len(_PADDING), np.uint8)  # NumPy asks for huge pages; numba not.
    if len(data) < len(starts):  # So that its end, which many rows need, is as quick to copy.
        data = read_only(np.append(data, _PADDING))
        if longest <= 16:
            _copy_short_texts(data, starts, ends, taken)
            return taken[: ends[-1]]
    _copy_texts(data, starts, ends, taken)
    return taken[: ends[-1]]


@leaf_kernel
def _place(offsets: Vector, rows: Vector, valid: Vector, starts: Vector, ends: Vector) -> int:
    """Where each row starts in the source, and ends in the result. Gives the greatest length."""
    total = longest = ends[0] = 0
    for i in range(len(rows)):
        if len(offsets) > _CACHED_ROWS // 4 and i + 256 < len(rows):
            prefetch(offsets, np.int64(np.uint32(rows[i + 256])) * 8)
        wanted = len(valid) == 0 or valid[i]
        row = np.uint64(rows[i] * wanted)
        starts[i] = offsets[row]
        length = offsets[row + np.uint64(wanted)] - offsets[row]
        total, longest = total + length, max(longest, length)
        ends[i + 1] = total
    return longest


@leaf_kernel
def _place_runs(
    source: Vector, starts: Vector, ends: Vector, byte_ends: Vector, offsets: Vector
) -> int:
    """As `_place`, for runs of texts, whose `starts` it turns into bytes. Fills in `offsets`."""
    total = longest = byte_ends[0] = offsets[0] = 0
    for run in range(len(starts)):
        start, at, count = starts[run], ends[run], ends[run + 1] - ends[run]
        starts[run] = first = source[np.uint64(start)]
        if count <= 8 and start + 9 <= len(source):  # The next run overwrites any excess.
            copy_eight(offsets, at + 1, source, start + 1, total - first)
        else:
            for step in range(1, count + 1):
                offsets[np.uint64(at + step)] = source[np.uint64(start + step)] + total - first
        length = source[np.uint64(start + count)] - first
        total, longest = total + length, max(longest, length)
        byte_ends[run + 1] = total
    return longest


@leaf_kernel
def _copy_texts(data: Vector, starts: Vector, ends: Vector, taken: Vector) -> None:
    """One move of a fixed size beats a call to memcpy. The next text overwrites the excess."""
    for i in range(len(starts)):
        coming = starts[np.uint64(min(i + 64, len(starts) - 1))]
        prefetch(data, coming)
        prefetch(data, coming + 63)  # The move nearly always spans two cache lines.
        start, end, length = starts[i], ends[i], ends[i + 1] - ends[i]
        if length > 64 or start + 64 > len(data):
            copy_bytes(taken, end, data, start, length)
        else:
            copy_bytes(taken, end, data, start, 64)


@leaf_kernel
def _copy_short_texts(padded: Vector, starts: Vector, ends: Vector, taken: Vector) -> None:
    for i in range(len(starts)):
        copy_bytes(taken, ends[i], padded, starts[i], 16)


def runs(starts: Vector, offsets: Vector) -> Vector:
    """Runs of consecutive numbers. Run i counts from `starts[i]`, and lies at `offsets[i]`."""
    counted = np.empty(offsets[-1] + 8, np.int64)
    _fill_runs(starts, offsets, counted)
    return counted[:-8]


@leaf_kernel
def _fill_runs(starts: Vector, offsets: Vector, counted: Vector) -> None:
    for run in range(len(starts)):
        start, at = starts[run], offsets[run]
        copy_eight(counted, at, _FIRST_EIGHT, 0, start)  # The next run overwrites any excess.
        for step in range(8, offsets[run + 1] - at):
            counted[np.uint64(at + step)] = start + step
