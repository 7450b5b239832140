"""Comparisons, in the total order that `segments.types` states."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions import number_text, text_kernels
from msq.functions.calls import call
from msq.functions.comparable import MIRRORED, comparable
from msq.functions.operands import (
    Operand,
    all_valid,
    as_column,
    column_of,
    is_constant,
    row_count,
    values_of,
)
from msq.functions.parameters import ANY, SAME, MaybeConstant
from msq.functions.registry import macro, scalar
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.kernel import Vector, kernel
from segments.keys import group_rows
from segments.sorting import ranks
from segments.types import BIGINT, BOOLEAN, DOUBLE, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "operators"

_FEW = 4096  # Rows that are not worth loading a kernel for.
_BOOL = pa.bool_()
_TWO_ALIKE = (MaybeConstant(SAME), MaybeConstant(SAME))
_NAMES = {
    "=": "equal",
    "<>": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_NUMPY = {operator: getattr(np, name) for operator, name in _NAMES.items()}
_ARROW = {operator: pc.get_function(name) for operator, name in _NAMES.items()}


def compare(operator: str, left: Operand, right: Operand) -> pa.Array:
    """The comparison of two operands of one type."""
    if is_constant(left):
        operator, left, right = MIRRORED[operator], right, left
    if columns.is_text(left):
        if operator in ("=", "<>") and is_constant(right) and right.is_valid and len(left) > _FEW:
            sought = np.frombuffer(right.as_buffer().to_pybytes(), np.uint8)
            equal = text_kernels.equals(*columns.text_parts(left), sought)
            return column_of(equal if operator == "=" else ~equal, left)
        return _ARROW[operator].call([left, right])
    if isinstance(left, pa.NullArray):
        return pa.nulls(len(left), _BOOL)
    if isinstance(left, pa.LargeListArray):
        flags = _NUMPY[operator](_order_of_lists(left, right, operator in ("=", "<>")), 0)
    elif isinstance(left, pa.FloatingPointArray):
        flags = _compare_floats(operator, columns.numbers(left), values_of(right))
    else:
        flags = _NUMPY[operator](columns.numbers(left), values_of(right))
    return columns.from_numbers(flags, _BOOL, all_valid(left, right))


def _compare_floats(operator: str, left: Vector, right: Vector) -> Vector:
    flags: Vector
    if operator == ">":  # Unlike IEEE's, this one holds for NaN on the left.
        flags = ~(left <= right)
    elif operator == ">=":
        flags = ~(left < right)
    else:
        flags = _NUMPY[operator](left, right)
    right_is_nan = np.isnan(right)
    if right_is_nan.any():
        order = np.isnan(left).astype(np.int8) - 1
        return np.where(right_is_nan, _NUMPY[operator](order, 0), flags)
    return flags


def _order_of_lists(left: pa.Array, right: Operand, only_equality: bool) -> Vector:
    """Negative, zero or positive for each row, by the first elements that differ."""
    left_offsets, left_elements = columns.list_parts(left)
    right_offsets, right_elements = columns.list_parts(as_column(right, 1))
    elements = columns.concat([left_elements, right_elements])
    if not len(elements) or pa.types.is_null(elements.type):
        keys = np.zeros(len(elements), np.int64)
    elif pa.types.is_integer(elements.type) and not elements.null_count:
        keys = columns.numbers(elements)
    else:
        keys = group_rows([elements], len(elements)).ids if only_equality else ranks(elements)
    return _first_differences(left_offsets, right_offsets, keys.astype(np.int64))


@kernel
def _first_differences(offsets: Vector, other_offsets: Vector, keys: Vector) -> Vector:
    """`keys` stands for the elements, then for the other elements."""
    order = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(order)):
        other = row if len(other_offsets) > 2 else 0
        size, other_size = (
            offsets[row + 1] - offsets[row],
            other_offsets[other + 1] - other_offsets[other],
        )
        order[row] = size - other_size
        for at in range(min(size, other_size)):
            ours, theirs = keys[offsets[row] + at], keys[offsets[-1] + other_offsets[other] + at]
            if ours != theirs:
                order[row] = 1 if ours > theirs else -1
                break
    return order


def _register(operator: str, doc: str) -> None:
    def compared(x: Operand, y: Operand) -> pa.Array:
        return compare(operator, x, y)

    compared.__doc__ = doc
    rewrite = partial(comparable, operator)
    scalar(operator, _TWO_ALIKE, BOOLEAN, rewrite=rewrite, syntax=f"x {operator} y")(compared)


_register(
    "=",
    """Whether two values are equal. NaN equals NaN, and -0.0 equals 0.0.

    Text beside a number or a time is read as one. Text that is no number gives NULL, but is
    simply unequal if either side is a constant. Arrays compare element by element.
    """,
)
_register("<>", "Whether two values differ. Also written `!=`.")
_register("<", "Whether `x` sorts first. Text sorts by its UTF-8 bytes, and NaN above all numbers.")
_register("<=", "Whether `x` sorts first or is equal.")
_register(">", "Whether `x` sorts last.")
_register(">=", "Whether `x` sorts last or is equal.")


@macro("BETWEEN", (ANY, ANY, ANY), BOOLEAN, strict=False, syntax="x [NOT] BETWEEN low AND high")
def between(session: Session, x: Expr, low: Expr, high: Expr) -> Expr:
    """Whether `x` is at least `low` and at most `high`."""
    return call("AND", [call(">=", [x, low], session), call("<=", [x, high], session)], session)


def _null_safe(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    for side, other in (args, reversed(args)):
        if isinstance(side, Literal) and side.value is None:
            return call("IS NULL", [other], session)
    if args[0].type == args[1].type:
        return args
    equal = call("=", args, session)
    # A cast from text can make a NULL, which must not match a real one.
    keeps_nulls = all(isinstance(arg, Literal) or arg.type != VARCHAR for arg in args)
    sides = equal.args if isinstance(equal, Call) and equal.function == "=" else ()
    if keeps_nulls and len(set(sides)) == 2:
        return sides
    nulls = call("AND", [call("IS NULL", [arg], session) for arg in args], session)
    return call("OR", [call("IS TRUE", [equal], session), nulls], session)


@scalar(
    "IS NOT DISTINCT FROM",
    _TWO_ALIKE,
    BOOLEAN,
    strict=False,
    rewrite=_null_safe,
    syntax="x IS [NOT] DISTINCT FROM y",
)
def not_distinct(x: Operand, y: Operand) -> pa.Array:
    """Like `<>` and `=`, but NULL is a value that equals only itself."""
    equal = compare("=", x, y)
    if not equal.null_count:
        return equal
    both_null = values_of(pc.is_null(x)) & values_of(pc.is_null(y))
    return columns.from_numbers(columns.truth(equal) | both_null, _BOOL)


@scalar("NUMBER OR NAN", VARCHAR, DOUBLE, internal=True)
def number_or_nan(text: pa.Array) -> pa.Array:
    return column_of(columns.numbers(number_text.parse_double(text).fill_null(np.nan)), text)


@scalar("COMPARE EXACTLY", (MaybeConstant(BIGINT), MaybeConstant(ANY)), BIGINT, internal=True)
def compare_exactly(integer: Operand, other: Operand) -> pa.Array:
    """-1, 0 or 1 as an integer is below, at or above a DOUBLE or a number's text."""
    other = as_column(other, row_count(integer, other))
    double = number_text.parse_double(other) if columns.is_text(other) else other
    integers, doubles = values_of(integer), columns.numbers(double)
    rounded = integers.astype(np.float64)
    order = (rounded > doubles).astype(np.int64) - ~(rounded >= doubles)
    if np.abs(rounded).max() >= 2**53:  # Only then can different numbers round alike.
        if columns.is_text(other):
            whole = number_text.parse_bigint(other)
            wholes, too_large = columns.numbers(whole), columns.truth(whole.is_null())
        else:
            with np.errstate(invalid="ignore"):
                wholes, too_large = doubles.astype(np.int64), doubles >= 2.0**63
        exact = (integers > wholes).astype(np.int64) - (integers < wholes)
        order = np.where(order, order, np.where(too_large, np.where(doubles > 0, -1, 1), exact))
    return column_of(order, integer, double)
