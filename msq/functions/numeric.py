"""Functions of numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.arithmetic import TWO_NUMBERS, checked, divide, of_integers
from msq.functions.calls import call
from msq.functions.coercion import cast, common_type
from msq.functions.operands import (
    MAX_BIGINT,
    Operand,
    any_row,
    as_column,
    column_of,
    only_where,
    overflow,
    row_count,
    values_of,
)
from msq.functions.parameters import NUMBER, MaybeConstant, Optional
from msq.functions.registry import macro, scalar
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.kernel import Vector, kernel
from segments.types import BIGINT, DOUBLE, SqlType

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "numeric"

_TWO_DOUBLES = (MaybeConstant(DOUBLE), MaybeConstant(DOUBLE))
_TWO_INTEGERS = (MaybeConstant(BIGINT), MaybeConstant(BIGINT))
_WITH_DIGITS = (NUMBER, Optional(MaybeConstant(BIGINT)))
_MAX_DIGITS = 308
_TENS = np.array([float(10**power) for power in range(_MAX_DIGITS + 1)])
_LARGEST = float(np.finfo(np.float64).max)

_absolute = checked("abs", "ABS")


def _of_first(types: Sequence[SqlType]) -> SqlType:
    return types[0]


@macro("PI", takes=(), returns=DOUBLE)
def pi(_: Session) -> Expr:
    """The ratio of a circle's circumference to its diameter. The brackets may be left off."""
    return Literal(math.pi, DOUBLE)


@scalar("ABS", NUMBER, _of_first, fails=of_integers)
def absolute(x: pa.Array) -> pa.Array:
    """The number without its sign."""
    return _absolute(x)


@scalar("CEIL", NUMBER, _of_first, aliases=("CEILING",), monotonic=True)
def ceil(x: pa.Array) -> pa.Array:
    """The least whole number that is not below `x`."""
    return x if pa.types.is_integer(x.type) else column_of(np.ceil(columns.numbers(x)), x)


@scalar("FLOOR", NUMBER, _of_first, monotonic=True)
def floor(x: pa.Array) -> pa.Array:
    """The greatest whole number that is not above `x`."""
    return x if pa.types.is_integer(x.type) else column_of(np.floor(columns.numbers(x)), x)


def _of_one_double(name: str, compute: Callable[[pa.Array], pa.Array], doc: str) -> None:
    def apply(x: pa.Array) -> pa.Array:
        return compute(x)

    apply.__doc__ = doc
    scalar(name, DOUBLE, DOUBLE)(apply)


_of_one_double("EXP", pc.exp, "e to the power `x`.")
_of_one_double("LN", pc.ln, "The natural logarithm: -Infinity for 0, and NaN below it.")
_of_one_double("LOG10", pc.log10, "The logarithm to base 10.")
_of_one_double("SQRT", pc.sqrt, "The square root; NaN for a negative number.")
_of_one_double("SIN", pc.sin, "The sine of an angle in radians.")
_of_one_double("COS", pc.cos, "The cosine of an angle in radians.")
_of_one_double("TAN", pc.tan, "The tangent of an angle in radians.")
_of_one_double("COT", lambda x: pc.divide(1.0, pc.tan(x)), "The cotangent of an angle in radians.")
_of_one_double("ASIN", pc.asin, "The arc sine, in radians; NaN outside -1 to 1.")
_of_one_double("ACOS", pc.acos, "The arc cosine, in radians; NaN outside -1 to 1.")
_of_one_double("ATAN", pc.atan, "The arc tangent, in radians.")
_of_one_double("DEGREES", lambda x: pc.multiply(x, 180 / math.pi), "Radians as degrees.")
_of_one_double("RADIANS", lambda x: pc.multiply(x, math.pi / 180), "Degrees as radians.")


@scalar("ATAN2", _TWO_DOUBLES, DOUBLE)
def atan2(y: Operand, x: Operand) -> pa.Array:
    """The angle of the point (`x`, `y`), in radians."""
    return pc.atan2(y, x)


@scalar("POWER", _TWO_DOUBLES, DOUBLE, aliases=("POW",))
def power(x: Operand, y: Operand) -> pa.Array:
    """`x` to the power `y`."""
    return pc.power(x, y)


@macro("DIV", (NUMBER, NUMBER), BIGINT)
def whole_quotient(session: Session, x: Expr, y: Expr) -> Expr:
    """The quotient without its fraction."""
    return cast(call("/", [x, y], session), BIGINT, session)


@scalar("SAFE_DIVIDE", TWO_NUMBERS, common_type, fails=of_integers)
def safe_divide(x: Operand, y: Operand) -> pa.Array:
    """`x / y`, or NULL where `y` is 0."""
    y = as_column(y, row_count(x, y))
    return divide(x, only_where(y, columns.numbers(y) != 0))


def _can_round_up_too_far(call: Call) -> bool:
    return of_integers(call) and len(call.args) > 1


@scalar("ROUND", _WITH_DIGITS, _of_first, fails=_can_round_up_too_far)
def round_half_away(x: pa.Array, digits: Operand = None) -> pa.Array:
    """`x` to that many decimal places: none by default, and tens or hundreds if negative.

    Halves go away from zero, as the number is written: `ROUND(1.005, 2)` is 1.01. NaN gives 0, and
    an infinity the nearest finite number.
    """
    return _to_digits(x, digits, nearest=True)


@scalar("TRUNCATE", _WITH_DIGITS, _of_first, aliases=("TRUNC",))
def truncate(x: pa.Array, digits: Operand = None) -> pa.Array:
    """`x` without what follows that many decimal places."""
    return _to_digits(x, digits, nearest=False)


def _to_digits(x: pa.Array, digits: Operand, nearest: bool) -> pa.Array:
    digits = pa.scalar(0) if digits is None else digits
    values, places = columns.numbers(x), np.clip(values_of(digits), -_MAX_DIGITS, _MAX_DIGITS)
    if not pa.types.is_integer(x.type):
        return column_of(_round_doubles(values, places, nearest, _TENS), x, digits)
    # Magnitudes are unsigned, so that the lowest BIGINT and a unit of 10^19 both fit.
    size = np.abs(values).view(np.uint64)
    unit = np.uint64(10) ** np.clip(-places, 0, 19).astype(np.uint64)
    rounded = (size + unit // 2 * nearest) // unit * unit * (places >= -19)
    if any_row((rounded > MAX_BIGINT) & (rounded != size), x, digits):
        raise overflow("ROUND")
    return column_of(rounded.view(np.int64) * np.sign(values), x, digits)


@kernel
def _round_doubles(values: Vector, places: Vector, nearest: bool, tens: Vector) -> Vector:
    """Compares with the DOUBLE nearest to each decimal boundary, which is how it would be read."""
    rounded = np.empty(len(values), np.float64)
    for i in range(len(values)):
        place = places[i if len(places) > 1 else 0]
        up, down = (tens[place], 1.0) if place >= 0 else (1.0, tens[-place])
        size = abs(values[i])
        scaled = size * up / down
        if scaled < 2.0**52:
            if nearest:
                units = np.floor(scaled)
                units += size >= (units + 0.5) * down / up
            else:
                units = np.rint(scaled)
                units -= size < units * down / up
            size = units * down / up
        elif nearest:
            size = 0.0 if np.isnan(size) else min(size, _LARGEST)
        rounded[i] = np.copysign(size, values[i]) + 0.0
    return rounded


@scalar("BITWISE_AND", _TWO_INTEGERS, BIGINT)
def bitwise_and(a: Operand, b: Operand) -> pa.Array:
    """The bits that both have."""
    return pc.bit_wise_and(a, b)


@scalar("BITWISE_OR", _TWO_INTEGERS, BIGINT)
def bitwise_or(a: Operand, b: Operand) -> pa.Array:
    """The bits that either has."""
    return pc.bit_wise_or(a, b)


@scalar("BITWISE_XOR", _TWO_INTEGERS, BIGINT)
def bitwise_xor(a: Operand, b: Operand) -> pa.Array:
    """The bits that just one has."""
    return pc.bit_wise_xor(a, b)


@scalar("BITWISE_COMPLEMENT", BIGINT, BIGINT)
def bitwise_complement(a: pa.Array) -> pa.Array:
    """Every bit flipped."""
    return pc.bit_wise_not(a)


@scalar("BITWISE_SHIFT_LEFT", _TWO_INTEGERS, BIGINT)
def shift_left(a: Operand, bits: Operand) -> pa.Array:
    """`a` shifted left by `bits` modulo 64. Bits that pass the end are lost."""
    return column_of(values_of(a) << (values_of(bits) & 63), a, bits)


@scalar("BITWISE_SHIFT_RIGHT", _TWO_INTEGERS, BIGINT)
def shift_right(a: Operand, bits: Operand) -> pa.Array:
    """`a` shifted right by `bits` modulo 64, keeping its sign."""
    return column_of(values_of(a) >> (values_of(bits) & 63), a, bits)


@scalar("BITWISE_CONVERT_DOUBLE_TO_LONG_BITS", DOUBLE, BIGINT)
def double_bits(x: pa.Array) -> pa.Array:
    """The IEEE 754 bits of a DOUBLE."""
    values = columns.numbers(x)
    return column_of(np.where(np.isnan(values), np.nan, values).view(np.int64), x)


@scalar("BITWISE_CONVERT_LONG_BITS_TO_DOUBLE", BIGINT, DOUBLE)
def double_of_bits(bits: pa.Array) -> pa.Array:
    """The DOUBLE that has these IEEE 754 bits."""
    return bits.view(pa.float64())
