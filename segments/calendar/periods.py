"""ISO 8601 periods, and moving times by them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from segments.calendar import civil
from segments.calendar.civil import CYCLE_DAYS, CYCLE_MONTHS, DAY, HOUR, MINUTE, SECOND
from segments.calendar.zones import Zone
from segments.errors import Error
from segments.kernel import Vector

_N = "(-?[0-9]{1,18})"
_PERIOD = re.compile(
    rf"P(?=.)(?:{_N}Y)?(?:{_N}M)?(?:{_N}W)?(?:{_N}D)?"
    rf"(?:T(?=.)(?:{_N}H)?(?:{_N}M)?(?:{_N}(?:[.,]([0-9]{{1,6}}))?S)?)?",
    re.IGNORECASE,
)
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
        if period.mean_length > civil.LATEST:
            raise Error("InvalidInput", f"The period '{text}' is longer than 100,000 years.")
        return period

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
        days = civil.by_day(lambda day: civil.add_months(day, counts * period.months), days)
    elif period.months:
        days = civil.add_months(days.astype(np.int64, copy=False), counts * period.months)
    return days + counts * period.days if period.days else days


def periods_between(starts: Vector, ends: Vector, period: Period, zone: Zone) -> Vector:
    """How many whole periods of one unit fit from start to end; negative if the end is first."""
    low = np.minimum(civil.checked(starts), civil.checked(ends))
    high = np.maximum(starts, ends)
    length = period.fixed_length(zone)
    if length is not None:
        counts = (high - low) // length
    elif period.months:
        counts = _months_between(zone.to_local(low), zone.to_local(high)) // period.months
    else:
        counts = (zone.to_local(high) - zone.to_local(low)) // (period.days * DAY)
    # In a repeated hour the later instant can have the earlier reading.
    np.maximum(counts, 0, out=counts)
    counts *= np.sign(ends - starts)
    return counts


def _months_between(low: Vector, high: Vector) -> Vector:
    low_days, high_days = low // DAY, high // DAY

    # Days counted as if every month had 32. A month's last day is as late as any start, because
    # adding months stops there.
    def position(days: Vector) -> Vector:
        months = civil.month_of(days)
        return months * 32 + days - civil.first_day_of(months)

    def last_position(days: Vector) -> Vector:
        return np.where(position(days + 1) % 32, position(days), position(days) | 31)

    start = civil.by_day(position, low_days)
    end = civil.by_day(position, high_days)
    reached = np.minimum(
        np.maximum(start & 31, end & 31), civil.by_day(last_position, high_days) & 31
    )
    early = (low - low_days * DAY > high - high_days * DAY) & ((end & 31) <= (start & 31))
    months: Vector = (end >> 5) - (start >> 5) - ((reached < (start & 31)) | early)
    return months
