"""Constants: numbers, times, intervals and parameters."""

from __future__ import annotations

import datetime as dt
import decimal
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from msq.functions import call, cast
from msq.plan.expr import Expr, Literal
from msq.session import Session
from msq.sql.mistakes import Mistake
from msq.sql.trees import Node, unbracketed
from segments.calendar.civil import DAY, HOUR, MINUTE, SECOND
from segments.errors import suggestion
from segments.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    NULL,
    TIMESTAMP,
    VARCHAR,
    SqlType,
)

_BIGINTS = range(-(2**63), 2**63)
_DECIMALS = decimal.Context(prec=60)
_EXACT: dict[type, Callable[[Decimal | int, Decimal | int], Decimal]] = {
    exp.Add: _DECIMALS.add,
    exp.Sub: _DECIMALS.subtract,
    exp.Mul: _DECIMALS.multiply,
    exp.Div: _DECIMALS.divide,
    exp.Mod: _DECIMALS.remainder,
}
_MONTHS = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
_MICROS = {"WEEK": 7 * DAY, "DAY": DAY, "HOUR": HOUR, "MINUTE": MINUTE, "SECOND": SECOND}
_MICROS |= {"MILLISECOND": 1000, "MICROSECOND": 1}
# The fields of a compound interval, each with the character before it.
_COMPOUNDS = ({"YEAR": "", "MONTH": "-"}, {"DAY": "", "HOUR": " ", "MINUTE": ":", "SECOND": ":"})


def number(node: Node, negative: bool = False) -> Literal:
    text = f"-{node.this}" if negative else node.this
    if node.this.isdigit():
        if len(node.this.lstrip("0")) > 19 or int(Decimal(text)) not in _BIGINTS:
            raise Mistake(node, "This number is too large for BIGINT. Add .0 to make it a DOUBLE.")
        return Literal(int(Decimal(text)), BIGINT)
    value = float(text)
    if math.isinf(value):
        raise Mistake(node, "This number is too large for DOUBLE.")
    # A decimal has no negative zero; a number with an exponent does.
    return Literal(value if "e" in text.lower() else value + 0.0, DOUBLE)


def in_decimal(node: Node) -> Literal | None:
    """Arithmetic on decimal literals, without the rounding errors of doubles."""
    try:
        exact = _exact(node)
    except decimal.DecimalException:
        return None
    return Literal(float(exact) + 0.0, DOUBLE) if isinstance(exact, Decimal) else None


def _exact(node: Node) -> int | Decimal | None:
    node = unbracketed(node)
    if isinstance(node, exp.Literal):
        if node.is_string or "e" in node.this.lower():
            return None
        return int(Decimal(node.this)) if node.this.isdigit() else Decimal(node.this)
    if isinstance(node, exp.Neg):
        value = _exact(node.this)
        return None if value is None else -value
    if type(node) not in _EXACT or (left := _exact(node.this)) is None:
        return None
    if (right := _exact(node.expression)) is None:
        return None
    result = _EXACT[type(node)](left, right)
    return int(result) if isinstance(left, int) and isinstance(right, int) else result


def time_literal(node: Node, sql_type: SqlType, session: Session) -> Expr:
    text = node.expressions[0].this
    time = cast(Literal(text, VARCHAR), sql_type, session)
    if time == Literal(None, sql_type):
        form = "2031-05-06" if sql_type == DATE else "2031-05-06 07:08:09"
        raise Mistake(node, f"'{text}' is not a {sql_type}. Write it as '{form}'.")
    return time


@dataclass(frozen=True, slots=True)
class Interval:
    """Months of the calendar, or elapsed time; never both."""

    months: int = 0
    micros: int = 0


def interval(node: Node) -> Interval:
    text, *units = (part.this for part in node.expressions)
    units = [unit.removesuffix("S") for unit in units]
    for unit in units:
        if unit not in _MONTHS and unit not in _MICROS:
            hint = suggestion(unit, [*_MONTHS, *_MICROS])
            raise Mistake(node, f'An interval has no unit "{unit}".{hint}')
    fields = _fields(units, node)
    pattern = "".join(
        (rf"{before}([0-9]{{1,2}}" if before else "([0-9]{1,15}")
        + (r"(?:\.[0-9]{0,6})?)" if unit == "SECOND" else ")")
        for unit, before in fields.items()
    )
    found = re.fullmatch(f"([+-]{{0,2}}){pattern}", text.strip())
    if not found:
        form = "".join(f"{before}{at + 1}" for at, before in enumerate(fields.values()))
        raise Mistake(node, f"An interval of {' TO '.join(units)} is written as '{form}'.")
    sign = (-1) ** found[1].count("-")
    amounts = list(zip(fields, map(Decimal, found.groups()[1:]), strict=True))
    return Interval(
        sign * int(sum(amount * _MONTHS.get(unit, 0) for unit, amount in amounts)),
        sign * int(sum(amount * _MICROS.get(unit, 0) for unit, amount in amounts)),
    )


def _fields(units: list[str], node: Node) -> dict[str, str]:
    if len(units) == 1:
        return {units[0]: ""}
    for compound in _COMPOUNDS:
        order = list(compound)
        if len(units) == 2 and set(units) <= set(order):
            first, last = map(order.index, units)
            if first < last:
                return {unit: compound[unit] for unit in order[first : last + 1]} | {units[0]: ""}
    raise Mistake(node, f"There is no interval of {' TO '.join(units)}.")


def parameter(node: Node, session: Session) -> Expr:
    position = int(node.expressions[0].this)
    if position >= len(session.parameters):
        raise Mistake(node, f"Parameter {position + 1} has no value.")
    return _constant(session.parameters[position], session)


def _constant(value: object, session: Session) -> Expr:
    """The client has checked the value, and made it one of these types."""
    match value:
        case Literal():
            return value
        case bool():
            return Literal(value, BOOLEAN)
        case int():
            return Literal(value, BIGINT)
        case float():
            return Literal(value, DOUBLE)
        case str():
            return Literal(value, VARCHAR)
        case dt.datetime() if value.utcoffset() is not None:
            since = value - dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
            return Literal(since // dt.timedelta(microseconds=1), TIMESTAMP)
        case dt.datetime():
            return cast(Literal(value.isoformat(), VARCHAR), TIMESTAMP, session)
        case dt.date():
            return Literal((value - dt.date(1970, 1, 1)).days, DATE)
        case list():
            return call("ARRAY", [_constant(item, session) for item in value], session)
    assert value is None
    return Literal(None, NULL)
