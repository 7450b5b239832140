"""ISO 8601 periods, and moving times by them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import numpy as np

from segments.calendar import civil
from segments.calendar.civil import CYCLE_DAYS, CYCLE_MONTHS, DAY, HOUR, MINUTE, SECOND
from segments.calendar.steps import by_day
from segments.calendar.zones import Zone
from segments.errors import Error
from segments.kernel import Vector

_N = "(-?[0-9]{1,18})"
_PERIOD = re.compile(
    rf"P(?=.)(?:{_N}Y)?(?:{_N}M)?(?:{_N}W)?(?:{_N}D)?"
    rf"(?:T(?=.)(?:{_N}H)?(?:{_N}M)?(?:{_N}(?:[.,]([0-9]{{1,6}}))?S)?)?",
    re.IGNORECASE,
)
UNIT_PERIODS = {
    "MICROSECOND": "PT0.000001S",
    "MILLISECOND": "PT0.001S",
    "SECOND": "PT1S",
    "MINUTE": "PT1M",
    "HOUR": "PT1H",
    "DAY": "P1D",
    "WEEK": "P1W",
    "MONTH": "P1M",
    "QUARTER": "P3M",
    "YEAR": "P1Y",
    "DECADE": "P10Y",
    "CENTURY": "P100Y",
    "MILLENNIUM": "P1000Y",
}
_MEAN_MONTH = CYCLE_DAYS * DAY // CYCLE_MONTHS


@dataclass(frozen=True, slots=True)
class Period:
    """Months and days follow a zone's calendar; microseconds are elapsed time."""

    months: int = 0
    days: int = 0
    micros: int = 0
    in_weeks: bool = False

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> Period:
        match = _PERIOD.fullmatch(text)
        if not match:
            raise Error(
                "InvalidInput", f"'{text}' is not an ISO 8601 period such as PT15M, P1D or P3M."
            )
        *parts, fraction = match.groups("0")
        years, months, weeks, days, hours, minutes, seconds = map(int, parts)
        micros = int(fraction.ljust(6, "0")) * (-1 if parts[-1].startswith("-") else 1)
        micros += hours * HOUR + minutes * MINUTE + seconds * SECOND
        months += 12 * years
        period = Period(
            months, 7 * weeks + days, micros, bool(weeks) and not (months or days or micros)
        )
        if period.mean_length > 100_000 * 12 * _MEAN_MONTH:
            raise Error("InvalidInput", f"The period '{text}' is longer than 100,000 years.")
        return period

    def __str__(self) -> str:
        date = f"{self.months}M" * bool(self.months) + f"{self.days}D" * bool(self.days)
        if not self.micros:
            return f"P{date or '0D'}"
        if not self.micros % HOUR:
            return f"P{date}T{self.micros // HOUR}H"
        return f"P{date}T{Decimal(self.micros) / SECOND:f}S"

    @property
    def mean_length(self) -> int:
        return abs(self.months) * _MEAN_MONTH + abs(self.days) * DAY + abs(self.micros)

    def fixed_length(self, zone: Zone) -> int | None:
        """Its microseconds, if they are the same wherever in the zone's calendar it starts."""
        if self.months or (self.days and not zone.is_fixed):
            return None
        return self.days * DAY + self.micros


def shift(times: Vector, period: Period, counts: Vector, zone: Zone) -> Vector:
    """Each time moved by its count of periods. Either array may hold one value for all rows."""
    civil.span(times)
    length = period.fixed_length(zone)
    if length is not None:
        return civil.checked(times + civil.scaled(counts, length))
    civil.scaled(counts, period.mean_length)
    local = zone.to_local(times)
    days = local // DAY
    moved = civil.checked(local + (shift_days(days, period, counts) - days) * DAY)
    moved = zone.to_instants(moved)
    if not zone.is_fixed and not counts.all():
        moved = np.where(counts == 0, times, moved)  # Or a repeated hour would become the first.
    return civil.checked(moved + counts * period.micros if period.micros else moved)


def shift_days(days: Vector, period: Period, counts: Vector) -> Vector:
    """Dates moved by the months and days of a period."""
    civil.scaled(counts, period.mean_length)
    if period.months and len(counts) == 1:
        days = by_day(lambda day: civil.add_months(day, counts * period.months), days)
    elif period.months:
        days = civil.add_months(days.astype(np.int64, copy=False), counts * period.months)
    return days + counts * period.days if period.days else days


def months_between(starts: Vector, ends: Vector, zone: Zone) -> Vector:
    """How many months can be added to the earlier time without passing the later one."""
    low = zone.to_local(civil.checked(np.minimum(starts, ends)))
    high = zone.to_local(civil.checked(np.maximum(starts, ends)))
    days = low // DAY
    months = by_day(civil.month_of, high // DAY) - by_day(civil.month_of, days)
    months -= low + (civil.add_months(days, months) - days) * DAY > high
    # In a repeated hour the later instant can have the earlier reading.
    whole: Vector = np.maximum(months, 0, out=months)
    return whole
