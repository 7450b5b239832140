"""Which types meet in which, and the expressions that take a value from one to another."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING

from msq.functions.casts import cast_between
from msq.functions.evaluate import fold_call
from msq.functions.operands import invalid
from msq.functions.per_value import LONE_VALUE, is_multi, multi_of, typed_values
from msq.plan.expr import Call, Expr, Literal
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    JSON,
    MULTI_VALUE,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
    array_of,
)

if TYPE_CHECKING:
    from msq.session import Session

_TIMES = {DATE, TIMESTAMP}
PLAIN_TYPES = frozenset([BOOLEAN, BIGINT, FLOAT, DOUBLE, VARCHAR, *_TIMES])


def common_type(types: Iterable[SqlType]) -> SqlType:
    """The type that can hold a value of any of the given ones."""
    return reduce(_wider, types, NULL)


def _wider(first: SqlType, second: SqlType) -> SqlType:
    if first == second or NULL in (first, second):
        return second if first == NULL else first
    pair = {first, second}
    if first.element and second.element:
        return array_of(_wider(first.element, second.element))
    if MULTI_VALUE in pair and pair & PLAIN_TYPES:
        return MULTI_VALUE
    if JSON in pair and (cast_between(first, JSON) and cast_between(second, JSON)):
        return JSON
    if not pair <= PLAIN_TYPES:
        raise invalid(f"{first} and {second} have no common type. Cast one to the other.")
    if pair & _TIMES and pair <= {VARCHAR, *_TIMES}:
        return TIMESTAMP if TIMESTAMP in pair else DATE
    if VARCHAR in pair:
        return VARCHAR
    return DOUBLE if pair & {FLOAT, DOUBLE} else BIGINT


def cast(expr: Expr, target: SqlType, session: Session) -> Expr:
    """The expression as the target type. A multi-value string cast to VARCHAR stays as it is."""
    source = expr.type
    if source == target or (source, target) == (MULTI_VALUE, VARCHAR):
        return expr
    if source == NULL:
        return Literal(None, target)
    if is_multi(source) and target.element is None and target != JSON:
        values = cast(typed_values(expr), multi_of(target), session)
        return fold_call(Call(LONE_VALUE, (values,), target))
    found = cast_between(source, target)
    if found is None:
        raise invalid(f"{source} cannot be cast to {target}.")
    zone = [Literal(session.settings.sql_time_zone, VARCHAR)] if found.zoned else []
    return fold_call(Call("CAST", (expr, *zone), target))
