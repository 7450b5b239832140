"""Time chunks: the stretches of time that `PARTITIONED BY` cuts a table into."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from segments.calendar import Buckets, Period, civil, zone_named
from segments.calendar.periods import UNIT_PERIODS
from segments.errors import Error
from segments.kernel import Vector

ALL_TIME = (-(2**62), 2**62)
_ENDS_OF_TIME = {
    ALL_TIME[0]: "-146136543-09-08T08:23:32.096Z",
    ALL_TIME[1]: "146140482-04-24T15:36:27.903Z",
}
_PERIODS = (
    *("PT1S", "PT1M", "PT5M", "PT10M", "PT15M", "PT30M", "PT1H", "PT3H", "PT6H", "PT8H"),
    *("P1D", "P1W", "P1M", "P3M", "P1Y"),
)
_KEYWORDS = {unit: period for unit, period in UNIT_PERIODS.items() if period in _PERIODS}


@dataclass(frozen=True, slots=True)
class Grain:
    """Chunks of one ISO period in a zone's calendar. Without a period, all time is one chunk."""

    period: str | None
    zone: str = "UTC"

    @staticmethod
    def parse(spelling: str, zone: str = "UTC") -> Grain:
        """The grain that a keyword or a period names."""
        words = " ".join(spelling.upper().split())
        if words in ("ALL", "ALL TIME"):
            return Grain(None)
        period = _KEYWORDS.get(words, words)
        if period not in _PERIODS:
            raise Error(
                "InvalidInput",
                f"Time cannot be partitioned by '{spelling}'. Use ALL, {', '.join(_KEYWORDS)}, "
                f"or one of the periods {', '.join(_PERIODS)}.",
            )
        return Grain(period, zone_named(zone).name)

    def __str__(self) -> str:
        if self.period is None:
            return "ALL"
        return self.period if self.zone == "UTC" else f"{self.period} in {self.zone}"

    def starts(self, times: Vector) -> Vector:
        """The start of each time's chunk."""
        if self.period is None:
            return np.full(len(civil.checked(times)), ALL_TIME[0])
        return _buckets(self.period, self.zone).floor(times)

    def start_of(self, time: int) -> int:
        if self.period is None or time < civil.EARLIEST:
            return ALL_TIME[0]
        return ALL_TIME[1] if time > civil.LATEST else int(self.starts(np.array([time]))[0])

    def ends(self, starts: Vector) -> Vector:
        if self.period is None:
            return np.full(len(starts), ALL_TIME[1])
        return _buckets(self.period, self.zone).next(starts)

    def end_of(self, start: int) -> int:
        return int(self.ends(np.array([start]))[0])

    def is_boundary(self, time: int) -> bool:
        return time in ALL_TIME or self.start_of(time) == time


@lru_cache
def _buckets(period: str, zone: str) -> Buckets:
    return Buckets(Period.parse(period), zone_named(zone))


def format_instant(time: int) -> str:
    """ISO 8601 in UTC, with microseconds only if milliseconds would lose some."""
    if time in _ENDS_OF_TIME:
        return _ENDS_OF_TIME[time]
    return f"{np.datetime64(time, 'us')}".removesuffix("000") + "Z"
