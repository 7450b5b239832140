"""Brings the two sides of a comparison to one type, without changing its answer.

Against a literal it is the literal that is cast, so that the column stays fit for pruning.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msq.functions.calls import call
from msq.functions.coercion import PLAIN_TYPES, cast, common_type
from msq.functions.operands import MAX_BIGINT, MIN_BIGINT, invalid
from msq.plan.expr import Call, Expr, Literal
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    JSON,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

if TYPE_CHECKING:
    from msq.session import Session

MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_EXACT_IN_DOUBLE = 2**53
_MAX_MILLIS = MAX_BIGINT // 1000


def comparable(operator: str, args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    """Arguments that have a common type, or an equivalent comparison."""
    left, right = args
    if left.type == right.type or NULL in (left.type, right.type):
        return args
    if not {left.type, right.type} <= PLAIN_TYPES:
        return _lists_or_json(left, right, session)
    if isinstance(left, Literal) and not isinstance(right, Literal):
        return call(MIRRORED[operator], [right, left], session)
    if isinstance(right, Literal):
        if right.value is None:
            return Literal(None, BOOLEAN)
        if (narrowed := _against_literal(operator, left, right, session)) is not None:
            return narrowed
    return _in_general(operator, left, right, session)


def _lists_or_json(left: Expr, right: Expr, session: Session) -> Sequence[Expr]:
    if left.type.element and right.type.element:
        return [cast(side, _compared_as(left, right, session), session) for side in (left, right)]
    if left.type.is_array or right.type.is_array:
        raise invalid(
            f"{left.type} cannot be compared with {right.type}. "
            "Write ARRAY[...] for an array, or look for an element with ARRAY_CONTAINS."
        )
    if JSON not in (left.type, right.type):
        raise invalid(f"{left.type} cannot be compared with {right.type}.")
    return left, right


def _compared_as(left: Expr, right: Expr, session: Session) -> SqlType:
    """Text beside numbers is read as numbers only if none of it would turn into NULL."""
    for text, other in ((left, right), (right, left)):
        is_text = isinstance(text, Literal) and text.type.element == VARCHAR
        if is_text and other.type.element in (BIGINT, FLOAT, DOUBLE):
            numbers = cast(text, array_of(DOUBLE), session)
            if _nulls_in(numbers) == _nulls_in(text):
                return numbers.type
    return common_type([left.type, right.type])


def _nulls_in(array: Expr) -> int:
    values = array.value if isinstance(array, Literal) else None
    return values.count(None) if isinstance(values, tuple) else 0


def _against_literal(operator: str, side: Expr, given: Literal, session: Session) -> Expr | None:
    target = side.type
    if target == VARCHAR:
        is_equality = operator in ("=", "<>") and given.type.is_number
        return _text_equals_number(operator, side, given, session) if is_equality else None
    if given.type == VARCHAR:
        meant = _read_as(given, target, session)
        if meant == Literal(None, DOUBLE) and operator in ("=", "<>"):
            return _decided(operator, side)
        return call(operator, [side, meant], session)
    if given.type == DATE or (given.type, target) == (BOOLEAN, DATE):
        wider = TIMESTAMP if given.type == DATE else BIGINT
        return call(operator, [side, cast(given, wider, session)], session)
    if target == DATE:
        return _day_against(operator, side, given, session)
    number = cast(given, BIGINT, session) if given.type in (TIMESTAMP, BOOLEAN) else given
    assert isinstance(number, Literal) and isinstance(number.value, int | float)
    if target == FLOAT and number.type == DOUBLE and abs(number.value) < 3e38:
        # As in Druid, 0.1 means the FLOAT that was stored as 0.1.
        return call(operator, [side, cast(number, FLOAT, session)], session)
    if target == TIMESTAMP:
        return _millis_against(operator, side, number.value, session)
    if target in (FLOAT, DOUBLE):
        near = cast(number, target, session)
        assert isinstance(near, Literal) and isinstance(near.value, float)
        return _beside(operator, side, near, _order(number.value, near.value), session)
    low, high = (0, 1) if target == BOOLEAN else (MIN_BIGINT, MAX_BIGINT)
    whole = _floor_within(number.value, low, high)
    near = Literal(bool(whole) if target == BOOLEAN else whole, target)
    return _beside(operator, side, near, _order(number.value, whole), session)


def _text_equals_number(operator: str, text: Expr, number: Literal, session: Session) -> Expr:
    """As in Druid, text that is no number is known to differ from one.

    A JSON_VALUE instead takes its type from the number, and so can read a numeric sub-column.
    """
    if number.type == BIGINT and not _is_small(number):
        return call(operator, [text, cast(number, VARCHAR, session)], session)
    if isinstance(text, Call) and text.function == "JSON_VALUE":
        return call(operator, [cast(text, DOUBLE, session), number], session)
    return call(operator, [call("NUMBER OR NAN", [text], session), number], session)


def _read_as(text: Literal, target: SqlType, session: Session) -> Expr:
    """What the text means beside a value of the target type."""
    if target in (DATE, TIMESTAMP):
        time = cast(text, TIMESTAMP, session)
        if isinstance(time, Literal) and time.value is None:
            raise invalid(f"{text.value!r} is compared with a {target}, but is not an ISO time.")
        return time
    double, whole = cast(text, DOUBLE, session), cast(text, BIGINT, session)
    assert isinstance(double, Literal) and isinstance(whole, Literal)
    is_whole = isinstance(whole.value, int) and float(whole.value) == double.value
    return whole if is_whole else double


def _day_against(operator: str, day: Expr, given: Literal, session: Session) -> Expr | None:
    time = cast(given, TIMESTAMP, session)
    near = cast(time, DATE, session)
    start = cast(near, TIMESTAMP, session)
    if not isinstance(near, Literal) or near.value is None or given.type in (FLOAT, DOUBLE):
        return None
    return _beside(operator, day, near, int(start != time), session)


def _millis_against(operator: str, time: Expr, millis: float, session: Session) -> Expr:
    """Every microsecond of a millisecond has that number."""
    whole = _floor_within(millis, -_MAX_MILLIS, _MAX_MILLIS - 1)
    first, last = (Literal(whole * 1000 + micros, TIMESTAMP) for micros in (0, 999))
    order = _order(millis, whole)
    if order or operator not in ("=", "<>"):
        is_start = order < 0 or (not order and operator in ("<", ">="))
        return _beside(operator, time, first if is_start else last, order, session)
    ends = [call(">=", [time, first], session), call("<=", [time, last], session)]
    within = call("AND", ends, session)
    return within if operator == "=" else call("NOT", [within], session)


def _floor_within(number: float, low: int, high: int) -> int:
    return low if number < low else math.floor(number) if number <= high else high


def _order(number: float, near: float) -> int:
    if math.isnan(number):
        return int(not math.isnan(near))
    return (number > near) - (number < near)


def _beside(operator: str, side: Expr, near: Literal, order: int, session: Session) -> Expr:
    """A comparison with a value that is at `near`, or between it and the next above or below."""
    if order and operator in ("=", "<>"):
        return _decided(operator, side)
    if order and operator in ("<", "<="):
        operator = "<=" if order > 0 else "<"
    elif order:
        operator = ">" if order > 0 else ">="
    return call(operator, [side, near], session)


def _decided(operator: str, side: Expr) -> Expr:
    """Equality with something that `side` can never be. NULL must still give NULL."""
    return Call("<>" if operator == "=" else "=", (side, side), BOOLEAN)


def _in_general(operator: str, left: Expr, right: Expr, session: Session) -> Expr | Sequence[Expr]:
    types = {left.type, right.type}
    if types == {VARCHAR, BOOLEAN}:
        return [cast(side, BIGINT, session) for side in (left, right)]
    if types <= {VARCHAR, DATE, TIMESTAMP}:
        return [cast(side, TIMESTAMP, session) for side in (left, right)]
    if not types & {VARCHAR, FLOAT, DOUBLE}:
        return left, right
    doubles = [cast(side, DOUBLE, session) for side in (left, right)]
    integer, other = (left, right) if left.type == BIGINT else (right, left)
    if integer.type != BIGINT or _is_small(integer):
        return doubles
    other = other if other.type == VARCHAR else cast(other, DOUBLE, session)
    order = call("COMPARE EXACTLY", [integer, other], session)
    exact = call(operator if integer is left else MIRRORED[operator], [order, _ZERO], session)
    # The equality of doubles adds nothing to the answer, but gives a join its key.
    return call("AND", [call("=", doubles, session), exact], session) if operator == "=" else exact


_ZERO = Literal(0, BIGINT)


def _is_small(integer: Expr) -> bool:
    value = integer.value if isinstance(integer, Literal) else None
    return isinstance(value, int) and abs(value) < _EXACT_IN_DOUBLE
