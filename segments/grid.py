"""Keys with so few possible values that each combination is a cell, and needs no numbering."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from segments import columns as cols
from segments.kernel import Vector, leaf_kernel, read_only
from segments.keys import NO_NULLS, ends_of

_SAMPLE_ROWS = 32


class _Axis(Struct, frozen=True):
    """`count` integers or codes that lie a step apart, as rounded times do, and then any NULL."""

    column: pa.Array
    values: Vector
    low: int
    step: int
    count: int

    @property
    def size(self) -> int:
        return self.count + bool(self.column.null_count)

    def keys(self, places: Vector) -> pa.Array:
        valid = places < self.count if self.column.null_count else None
        values = self.low + self.step * np.minimum(places, self.count - 1)
        if cols.is_dictionary(self.column):
            return cols.from_codes(values, self.column.dictionary, valid)
        return cols.from_numbers(values.astype(self.values.dtype), self.column.type, valid)


class Grid(Struct, frozen=True):
    """A dictionary's repeated values are cells of their own."""

    cells: Vector  # Each row's, as int32.
    size: int
    _axes: Sequence[_Axis]

    def keys(self, cells: Vector) -> list[pa.Array]:
        places = np.unravel_index(cells, [axis.size for axis in self._axes])
        return [axis.keys(each) for axis, each in zip(self._axes, places, strict=True)]


def grid_of(columns: Sequence[pa.Array], rows: int, most_cells: int) -> Grid | None:
    axes, size = [], 1
    if not all(map(_has_steps, columns)) or len(columns) > 16:
        return None
    for column in columns:
        axis = _axis_of(column, most_cells // size)
        if axis is None or (size := size * axis.size) > most_cells:
            return None
        axes.append(axis)
    cells = np.empty(rows, np.int32)
    for axis in axes:
        shift = (axis.step & -axis.step).bit_length() - 1
        inverse = np.uint64(pow(axis.step >> shift, -1, 1 << 64))
        valid = cols.validity(axis.column)
        flags, scale = NO_NULLS if valid is None else valid, 0 if axis is axes[0] else axis.size
        values = axis.values.astype(np.int32) if axis.values.dtype == bool else axis.values
        given = read_only(values), flags, axis.low, inverse, shift, axis.count
        if not _add_axis(cells, scale, *given):
            return None
    return Grid(cells, size, axes)


def _has_steps(column: pa.Array) -> bool:
    is_whole = cols.is_fixed_width(column) and not isinstance(column, pa.FloatingPointArray)
    return (is_whole or cols.is_dictionary(column)) and column.null_count < len(column)


def _axis_of(column: pa.Array, most: int) -> _Axis | None:
    """The step is guessed from a sample."""
    values = cols.numbers(column)
    if cols.is_dictionary(column):
        return _Axis(column, values, 0, 1, len(column.dictionary))
    if values.dtype == bool:
        return _Axis(column, values, 0, 1, 2)
    valid, stride = cols.validity(column), max(len(values) // _SAMPLE_ROWS, 1)
    sample = (values[::stride] if valid is None else values[::stride][valid[::stride]]).tolist()
    step = math.gcd(*(value - sample[0] for value in sample))
    if step and (max(sample) - min(sample)) // step >= most:
        return None
    low, high = ends_of(values, NO_NULLS if valid is None else valid)
    if high - low >= 1 << 62:
        return None
    is_dense = high - low < min(most, _SAMPLE_ROWS**2)  # Then a wrong guess is not worth the risk.
    step = 1 if is_dense else math.gcd(high - low, *(value - low for value in sample)) or 1
    return _Axis(column, values, low, step, (high - low) // step + 1)


@leaf_kernel
def _add_axis(
    cells: Vector, scale: int, values: Vector, valid: Vector,
    low: int, inverse: np.uint64, shift: int, count: int,
) -> bool:  # fmt: skip
    """False if a value lies between steps. A product and a rotation divide a multiple of the step
    exactly, and make any other number too great."""
    greatest, right, left = np.uint64(0), np.uint64(shift), np.uint64(-shift & 63)
    for row in range(len(cells)):
        product = (np.uint64(values[row]) - np.uint64(low)) * inverse
        place = product >> right | product << left
        is_null = len(valid) > 0 and not valid[row]
        greatest = max(greatest, np.uint64(0) if is_null else place)
        cells[row] = cells[row] * scale + (count if is_null else np.int32(place))
    return bool(greatest < np.uint64(count))
