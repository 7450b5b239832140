"""The parts of a time, the present, and times as numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from msq.functions.calls import call
from msq.functions.coercion import cast
from msq.functions.operands import invalid
from msq.functions.parameters import Constant, Optional
from msq.functions.per_setting import per_setting
from msq.functions.registry import macro, scalar
from msq.functions.times.arguments import (
    TIME_OR_DATE,
    ZONE,
    text_literal,
    text_of,
    time_column,
    unit_named,
)
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.calendar import civil, fields, zone_named
from segments.calendar.civil import DAY, HOUR, MILLISECOND, MINUTE, SECOND
from segments.calendar.steps import by_day
from segments.kernel import Vector
from segments.types import BIGINT, DATE, TIMESTAMP, VARCHAR

if TYPE_CHECKING:
    from msq.session import Session

TOPIC = "time"

_OF_CLOCK = {
    "MICROSECOND": (1, SECOND),
    "MILLISECOND": (MILLISECOND, 1000),
    "SECOND": (SECOND, 60),
    "MINUTE": (MINUTE, 60),
    "HOUR": (HOUR, 24),
}
_NEVER_REPEATING: dict[str, Callable[[Vector], Vector]] = {
    "YEAR": fields.year,
    "ISOYEAR": fields.week_year,
    "DECADE": lambda days: fields.year(days) // 10,
    "CENTURY": lambda days: (fields.year(days) + 99) // 100,
    "MILLENNIUM": lambda days: (fields.year(days) + 999) // 1000,
}
_OF_DATE: dict[str, Callable[[Vector], Vector]] = {
    "DAY": fields.day_of_month,
    "DOW": fields.day_of_week,
    "ISODOW": fields.day_of_week,
    "DOY": fields.day_of_year,
    "WEEK": fields.week,
    "MONTH": fields.month,
    "QUARTER": lambda days: (fields.month(days) + 2) // 3,
    **_NEVER_REPEATING,
}
_UNITS = {name: name for name in ("EPOCH", *_OF_CLOCK, *_OF_DATE)}


def _date_only_for_its_parts(args: Sequence[Expr], session: Session) -> Expr | Sequence[Expr]:
    time, unit, *zone = args
    if isinstance(unit, Literal) and unit.value is None:
        return Literal(None, BIGINT)
    if time.type == DATE and (zone or text_of(unit).upper() not in _OF_DATE):
        return [cast(time, TIMESTAMP, session), *args[1:]]
    return args


def _never_decreases(extract: Call) -> bool:
    unit, zone = text_of(extract.args[1]).upper(), zone_named(text_of(extract.args[2]))
    if unit not in _NEVER_REPEATING:
        return unit == "EPOCH"
    # A few zones have put the clock back from one year into the one before.
    before, after = (zone.to_local(zone.changes + side) // DAY for side in (-1, 0))
    return bool(np.all(_OF_DATE[unit](before) <= _OF_DATE[unit](after)))


@scalar(
    "TIME_EXTRACT",
    takes=(TIME_OR_DATE, Constant(VARCHAR, lambda name: unit_named(name, _UNITS)), ZONE),
    returns=BIGINT,
    rewrite=_date_only_for_its_parts,
    monotonic=_never_decreases,
    fails=lambda extract: not isinstance(extract.args[2], Literal),
)
@per_setting(BIGINT, "zone")
def time_extract(time: pa.Array, unit: str, zone: str) -> pa.Array:
    """One part of `time` in the zone. Also written `EXTRACT(unit FROM time)`.

    The units are EPOCH (whole seconds since 1970), MICROSECOND and MILLISECOND (within the second),
    SECOND, MINUTE, HOUR, DAY (of the month), DOW and ISODOW (Monday is 1, Sunday 7), DOY, WEEK and
    ISOYEAR (of ISO 8601), MONTH, QUARTER, YEAR, DECADE, CENTURY and MILLENNIUM.
    """
    valid = columns.validity(time)
    values = civil.filled(time, valid)
    if time.type == DATE.arrow:
        parts = by_day(_OF_DATE[unit], values)
    elif unit == "EPOCH":
        parts = values // SECOND
    elif unit in _OF_CLOCK:
        parts = fields.on_clock(zone_named(zone).to_local(values), *_OF_CLOCK[unit])
    else:
        parts = by_day(_OF_DATE[unit], zone_named(zone).to_local(values), DAY)
    return columns.from_numbers(parts, BIGINT.arrow, valid)


@macro(
    "CURRENT_TIMESTAMP",
    Optional(Constant(BIGINT)),
    TIMESTAMP,
    aliases=("LOCALTIMESTAMP",),
    syntax="CURRENT_TIMESTAMP [(decimals)]",
)
def current_timestamp(session: Session, decimals: Literal | None = None) -> Expr:
    """The time at which the statement started, or the setting `sqlCurrentTimestamp`.

    `decimals`, from 0 to 6, is how many digits of the second's fraction are kept.
    """
    if decimals is not None:
        if not isinstance(decimals.value, int) or not 0 <= decimals.value <= 6:
            raise invalid("CURRENT_TIMESTAMP keeps from 0 to 6 decimals of the second.")
        step = text_literal(f"PT{10**-decimals.value:f}S")
        return call("TIME_FLOOR", [current_timestamp(session), step], session)
    given = session.settings.sql_current_timestamp
    if given is None:
        return Literal(session.now, TIMESTAMP)
    now = cast(text_literal(given), TIMESTAMP, session)
    if now == Literal(None, TIMESTAMP):
        raise invalid(f"sqlCurrentTimestamp must be an ISO 8601 time, not '{given}'.")
    return now


@macro("CURRENT_DATE", (), DATE, syntax="CURRENT_DATE")
def current_date(session: Session) -> Expr:
    """The date of `CURRENT_TIMESTAMP` in `sqlTimeZone`."""
    return cast(current_timestamp(session), DATE, session)


@scalar("MILLIS_TO_TIMESTAMP", BIGINT, TIMESTAMP, monotonic=True, fails=True)
def millis_to_timestamp(millis: pa.Array) -> pa.Array:
    """The time so many milliseconds after 1970-01-01 00:00 UTC."""
    valid = columns.validity(millis)
    times = civil.scaled(civil.filled(millis, valid), MILLISECOND)
    return time_column(civil.checked(times), valid)


@macro("TIMESTAMP_TO_MILLIS", TIMESTAMP, BIGINT)
def timestamp_to_millis(session: Session, time: Expr) -> Expr:
    """The whole milliseconds since 1970-01-01 00:00 UTC."""
    return cast(time, BIGINT, session)
