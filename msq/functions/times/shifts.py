"""Adding periods to times, and counting the units between times."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from msq.functions.calls import call
from msq.functions.operands import Operand, all_valid
from msq.functions.parameters import Constant, FromSession, MaybeConstant
from msq.functions.per_setting import Setting, per_setting
from msq.functions.registry import macro, scalar
from msq.functions.times.arguments import (
    TIME_OR_DATE,
    ZONE,
    numbers_in,
    text_literal,
    text_of,
    time_column,
    unit_named,
)
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.calendar import Period, Zone, civil, periods, zone_named
from segments.calendar.civil import DAY
from segments.calendar.zones import UTC
from segments.types import BIGINT, DATE, TIMESTAMP, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "time"

_BOTH_ALIKE = replace(TIME_OR_DATE, shared=True)
_SAFE_DISTANCE = 10_000 * 365 * DAY  # No time of the years 1 to 9999 can leave the calendar.


def _can_overflow(shift: Call) -> bool:
    _, period, count, *zone = shift.args
    if not all(isinstance(arg, Literal) for arg in (period, count, *zone)):
        return True
    return (
        abs(int(text_of(count) or 0)) * Period.parse(text_of(period)).mean_length > _SAFE_DISTANCE
    )


def _is_fixed(shift: Call) -> bool:
    _, period, _, zone = map(text_of, shift.args)
    return Period.parse(period).fixed_length(zone_named(zone)) is not None


@scalar(
    "TIME_SHIFT",
    takes=(TIMESTAMP, Setting(Period.parse), MaybeConstant(BIGINT), ZONE),
    returns=TIMESTAMP,
    monotonic=_is_fixed,
    fails=_can_overflow,
)
@per_setting(TIMESTAMP, "period", "zone")
def time_shift(time: pa.Array, period: str, count: Operand, zone: str) -> pa.Array:
    """`time` moved by `count` ISO periods, which may be negative.

    Years, months, weeks and days keep the time of day in the zone. A day that the month lacks
    becomes its last.
    """
    valid = all_valid(time, count)
    times, counts = numbers_in(time, valid), numbers_in(count, valid)
    return time_column(periods.shift(times, Period.parse(period), counts, zone_named(zone)), valid)


@scalar(
    "DATE_SHIFT",
    takes=(DATE, Constant(VARCHAR, Period.parse), MaybeConstant(BIGINT)),
    returns=DATE,
    monotonic=True,
    fails=_can_overflow,
    internal=True,
)
def date_shift(date: pa.Array, period: Period, count: Operand) -> pa.Array:
    valid = all_valid(date, count)
    days = periods.shift_days(numbers_in(date, valid), period, numbers_in(count, valid))
    return columns.from_numbers(civil.checked_days(days), DATE.arrow, valid)


def add_interval(time: Expr, months: int, micros: int, count: Expr, session: Session) -> Expr:
    """`time + count * INTERVAL`. Its day is 24 hours. A DATE plus whole days is a DATE."""
    if time.type == DATE and not micros % DAY:
        period = Period(months=months, days=micros // DAY)
        return call("DATE_SHIFT", [time, text_literal(str(period)), count], session)
    period = Period(months=months, micros=micros)
    return call("TIME_SHIFT", [time, text_literal(str(period)), count], session)


def _interval_of(unit: str) -> Period:
    period = Period.parse(unit_named(unit, periods.UNIT_PERIODS))
    return Period(months=period.months, micros=period.days * DAY + period.micros)


@macro(
    "TIMESTAMPADD",
    takes=(Constant(VARCHAR), BIGINT, TIME_OR_DATE),
    returns=TIMESTAMP,
    syntax="TIMESTAMPADD(unit, count BIGINT, time TIMESTAMP)",
)
def timestamp_add(session: Session, unit: Expr, count: Expr, time: Expr) -> Expr:
    """`time` plus `count` units, from SECOND to YEAR. A day is 24 hours, as in an INTERVAL."""
    interval = _interval_of(text_of(unit))
    return add_interval(time, interval.months, interval.micros, count, session)


@scalar(
    "TIMESTAMPDIFF",
    takes=(
        Constant(VARCHAR, _interval_of),
        MaybeConstant(_BOTH_ALIKE),
        MaybeConstant(_BOTH_ALIKE),
        FromSession(Constant(VARCHAR, zone_named), lambda session: session.settings.sql_time_zone),
    ),
    returns=BIGINT,
    syntax="TIMESTAMPDIFF(unit, start TIMESTAMP, end TIMESTAMP)",
)
def timestamp_diff(unit: Period, start: Operand, end: Operand, zone: Zone) -> pa.Array:
    """How many whole units, from SECOND to YEAR, pass from `start` to `end`. A day is 24 hours."""
    valid = all_valid(start, end)
    starts, ends = numbers_in(start, valid), numbers_in(end, valid)
    if start.type == DATE.arrow:
        starts, ends, zone = civil.scaled(starts, DAY), civil.scaled(ends, DAY), UTC
    elapsed = civil.checked(ends) - civil.checked(starts)
    if unit.months:
        counts = periods.months_between(starts, ends, zone) // unit.months
    else:
        counts = np.abs(elapsed) // unit.micros
    counts *= np.sign(elapsed)
    return columns.from_numbers(counts, BIGINT.arrow, valid)
