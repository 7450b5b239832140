"""Hands serialised sketches to the DataSketches library, which is imported when first needed."""

import struct
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.blobs import corrupt
from msq.functions.sketches.types import HLL, QUANTILES, THETA
from msq.functions.sketches.vetting import IS_SAFE
from segments import columns as cols
from segments.kernel import Vector
from segments.types import SqlType

_T = TypeVar("_T")
_CLASSES = {HLL: "hll_sketch", THETA: "compact_theta_sketch", QUANTILES: "quantiles_doubles_sketch"}


def library() -> Any:
    import datasketches

    return datasketches


def for_each(column: pa.Array, family: SqlType, ask: Callable[[Any], _T]) -> list[_T | None]:
    """What the library's object for each sketch answers."""
    deserialize = getattr(library(), _CLASSES[family]).deserialize

    def answer(blob: bytes) -> _T:
        if not IS_SAFE[family](blob):
            raise corrupt(family)
        return ask(deserialize(blob))

    try:
        return [None if blob is None else answer(blob) for blob in column.to_pylist()]
    except (ValueError, IndexError, RuntimeError, MemoryError, struct.error):
        raise corrupt(family) from None


def answers(
    column: pa.Array, family: SqlType, ask: Callable[[Any], Any], kind: SqlType
) -> pa.Array:
    """As a column, asking once for each distinct sketch."""
    distinct = column.dictionary_encode()
    return pa.array(for_each(distinct.dictionary, family, ask), kind.arrow).take(distinct.indices)


def rewritten(column: pa.Array, family: SqlType, odd: Vector) -> pa.Array:
    """The column with the `odd` sketches in the form that the library writes."""
    if not odd.any():
        return column
    rows = np.flatnonzero(odd)
    usual = answers(cols.take(column, rows), family, lambda sketch: sketch.serialize(), family)
    return replaced(column, rows, usual)


def replaced(column: pa.Array, rows: Vector, values: pa.Array) -> pa.Array:
    sources = np.arange(len(column))
    sources[rows] = len(column) + np.arange(len(rows))
    return cols.take(cols.concat([column, values]), sources)
