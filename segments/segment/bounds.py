"""The least and greatest values of a column's blocks, and of the whole column."""

import sys

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector
from segments.keys import flip_negatives
from segments.metadata import ColumnStats
from segments.packing import BLOCK_ROWS, divide, highs
from segments.segment import format as fmt
from segments.sorting import extreme_texts
from segments.types import FLOAT, MULTI_VALUE, VARCHAR, SqlType, Value, order_key

_MAX_BOUND_LENGTH = 128
_SURROGATES = range(0xD800, 0xE000)


def frames_of(integers: fmt.Integers) -> Vector:
    return np.frombuffer(integers.frames, np.int64).reshape(-1, 3)


def as_floats(integers: Vector, floats: fmt.Floats, sql_type: SqlType) -> Vector:
    """The integers are used up."""
    width = 4 if sql_type == FLOAT else 8
    if floats.decimals is None:
        return flip_negatives(integers.astype(f"i{width}", copy=False)).view(f"f{width}")
    doubles = integers.view(np.float64)
    divide(doubles, 10.0**floats.decimals)
    return doubles.astype(f"f{width}", copy=False)


def zone_bounds(
    sql_type: SqlType, encoded: fmt.Encoded, dictionary: pa.Array | None
) -> tuple[pa.Array, pa.Array] | None:
    """Each block's bounds, for the types that have them."""
    match encoded.values:
        case fmt.Integers() as integers:
            low, high = (cols.from_numbers(end, sql_type.arrow) for end in _ends(integers))
        case fmt.Floats() as floats:
            ends = (as_floats(end, floats, sql_type) for end in _ends(floats.integers))
            low, high = (cols.from_numbers(end, sql_type.arrow) for end in ends)
        case fmt.Dictionary(codes) if sql_type == VARCHAR:
            low, high = (cols.take(dictionary, end) for end in _ends(codes))
        case fmt.Texts() as texts if sql_type == VARCHAR:
            low, high = (cols.from_values(end, VARCHAR) for end in (texts.lows, texts.highs))
        case _:
            return None
    return low, high


def _ends(integers: fmt.Integers) -> tuple[Vector, Vector]:
    frames = frames_of(integers)
    return frames[:, 0].copy(), highs(frames)


def block_bounds(texts: pa.Array) -> tuple[list[str | None], list[str | None]]:
    extremes = np.empty((-(-len(texts) // BLOCK_ROWS), 2), np.int64)
    extreme_texts(*cols.text_parts(texts), BLOCK_ROWS, extremes)
    least, greatest = (cols.take(texts, rows.copy()).to_pylist() for rows in extremes.T)
    return [text[:_MAX_BOUND_LENGTH] for text in least], [_short_above(text) for text in greatest]


def _short_above(text: str) -> str | None:
    """A short text that is not below the given one."""
    if len(text) <= _MAX_BOUND_LENGTH:
        return text
    prefix = text[:_MAX_BOUND_LENGTH].rstrip(chr(sys.maxunicode))
    if not prefix:
        return None
    following = ord(prefix[-1]) + 1
    return prefix[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)


def column_stats(
    sql_type: SqlType, column: pa.Array, encoded: fmt.Encoded, dictionary: pa.Array | None
) -> ColumnStats:
    nulls, value_type = column.null_count, sql_type
    if sql_type == MULTI_VALUE and isinstance(encoded.values, fmt.Lists):
        offsets, elements = cols.list_parts(column)
        # A filter sees an empty list, and any NULL element, as NULL.
        nulls = min(int((np.diff(offsets) == 0).sum()) + elements.null_count, len(column))
        value_type, encoded = VARCHAR, encoded.values.elements
    distinct = None if dictionary is None else len(dictionary)
    return ColumnStats(sql_type, *_bounds(value_type, encoded, dictionary), nulls, distinct)


def _bounds(
    sql_type: SqlType, encoded: fmt.Encoded, dictionary: pa.Array | None
) -> tuple[Value, Value]:
    blocks = zone_bounds(sql_type, encoded, dictionary)
    if blocks is None:
        return None, None
    lows, tops = (cols.to_values(end) for end in blocks)
    low, high = min(lows, key=order_key), None if None in tops else max(tops, key=order_key)
    if isinstance(low, str):
        return low[:_MAX_BOUND_LENGTH], _short_above(high) if isinstance(high, str) else None
    return low, high
