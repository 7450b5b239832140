"""Zero-copy crossings between Arrow and NumPy."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from segments.kernel import Vector
from segments.types import SqlType, Value

Flags: TypeAlias = Vector | pa.Buffer  # A bool for each row, or Arrow's bitmap of them.

_NO_BYTES = pa.py_buffer(b"")
INT32, INT64, _BOOLEAN_ID = pa.int32(), pa.int64(), pa.bool_().id
# By id, because Arrow hashes a type by spelling it out.
DTYPES: dict[int, np.dtype] = {
    INT32.id: np.dtype(np.int32),
    INT64.id: np.dtype(np.int64),
    pa.float32().id: np.dtype(np.float32),
    pa.float64().id: np.dtype(np.float64),
    pa.date32().id: np.dtype(np.int32),
    pa.timestamp("us").id: np.dtype(np.int64),
}


def is_dictionary(column: pa.Array) -> bool:
    return isinstance(column, pa.DictionaryArray)


def is_text(column: pa.Array) -> bool:
    """Whether the column is plain text or bytes, which `text_parts` takes apart."""
    return isinstance(column, pa.LargeStringArray | pa.LargeBinaryArray)


def is_fixed_width(column: pa.Array) -> bool:
    return column.type.id in DTYPES or isinstance(column, pa.BooleanArray)


def _view(buffer: pa.Buffer | None, dtype: type | np.dtype, start: int, count: int) -> Vector:
    offset = start and start * np.dtype(dtype).itemsize
    view = np.frombuffer(buffer or _NO_BYTES, dtype, count, offset)
    view.setflags(write=False)
    return view


def _bits(buffer: pa.Buffer | None, start: int, count: int) -> Vector:
    packed = np.frombuffer(buffer or _NO_BYTES, np.uint8)[start // 8 :]
    return np.unpackbits(packed, count=start % 8 + count, bitorder="little")[start % 8 :].view(bool)


def bitmap_of(flags: Flags | None) -> pa.Buffer | None:
    if isinstance(flags, np.ndarray):
        return pa.py_buffer(np.packbits(flags, bitorder="little"))
    return flags


def numbers(column: pa.Array) -> Vector:
    """A fixed-width column's values, or a dictionary's codes. NULL rows hold anything."""
    if is_dictionary(column):
        column = column.indices
    if isinstance(column, pa.BooleanArray):
        return _bits(column.buffers()[1], column.offset, len(column))
    return _view(column.buffers()[1], DTYPES[column.type.id], column.offset, len(column))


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
        data = bitmap_of(values)
    else:
        data = pa.py_buffer(np.ascontiguousarray(values, DTYPES[kind.id]))
    return pa.Array.from_buffers(kind, len(values), [bitmap_of(valid), data])


def from_codes(codes: Vector, dictionary: pa.Array, valid: Flags | None = None) -> pa.Array:
    indices = from_numbers(codes, INT32, valid)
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
    buffers = [bitmap_of(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind or pa.large_string(), len(offsets) - 1, buffers)


def list_parts(column: pa.Array) -> tuple[Vector, pa.Array]:
    """Offsets from 0, and the elements. A NULL row has no elements."""
    offsets = offsets_of(column)
    if (valid := validity(column)) is not None:
        nulls = np.flatnonzero(~valid)
        if (offsets[nulls] != offsets[nulls + 1]).any():
            return offsets_from(np.diff(offsets) * valid), column.flatten()
    return offsets - offsets[0], column.values[offsets[0] : offsets[-1]]


def from_values(values: Sequence[Value], sql_type: SqlType) -> pa.Array:
    return pa.array(values, sql_type.arrow)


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
    dtype = DTYPES.get(column.type.id)
    return int(column.nbytes if dtype is None else dtype.itemsize * len(column))
