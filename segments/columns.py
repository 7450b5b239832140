"""Columns in memory, and zero-copy crossings between Arrow and NumPy.

A column is one `pa.Array` of its `SqlType.arrow`. A text column (VARCHAR or JSON) may instead be a
dictionary array with int32 codes. Its dictionary holds no NULL, but may hold repeats and values
that no row uses. The elements of a list are never dictionary-encoded.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments.kernel import Vector, copy_bytes, copy_eight, leaf_kernel, prefetch
from segments.kernel import read_only as read_only
from segments.numbering import TextNumbering
from segments.types import SqlType, Value

_T = TypeVar("_T")
Flags: TypeAlias = Vector | pa.Buffer  # A bool for each row, or Arrow's bitmap of them.

_MAX_DICTIONARY_GROWTH = 2  # Values for each row, past which merging costs more than decoding.
_TAKE, _UNCHECKED = pc.get_function("take"), pc.TakeOptions(boundscheck=False)
_NO_BYTES = pa.py_buffer(b"")
_EVERY_ROW = np.frombuffer(b"", bool)
_FIRST_EIGHT = np.arange(8)
_PADDING = np.zeros(64, np.uint8)
_CACHED_ROWS = 1 << 21
_MIN_KERNEL_ROWS = 32  # Fewer are taken sooner by Arrow, and without waiting for numba to load.
_INT32, _INT64, _BOOLEAN_ID = pa.int32(), pa.int64(), pa.bool_().id
# By id, because Arrow hashes a type by spelling it out.
_DTYPES: dict[int, np.dtype] = {
    _INT32.id: np.dtype(np.int32),
    _INT64.id: np.dtype(np.int64),
    pa.float32().id: np.dtype(np.float32),
    pa.float64().id: np.dtype(np.float64),
    pa.date32().id: np.dtype(np.int32),
    pa.timestamp("us").id: np.dtype(np.int64),
}
_SORTED: WeakValueDictionary[tuple[int, ...], pa.Array] = WeakValueDictionary()
_DISTINCT: WeakValueDictionary[tuple[int, ...], pa.Array] = WeakValueDictionary()


def is_dictionary(column: pa.Array) -> bool:
    return isinstance(column, pa.DictionaryArray)


def is_text(column: pa.Array) -> bool:
    """Whether the column is plain text or bytes, which `text_parts` takes apart."""
    return isinstance(column, pa.LargeStringArray | pa.LargeBinaryArray)


def is_fixed_width(column: pa.Array) -> bool:
    return column.type.id in _DTYPES or isinstance(column, pa.BooleanArray)


def _view(buffer: pa.Buffer | None, dtype: type | np.dtype, start: int, count: int) -> Vector:
    offset = start and start * np.dtype(dtype).itemsize
    view = np.frombuffer(buffer or _NO_BYTES, dtype, count, offset)
    view.setflags(write=False)
    return view


def _bits(buffer: pa.Buffer | None, start: int, count: int) -> Vector:
    packed = np.frombuffer(buffer or _NO_BYTES, np.uint8)[start // 8 :]
    return np.unpackbits(packed, count=start % 8 + count, bitorder="little")[start % 8 :].view(bool)


def _bitmap(flags: Flags | None) -> pa.Buffer | None:
    if isinstance(flags, np.ndarray):
        return pa.py_buffer(np.packbits(flags, bitorder="little"))
    return flags


def numbers(column: pa.Array) -> Vector:
    """A fixed-width column's values, or a dictionary's codes. NULL rows hold anything."""
    if is_dictionary(column):
        column = column.indices
    if isinstance(column, pa.BooleanArray):
        return _bits(column.buffers()[1], column.offset, len(column))
    return _view(column.buffers()[1], _DTYPES[column.type.id], column.offset, len(column))


def validity(column: pa.Array) -> Vector | None:
    """True for each row that is not NULL; None if no row is NULL."""
    if not column.null_count:
        return None
    if column.null_count == len(column):
        return np.zeros(len(column), bool)
    return _bits(column.buffers()[0], column.offset, len(column))


def valid_flags(column: pa.Array) -> Flags | None:
    """As `validity`, but only to build another column with, which spares unpacking the bits."""
    if column.offset or column.null_count in (0, len(column)):
        return validity(column)
    return column.buffers()[0]


def truth(column: pa.Array) -> Vector:
    """True for each row of a BOOLEAN column that is neither false nor NULL."""
    valid = validity(column)
    return numbers(column) if valid is None else numbers(column) & valid


def from_numbers(values: Vector, kind: pa.DataType, valid: Flags | None = None) -> pa.Array:
    if kind.id == _BOOLEAN_ID:
        data = _bitmap(values)
    else:
        data = pa.py_buffer(np.ascontiguousarray(values, _DTYPES[kind.id]))
    return pa.Array.from_buffers(kind, len(values), [_bitmap(valid), data])


def from_codes(codes: Vector, dictionary: pa.Array, valid: Flags | None = None) -> pa.Array:
    indices = from_numbers(codes, _INT32, valid)
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


def offsets_of(column: pa.Array) -> Vector:
    """Where each text or list starts, and the last one ends. The first need not be 0."""
    if not len(column):
        return _view(pa.py_buffer(bytes(8)), np.int64, 0, 1)
    return _view(column.buffers()[1], np.int64, column.offset, len(column) + 1)


def offsets_from(lengths: Vector) -> Vector:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def rows_of(offsets: Vector) -> Vector:
    """The row that each element belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def text_parts(column: pa.Array) -> tuple[Vector, Vector]:
    """Offsets and bytes: row i is `data[offsets[i]:offsets[i + 1]]`."""
    data = column.buffers()[2]
    return offsets_of(column), _view(data, np.uint8, 0, data.size if data else 0)


def from_text_parts(
    offsets: Vector, data: Vector, valid: Flags | None = None, kind: pa.DataType | None = None
) -> pa.Array:
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind or pa.large_string(), len(offsets) - 1, buffers)


def list_parts(column: pa.Array) -> tuple[Vector, pa.Array]:
    """Offsets from 0, and the elements. A NULL row has no elements."""
    offsets = offsets_of(column)
    if (valid := validity(column)) is not None:
        nulls = np.flatnonzero(~valid)
        if (offsets[nulls] != offsets[nulls + 1]).any():
            return offsets_from(np.diff(offsets) * valid), column.flatten()
    return offsets - offsets[0], column.values[offsets[0] : offsets[-1]]


def from_list_parts(offsets: Vector, elements: pa.Array, valid: Flags | None = None) -> pa.Array:
    elements = decoded(elements)
    buffers = [_bitmap(valid), pa.py_buffer(np.ascontiguousarray(offsets, np.int64))]
    kind = pa.large_list(elements.type)
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers, children=[elements])


def from_values(values: Sequence[Value], sql_type: SqlType) -> pa.Array:
    return pa.array(values, sql_type.arrow)


def to_values(column: pa.Array) -> list[Value]:
    """Python values, for constants and statistics; never for rows."""
    column = decoded(column)
    if isinstance(column, pa.LargeListArray):
        return [tuple(to_values(row.values)) if row.is_valid else None for row in column]
    if pa.types.is_temporal(column.type):
        column = column.view(pa.from_numpy_dtype(_DTYPES[column.type.id]))
    return list(column.to_pylist())


def repeated(value: Value, sql_type: SqlType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, sql_type.arrow)
    single = from_values([value], sql_type)
    if isinstance(value, str):
        return from_codes(np.zeros(rows, np.int32), single)
    return pa.repeat(single[0], rows)


def size_of(column: pa.Array) -> int:
    """Bytes in memory, counting only this column's share of a dictionary that is larger than it."""
    if is_dictionary(column):
        values = column.dictionary
        return 4 * len(column) + size_of(values) * min(len(column), len(values)) // (
            len(values) or 1
        )
    dtype = _DTYPES.get(column.type.id)
    return int(column.nbytes if dtype is None else dtype.itemsize * len(column))


def decoded(column: pa.Array) -> pa.Array:
    """The column without its dictionary, if it has one."""
    if not is_dictionary(column):
        return column
    return take_coded(column.dictionary, column.indices)


def identity(dictionary: pa.Array) -> tuple[int, ...]:
    """Equal for the dictionaries of one segment's batches, for as long as one is kept alive."""
    addresses = [buffer.address if buffer else 0 for buffer in dictionary.buffers()]
    return (len(dictionary), dictionary.offset, *addresses)


def mark_distinct(dictionary: pa.Array, *, ascending: bool) -> None:
    """Note that its values do not repeat, for as long as this object lives."""
    (_SORTED if ascending else _DISTINCT)[identity(dictionary)] = dictionary


def is_sorted(dictionary: pa.Array) -> bool:
    """Whether it is known that codes compare as their values do."""
    return identity(dictionary) in _SORTED


def is_distinct(dictionary: pa.Array) -> bool:
    return (name := identity(dictionary)) in _SORTED or name in _DISTINCT


def per_dictionary(compute: Callable[[pa.Array], _T]) -> Callable[[pa.Array], _T]:
    """Remember results for the last few large dictionaries, which many batches share."""
    remembered: dict[tuple[int, ...], tuple[pa.Array, _T]] = {}

    def lookup(dictionary: pa.Array) -> _T:
        if len(dictionary) < 512:
            return compute(dictionary)
        key = identity(dictionary)
        entry = remembered.pop(key, None) or (dictionary, compute(dictionary))
        remembered[key] = entry
        for oldest in list(remembered)[:-8]:
            remembered.pop(oldest, None)
        return entry[1]

    return lookup


def by_code(per_value: Vector, column: pa.Array) -> Vector:
    """Spread one number for each value of a dictionary over the rows. NULL rows get any."""
    bits = read_only(per_value.view(f"u{per_value.itemsize}"))
    spread = np.empty(len(column), bits.dtype)
    if len(bits):
        _spread(bits, numbers(column), spread)
    return spread.view(per_value.dtype)


@leaf_kernel
def _spread(per_value: Vector, codes: Vector, spread: Vector) -> None:
    last = np.uint32(len(per_value) - 1)
    for row in range(len(codes)):
        spread[row] = per_value[min(np.uint32(codes[row]), last)]


def take(column: pa.Array, rows: Vector) -> pa.Array:
    """The given rows, which must exist."""
    kind = _INT32 if rows.dtype == np.int32 else _INT64
    return take_coded(column, from_numbers(rows, kind))


def take_or_null(column: pa.Array, rows: Vector) -> pa.Array:
    """The given rows, with NULL for each negative row number."""
    return take_coded(column, from_numbers(rows, pa.int64(), rows >= 0))


def take_coded(column: pa.Array, rows: pa.Array) -> pa.Array:
    """The rows that a column of integers names, with NULL for its NULLs."""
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
    if not is_long or not (is_dictionary(column) or column.type.id in _DTYPES):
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
    return pa.Array.from_buffers(kind, len(rows), [_bitmap(valid), taken])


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


def concat(columns: Sequence[pa.Array]) -> pa.Array:
    """One column from pieces of one SQL type, keeping dictionaries where every piece has one."""
    if len(columns) == 1:
        return columns[0]
    if not all(map(is_dictionary, columns)):
        return pa.concat_arrays([decoded(column) for column in columns])
    dictionaries: list[pa.Array] = []
    owners, last = [], None
    for dictionary in (column.dictionary for column in columns):
        if (name := identity(dictionary)) != last:
            dictionaries.append(dictionary)
        owners.append(len(dictionaries) - 1)
        last = name
    starts = offsets_from(np.array([*map(len, dictionaries)]))
    if len(dictionaries) > 1 and starts[-1] > _MAX_DICTIONARY_GROWTH * sum(map(len, columns)):
        return pa.concat_arrays([decoded(column) for column in columns])
    indices = pa.concat_arrays([column.indices for column in columns])
    if len(dictionaries) == 1:
        return pa.DictionaryArray.from_arrays(indices, dictionaries[0], safe=False)
    # Merged, or the dictionary would grow with each concatenation until it was of no use.
    values = pa.concat_arrays(dictionaries)
    merged = TextNumbering(*text_parts(values))
    codes, ends = np.empty(len(indices), np.int32), offsets_from(np.array([*map(len, columns)]))
    _recode(numbers(indices), ends, starts[owners], np.append(merged.ids, np.int32(0)), codes)
    whole = from_codes(codes, take(values, merged.first_rows), valid_flags(indices))
    mark_distinct(whole.dictionary, ascending=False)
    return whole


@leaf_kernel
def _recode(codes: Vector, ends: Vector, firsts: Vector, new_codes: Vector, out: Vector) -> None:
    """Each piece of `codes` counts from its own first in `new_codes`. NULL rows get any."""
    for piece in range(len(firsts)):
        old, new = codes[ends[piece] : ends[piece + 1]], out[ends[piece] : ends[piece + 1]]
        known = new_codes[firsts[piece] :]
        last = np.uint32(len(known) - 1)
        for row in range(len(old)):
            new[row] = known[min(np.uint32(old[row]), last)]
