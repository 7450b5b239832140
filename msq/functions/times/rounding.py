"""Rounding times to the boundaries of periods."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pyarrow as pa

from msq.functions.calls import call
from msq.functions.operands import Operand, all_valid, is_constant
from msq.functions.parameters import Constant, MaybeConstant, Skippable
from msq.functions.per_setting import Setting, per_setting
from msq.functions.registry import macro, scalar
from msq.functions.times.arguments import (
    ZONE,
    numbers_in,
    text_literal,
    text_of,
    time_column,
    unit_named,
)
from msq.plan.expr import Call, Expr, Literal
from segments.calendar import Buckets, Period, zone_named
from segments.calendar.periods import UNIT_PERIODS
from segments.kernel import Vector
from segments.types import TIMESTAMP, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "time"

_PERIOD = Setting(lambda text: Buckets(Period.parse(text)))
_TAKES = (TIMESTAMP, _PERIOD, Skippable(MaybeConstant(TIMESTAMP)), ZONE)
_UNITS = {**UNIT_PERIODS, "MILLISECONDS": "PT0.001S"}


def _has_varying_settings(rounding: Call) -> bool:
    return not all(isinstance(arg, Literal) for arg in rounding.args[1:])


def _rounded(
    how: Callable[[Buckets, Vector], Vector],
    time: pa.Array,
    period: str,
    origin: Operand,
    zone: str,
) -> pa.Array:
    skipped = is_constant(origin) and not origin.is_valid
    valid = all_valid(time) if skipped else all_valid(time, origin)
    start = None if skipped else numbers_in(origin, valid)
    buckets = Buckets(Period.parse(period), zone_named(zone), start)
    return time_column(how(buckets, numbers_in(time, valid)), valid)


@scalar("TIME_FLOOR", _TAKES, TIMESTAMP, monotonic=True, fails=_has_varying_settings)
@per_setting(TIMESTAMP, "period", "zone")
def time_floor(time: pa.Array, period: str, origin: Operand, zone: str) -> pa.Array:
    """The start of the ISO period that holds `time`. Also written `FLOOR(time TO unit)`.

    Periods follow one another from `origin` in the zone's calendar. Without an origin they start
    at 1970-01-01 00:00 in the zone, and weeks on a Monday.
    """
    return _rounded(Buckets.floor, time, period, origin, zone)


@scalar("TIME_CEIL", _TAKES, TIMESTAMP, monotonic=True, fails=_has_varying_settings)
@per_setting(TIMESTAMP, "period", "zone")
def time_ceil(time: pa.Array, period: str, origin: Operand, zone: str) -> pa.Array:
    """The first boundary of `TIME_FLOOR` at or after `time`. Also written `CEIL(time TO unit)`."""
    return _rounded(Buckets.ceil, time, period, origin, zone)


@macro("DATE_TRUNC", (Constant(VARCHAR), TIMESTAMP), TIMESTAMP)
def date_trunc(session: Session, unit: Expr, time: Expr) -> Expr:
    """`TIME_FLOOR` by a named unit, from `'milliseconds'` and `'second'` to `'millennium'`.

    As in Druid, decades, centuries and millennia count from 1970.
    """
    if unit == Literal(None, VARCHAR):
        return Literal(None, TIMESTAMP)
    return call("TIME_FLOOR", [time, text_literal(unit_named(text_of(unit), _UNITS))], session)
