"""Helpers for kernels whose arguments may be constants."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from segments import columns
from segments.errors import Error
from segments.kernel import Vector

Operand: TypeAlias = Any  # A pa.Array, or the pa.Scalar of a constant.

MIN_BIGINT = -(2**63)
MAX_BIGINT = 2**63 - 1


def invalid(message: str) -> Error:
    return Error("InvalidInput", message)


def overflow(operation: str) -> Error:
    return Error(
        "QueryRuntimeError",
        f"{operation} overflows BIGINT. Cast an argument to DOUBLE if an estimate will do.",
    )


def is_constant(operand: Operand) -> bool:
    return isinstance(operand, pa.Scalar)


def row_count(*operands: Operand) -> int:
    return next(len(operand) for operand in operands if not is_constant(operand))


def as_column(operand: Operand, rows: int) -> pa.Array:
    return pa.repeat(operand, rows) if is_constant(operand) else operand


def values_of(operand: Operand) -> Vector:
    """Fixed-width values. A constant gives one, which NumPy broadcasts."""
    return columns.numbers(as_column(operand, 1))


def all_valid(*operands: Operand) -> Vector | None:
    """True for each row where no operand is NULL; None if that is every row."""
    valid = None
    for operand in operands:
        if is_constant(operand):
            if not operand.is_valid:
                return np.zeros(row_count(*operands), bool)
        elif operand.null_count:
            valid = both(valid, columns.validity(operand))
    return valid


def both(first: Vector | None, second: Vector | None) -> Vector | None:
    """The rows in two masks, where None is every row."""
    if first is None or second is None:
        return second if first is None else first
    return np.logical_and(first, second)


def any_row(flags: Vector, *operands: Operand) -> bool:
    """Whether a flag is set in a row where no operand is NULL."""
    return bool(flags.any()) and bool(np.any(both(flags, all_valid(*operands))))


def column_of(values: Vector, *operands: Operand) -> pa.Array:
    """A column of NumPy's values, with NULL wherever an operand has it."""
    alone = len(operands) == 1 and not is_constant(operands[0])
    valid = columns.valid_flags(operands[0]) if alone else all_valid(*operands)
    return columns.from_numbers(values, pa.from_numpy_dtype(values.dtype), valid)


def rebased(text: pa.Array) -> pa.Array:
    """Text whose first offset is 0, without which Arrow's `ascii_upper` and `ascii_lower` err."""
    offsets, data = columns.text_parts(text)
    if not offsets[0]:
        return text
    return columns.from_text_parts(offsets - offsets[0], data[offsets[0] :], columns.validity(text))


def only_where(column: pa.Array, keep: Vector | None) -> pa.Array:
    """The column with NULL in the other rows. No value is copied."""
    valid = both(columns.validity(column), keep)
    if keep is None or valid is None or pa.types.is_null(column.type):
        return column
    if columns.is_dictionary(column):
        return columns.from_codes(columns.numbers(column), column.dictionary, valid)
    if columns.is_text(column):
        return columns.from_text_parts(*columns.text_parts(column), valid, column.type)
    if isinstance(column, pa.LargeListArray):
        return columns.from_list_parts(columns.offsets_of(column), column.values, valid)
    return columns.from_numbers(columns.numbers(column), column.type, valid)
