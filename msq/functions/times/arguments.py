"""What the time functions take, and how they read it."""

from collections.abc import Mapping
from typing import TypeVar

import pyarrow as pa

from msq.functions.operands import Operand, invalid, is_constant, values_of
from msq.functions.parameters import Kind, Skippable
from msq.functions.per_setting import Setting
from msq.plan.expr import Expr, Literal
from segments import columns
from segments.calendar import civil, zone_named
from segments.kernel import Vector
from segments.types import DATE, TIMESTAMP, VARCHAR

_T = TypeVar("_T")


TIME_OR_DATE = Kind("TIMESTAMP", lambda given: DATE if given == DATE else TIMESTAMP)
ZONE = Skippable(Setting(zone_named), lambda session: session.settings.sql_time_zone)


def numbers_in(operand: Operand, valid: Vector | None) -> Vector:
    """Values that are safe to compute with in every row. A constant gives just one."""
    return values_of(operand) if is_constant(operand) else civil.filled(operand, valid)


def time_column(times: Vector, valid: Vector | None) -> pa.Array:
    return columns.from_numbers(times, TIMESTAMP.arrow, valid)


def text_of(constant: Expr) -> str:
    """A literal's text; nothing for any other expression."""
    return str(constant.value or "") if isinstance(constant, Literal) else ""


def text_literal(text: str) -> Literal:
    return Literal(text, VARCHAR)


def unit_named(name: str, units: Mapping[str, _T]) -> _T:
    if name.upper() not in units:
        raise invalid(f"'{name}' is not a unit that can be used here. Use {', '.join(units)}.")
    return units[name.upper()]
