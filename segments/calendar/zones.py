"""Time zones, as tables of the instants at which the clock is changed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from segments.calendar.civil import CYCLE_DAYS, DAY, SECOND, remainder, span
from segments.calendar.steps import step_values
from segments.errors import Error, suggestion
from segments.kernel import Vector

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?[0-9]|2[0-3])(?::?([0-5][0-9]))?")
_CYCLE = CYCLE_DAYS * DAY


@dataclass(frozen=True, eq=False)
class Zone:
    """`offsets[n]` and `abbreviations[n]` are in force once n of the `changes` have passed.

    A zone that still has daylight saving lists 400 years from `cycle_start`, and repeats them.
    """

    name: str
    changes: Vector
    offsets: Vector
    abbreviations: tuple[str, ...]
    cycle_start: int | None = None

    @property
    def is_fixed(self) -> bool:
        return not len(self.changes)

    def offsets_at(self, times: Vector) -> Vector:
        return self._look_up(times, self.changes, self.offsets)

    def changes_before(self, times: Vector) -> Vector:
        """How many of `changes` have passed, as an index into `offsets` and `abbreviations`."""
        return self._look_up(times, self.changes, np.arange(len(self.offsets)))

    def last_change(self, times: Vector) -> Vector:
        """The latest change at or before each time, which must have one."""
        folded = self._folded(times)
        changes: Vector = self.changes[self.changes_before(folded) - 1] + (times - folded)
        return changes

    def to_local(self, times: Vector) -> Vector:
        """What the clock reads, as microseconds since it read 1970-01-01 00:00."""
        if self.is_fixed:
            return times + self.offsets[0] if self.offsets[0] else times
        local: Vector = times + self.offsets_at(times)
        return local

    def to_instants(self, local: Vector) -> Vector:
        """When the clock reads so. In a repeated or skipped hour, the earlier offset applies."""
        if self.is_fixed:
            return local - self.offsets[0] if self.offsets[0] else local
        times: Vector = local - self._look_up(local, self._local_changes, self.offsets)
        return times

    @cached_property
    def _local_changes(self) -> Vector:
        changes: Vector = self.changes + np.maximum(self.offsets[:-1], self.offsets[1:])
        return changes

    def _look_up(self, times: Vector, cuts: Vector, values: Vector) -> Vector:
        times = self._folded(times)
        return step_values(times, *span(times), cuts, values)

    def _folded(self, times: Vector) -> Vector:
        start = self.cycle_start
        if start is None or times.max(initial=start) < start + _CYCLE:
            return times
        return np.where(times < start, times, start + remainder(times - start, _CYCLE))


@lru_cache(maxsize=1024)
def zone_named(name: str) -> Zone:
    """The zone with a name from the IANA database, or with a fixed offset such as +05:30."""
    if name in ("UTC", "Z"):
        return _fixed("UTC", 0)
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset[1], int(offset[2]), int(offset[3] or 0)
        seconds = int(f"{sign}{hours * 3600 + minutes * 60}")
        return _fixed(f"{sign}{hours:02}:{minutes:02}" if seconds else "UTC", seconds)
    # Only the Python form of ZoneInfo shows its list of changes.
    from zoneinfo import _zoneinfo, available_timezones  # type: ignore[attr-defined]

    try:
        rules = _zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, available_timezones())
        hint = hint or " Give a name such as Europe/Berlin or an offset such as +05:30."
        raise Error("InvalidInput", f"There is no time zone '{name}'.{hint}") from None
    return _listed(name, rules)


def _fixed(name: str, seconds: int) -> Zone:
    return Zone(name, np.zeros(0, np.int64), np.array([seconds * SECOND]), (name,))


def _listed(name: str, rules: Any) -> Zone:
    changes = list(zip(rules._trans_utc, rules._ttinfos, strict=True))
    yearly, cycle_start = rules._tz_after, None
    if hasattr(yearly, "transitions"):
        last = changes[-1][0] if changes else 0
        first_year = 1970 + int(np.datetime64(last, "s").astype("M8[Y]").view(np.int64))
        cycle_start = last * SECOND + 2 * 366 * DAY
        for year in range(first_year, first_year + 404):
            start, end = yearly.transitions(year)
            both = [
                (start - _seconds(yearly.std), yearly.dst),
                (end - _seconds(yearly.dst), yearly.std),
            ]
            changes += sorted((change for change in both if change[0] > last), key=lambda c: c[0])
    clocks = [rules._tti_before or yearly, *(clock for _, clock in changes)]
    return Zone(
        name,
        np.array([instant for instant, _ in changes], np.int64) * SECOND,
        np.array([_seconds(clock) for clock in clocks], np.int64) * SECOND,
        tuple(clock.tzname for clock in clocks),
        cycle_start,
    )


def _seconds(clock: Any) -> int:
    return int(clock.utcoff.total_seconds())


UTC = zone_named("UTC")
