"""Looking for values in arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from msq.functions import lists
from msq.functions.arrays import element_type
from msq.functions.calls import call
from msq.functions.coercion import cast, common_type
from msq.functions.evaluate import fold
from msq.functions.operands import Operand, all_valid, is_constant
from msq.functions.parameters import ANY, ANY_ARRAY, MaybeConstant
from msq.functions.registry import scalar
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    MULTI_VALUE,
    NULL,
    VARCHAR,
    SqlType,
    Value,
    array_of,
)

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "arrays"

_ARRAY, _VALUE = MaybeConstant(ANY_ARRAY), MaybeConstant(ANY)
_MAX_EQUALITIES = 8  # Each is a pass over the values, where ARRAY_CONTAINS makes one in all.


def constants_in(expr: Expr) -> tuple[Value, ...] | None:
    """The elements of a constant array, or a constant value as one element."""
    if not isinstance(expr, Literal) or (expr.value is None and expr.type.element):
        return None
    return expr.value if isinstance(expr.value, tuple) else (expr.value,)


def _compared_as(sides: Sequence[tuple[Expr, SqlType]], session: Session) -> SqlType:
    """The type in which to match values. Constant text that spells numbers matches as numbers."""
    types = [kind for side, kind in sides if not _is_all_null(side)] or [sides[0][1]]
    for (side, kind), (_, other) in (sides, sides[::-1]):
        texts = constants_in(side)
        if kind == VARCHAR and other.is_number and texts is not None:
            as_text = Literal(texts, array_of(VARCHAR))
            whole, numbers = (
                constants_in(cast(as_text, array_of(t), session)) for t in (BIGINT, DOUBLE)
            )
            if numbers is not None and numbers.count(None) == texts.count(None):
                return other if whole == numbers else DOUBLE
    return common_type(types)


def _is_all_null(side: Expr) -> bool:
    values = constants_in(side)
    return values is not None and all(value is None for value in values)


def _two_arrays(args: Sequence[Expr], session: Session) -> list[Expr]:
    element = _compared_as([(arg, element_type(arg)) for arg in args], session)
    return [cast(arg, array_of(element), session) for arg in args]


def _array_and_value(args: Sequence[Expr], session: Session) -> list[Expr]:
    array, value = args
    element = _compared_as([(array, element_type(array)), (value, value.type)], session)
    return [cast(array, array_of(element), session), cast(value, element, session)]


def _position(array: Operand, value: Operand, first: int) -> pa.Array:
    positions = lists.first_place(array, value)
    return columns.from_numbers(positions + first, BIGINT.arrow, positions >= 0)


@scalar("ARRAY_OFFSET_OF", (_ARRAY, _VALUE), BIGINT, strict=False, rewrite=_array_and_value)
def array_offset_of(array: Operand, value: Operand) -> pa.Array:
    """The first place of `value`, counted from 0; NULL if the array does not have it."""
    return _position(array, value, 0)


@scalar("ARRAY_ORDINAL_OF", (_ARRAY, _VALUE), BIGINT, strict=False, rewrite=_array_and_value)
def array_ordinal_of(array: Operand, value: Operand) -> pa.Array:
    """The first place of `value`, counted from 1; NULL if the array does not have it."""
    return _position(array, value, 1)


def text_literals(values: Expr, wanted: Expr, session: Session) -> list[Expr]:
    """Constants that `=` can look for in a text column, and so with its index; or else none."""
    if values.type not in (VARCHAR, MULTI_VALUE) or wanted.type == NULL:
        return []
    texts = constants_in(cast(wanted, array_of(VARCHAR), session)) or ()
    return [] if None in texts else [Literal(text, VARCHAR) for text in texts]


def equalities(values: Expr, wanted: Expr, session: Session) -> list[Expr]:
    """Tests that all hold just if a text column has everything wanted; none if there are many."""
    literals = text_literals(values, wanted, session)
    if len(literals) > _MAX_EQUALITIES:
        return []
    return [call("=", [values, literal], session) for literal in literals]


def _with_index_tests(
    name: str, args: Sequence[Expr], tests: Sequence[Expr], session: Session
) -> Expr | Sequence[Expr]:
    """The tests let an index skip rows. Alone, they would give NULL for some that are false."""
    if not tests:
        return args
    return call("AND", [*tests, fold(Call(name, tuple(args), BOOLEAN))], session)


def _for_contains(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    array, wanted = args
    is_one = wanted.type.element is None or wanted.type == element_type(array)
    alike = (_array_and_value if is_one else _two_arrays)(args, session)
    is_text = alike[0].type.element == VARCHAR
    tests = equalities(array, alike[1], session) if is_text else []
    return _with_index_tests("ARRAY_CONTAINS", alike, tests, session)


def _for_overlap(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    alike = _two_arrays(args, session)
    literals = text_literals(args[0], alike[1], session) if alike[1].type.element == VARCHAR else []
    tests = [call("IN", [args[0], *literals], session)] if literals else []
    return _with_index_tests("ARRAY_OVERLAP", alike, tests, session)


@scalar(
    "ARRAY_CONTAINS",
    takes=(_ARRAY, MaybeConstant(replace(ANY, lists=True))),
    returns=BOOLEAN,
    strict=False,
    rewrite=_for_contains,
)
def array_contains(array: Operand, wanted: Operand) -> pa.Array:
    """Whether the array has one value, or every element of another array. NULL matches NULL."""
    if wanted.type == array.type:
        found, valid = lists.has_all(array, wanted), all_valid(array, wanted)
    else:
        found = lists.first_place(array, wanted) >= 0
        valid = lists.valid_rows(array, len(found))
    return columns.from_numbers(found, BOOLEAN.arrow, valid)


@scalar("ARRAY_OVERLAP", (_ARRAY, _ARRAY), BOOLEAN, rewrite=_for_overlap)
def array_overlap(first: Operand, second: Operand) -> pa.Array:
    """Whether the arrays share an element. NULL matches NULL."""
    varying, other = (second, first) if is_constant(first) else (first, second)
    offsets, elements = columns.list_parts(varying)
    found = lists.any_flagged(offsets, lists.among(offsets, elements, other))
    return columns.from_numbers(found, BOOLEAN.arrow, all_valid(first, second))


def _as_membership(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    """A constant array becomes IN, which statistics and indexes can answer."""
    value, array = args
    candidates = [Literal(each, element_type(array)) for each in constants_in(array) or ()]
    candidates = [candidate for candidate in candidates if candidate.value is not None]
    if candidates and value.type != NULL:
        return call("IN", [value, *candidates], session)
    return _array_and_value([array, value], session)[::-1]


@scalar("SCALAR_IN_ARRAY", (_VALUE, _ARRAY), BOOLEAN, rewrite=_as_membership)
def scalar_in_array(value: Operand, array: Operand) -> pa.Array:
    """Whether the array has `value`. NULL if either of them is NULL."""
    found = lists.first_place(array, value) >= 0
    return columns.from_numbers(found, BOOLEAN.arrow, all_valid(value, array))
