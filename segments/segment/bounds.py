"""The least and greatest values of a column's blocks."""

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector
from segments.keys import flip_negatives
from segments.packing import divide, highs
from segments.segment import format as fmt
from segments.types import FLOAT, VARCHAR, SqlType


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
