"""Reads and writes a column of serialised states, all rows at once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns as cols
from segments.errors import Error
from segments.kernel import Vector
from segments.types import SqlType


def of_lists(offsets: Vector, values: Vector) -> pa.Array:
    """Each row's values as they lie in memory."""
    data = np.ascontiguousarray(values).view(np.uint8)
    return cols.from_text_parts(offsets * values.itemsize, data, kind=pa.large_binary())


def of_records(records: Vector, present: Vector | None = None) -> pa.Array:
    """One record for each row, or no bytes where it is not present."""
    if present is None:
        return of_lists(np.arange(len(records) + 1), records)
    return of_lists(cols.offsets_from(present), records[present])


def joined(*pieces: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, pa.scalar(b"", pa.large_binary()))


def corrupt(sql_type: SqlType) -> Error:
    return Error("InvalidInput", f"A value is not a valid {sql_type}. Check where it came from.")


class Reader:
    """Steps through the bytes of every row of a column without NULLs."""

    def __init__(self, column: pa.Array, sql_type: SqlType) -> None:
        offsets, self._data = cols.text_parts(column)
        self._places, self._ends = offsets[:-1], offsets[1:]
        self._type = sql_type

    def require(self, holds: Vector) -> None:
        if not holds.all():
            raise corrupt(self._type)

    def left(self, dtype: type) -> Vector:
        """How many values of a type the rest of each row holds."""
        counts: Vector = (self._ends - self._places) // np.dtype(dtype).itemsize
        return counts

    def record(self, dtype: type | np.dtype, present: Vector | None = None) -> Vector:
        """One record from each row; zeros, without a step, where it is not present."""
        if present is None:
            return self.values(dtype, np.ones(len(self._places), np.int64))
        records = np.zeros(len(present), dtype)
        records[present] = self.values(dtype, present.astype(np.int64))
        return records

    def values(self, dtype: type | np.dtype, counts: Vector) -> Vector:
        """A number of values from each row, end to end."""
        offsets, data = cols.text_parts(self._step(counts * np.dtype(dtype).itemsize))
        return data[: offsets[-1]].view(dtype)

    def texts(self) -> pa.Array:
        """The rest of each row."""
        try:
            return self._step(self._ends - self._places).cast(pa.large_string())
        except pa.ArrowInvalid:
            raise corrupt(self._type) from None

    def _step(self, lengths: Vector) -> pa.Array:
        self.require((lengths >= 0) & (lengths <= self._ends - self._places))
        edges = np.zeros(2 * len(lengths) + 1, np.int64)
        edges[1::2] = self._places
        edges[2::2] = self._places = self._places + lengths
        stretches = cols.from_text_parts(edges, self._data, kind=pa.large_binary())
        return cols.take(stretches, np.arange(1, 2 * len(lengths), 2))
