"""Times as text, and the casts among text, dates and times."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from msq.functions.calls import call
from msq.functions.operands import invalid
from msq.functions.parameters import Constant, FromSession, Skippable
from msq.functions.per_setting import per_setting
from msq.functions.registry import conversion, macro, scalar
from msq.functions.times.arguments import TIME_OR_DATE, ZONE, text_of, time_column
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.calendar import Buckets, Period, civil, fields, parse_iso, periods, zone_named
from segments.calendar.civil import DAY
from segments.calendar.formatting import format_times
from segments.calendar.parsing import parse_pattern
from segments.calendar.patterns import fields_of
from segments.calendar.zones import UTC
from segments.kernel import Vector
from segments.types import BIGINT, BOOLEAN, DATE, TIMESTAMP, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "time"

_ISO = "yyyy-MM-dd'T'HH:mm:ss.SSSZZ"


def _checked_pattern(pattern: str) -> str:
    fields_of(pattern)
    return pattern


_PATTERN = Skippable(Constant(VARCHAR, _checked_pattern))


def _this_year(session: Session) -> int:
    return int(fields.year(np.array([session.now // DAY]))[0])


def _has_varying_zone(conversion: Call) -> bool:
    return not isinstance(conversion.args[2], Literal)


def _unless_parsed(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    """Schema inference may have read the text as a time already."""
    if args[0].type != TIMESTAMP:
        return args
    if len(args) > 2 and text_of(args[2]) not in ("", session.settings.sql_time_zone):
        raise invalid(
            "TIME_PARSE cannot apply a zone to a value that is a TIMESTAMP already. "
            "Declare the input column as VARCHAR, or set sqlTimeZone."
        )
    return args[0]


@scalar(
    "TIME_PARSE",
    takes=(VARCHAR, _PATTERN, ZONE, FromSession(BIGINT, _this_year)),
    returns=TIMESTAMP,
    rewrite=_unless_parsed,
    fails=_has_varying_zone,
)
@per_setting(TIMESTAMP, "zone")
def time_parse(text: pa.Array, pattern: str | None, zone: str, this_year: int) -> pa.Array:
    """The time that `text` spells in ISO 8601 or by a Joda-Time pattern; NULL if it does not.

    The zone applies where the text has no offset of its own.
    """
    if pattern is None:
        return parse_iso(text, zone)
    return parse_pattern(text, pattern, zone, this_year)


@scalar("TIME_FORMAT", (TIMESTAMP, _PATTERN, ZONE), VARCHAR, fails=_has_varying_zone)
@per_setting(VARCHAR, "zone")
def time_format(time: pa.Array, pattern: str | None, zone: str) -> pa.Array:
    """`time` in the zone, by a Joda-Time pattern or else as `2031-05-06T07:08:09.000Z`."""
    return _format(pattern, time, zone)


def _format(pattern: str | None, time: pa.Array, zone: str) -> pa.Array:
    valid = columns.validity(time)
    times = civil.filled(time, valid)
    return format_times(times, pattern or _ISO, zone_named(zone), valid, "" if pattern else "Z")


@macro("TIME_IN_INTERVAL", (TIME_OR_DATE, Constant(VARCHAR)), BOOLEAN)
def time_in_interval(session: Session, time: Expr, interval: Expr) -> Expr:
    """Whether `time` is in `'start/end'`, `'start/period'` or `'period/end'`, less its end."""
    if interval == Literal(None, VARCHAR):
        return Literal(None, BOOLEAN)
    start, end = _ends_of(text_of(interval), session.settings.sql_time_zone)
    after = call(">=", [time, Literal(start, TIMESTAMP)], session)
    return call("AND", [after, call("<", [time, Literal(end, TIMESTAMP)], session)], session)


def _ends_of(interval: str, zone: str) -> tuple[int, int]:
    sides = interval.split("/")
    ends = parse_iso(columns.from_values(sides, VARCHAR), zone)
    are_periods = [side[:1] in ("P", "p") for side in sides]
    if len(sides) != 2 or all(are_periods) or ends.null_count != sum(are_periods):
        raise invalid(
            f"'{interval}' is not an ISO 8601 interval such as 2031-05-06/2031-05-08, "
            "2031-05-06/P2D or P2D/2031-05-08."
        )
    times = civil.filled(ends, columns.validity(ends))
    if any(are_periods):
        period = Period.parse(sides[are_periods.index(True)])
        times = periods.shift(times, period, np.array([-1, 1]) * are_periods, zone_named(zone))
    start, end = times.tolist()
    if end < start:
        raise invalid(f"The interval '{interval}' ends before it starts.")
    return start, end


conversion(VARCHAR, TIMESTAMP, zoned=True)(parse_iso)
conversion(TIMESTAMP, VARCHAR, zoned=True)(partial(_format, "yyyy-MM-dd HH:mm:ss"))


@conversion(VARCHAR, DATE, zoned=True)
def _parse_date(text: pa.Array, zone: str) -> pa.Array:
    return _date_of(parse_iso(text, zone), zone)


@conversion(DATE, VARCHAR)
def _spell_date(date: pa.Array) -> pa.Array:
    valid = columns.validity(date)
    return format_times(_midnights(date, valid), "yyyy-MM-dd", UTC, valid)


@conversion(TIMESTAMP, DATE, zoned=True)
def _date_of(time: pa.Array, zone: str) -> pa.Array:
    valid, clock = columns.validity(time), zone_named(zone)
    times = civil.filled(time, valid)
    if (
        not clock.is_fixed
    ):  # So that the date never goes back, even if the clock does past midnight.
        times = Buckets(Period(days=1), clock).floor(times)
    return columns.from_numbers(clock.to_local(times) // DAY, DATE.arrow, valid)


@conversion(DATE, TIMESTAMP, zoned=True)
def _start_of(date: pa.Array, zone: str) -> pa.Array:
    valid = columns.validity(date)
    return time_column(zone_named(zone).to_instants(_midnights(date, valid)), valid)


def _midnights(date: pa.Array, valid: Vector | None) -> Vector:
    return civil.scaled(civil.filled(date, valid), DAY)
