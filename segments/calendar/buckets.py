"""Time cut into consecutive periods."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segments.calendar import civil
from segments.calendar.civil import DAY, HOUR
from segments.calendar.periods import Period, shift, shift_days
from segments.calendar.steps import multiples_below, step_values
from segments.calendar.zones import UTC, Zone
from segments.errors import Error
from segments.kernel import Vector

_FIRST_MONDAY = -3 * DAY


@dataclass(frozen=True, eq=False)
class Buckets:
    """Boundaries at every whole number of periods from an origin.

    Without one, they count from 1970-01-01 00:00 in the zone, or for weeks the Monday before; and a
    period that divides an hour follows the zone's clock.
    """

    period: Period
    zone: Zone = UTC
    origin: Vector | None = None  # One for all times, or one for each.

    def __post_init__(self) -> None:
        parts = (self.period.months, self.period.days, self.period.micros)
        if min(parts) < 0 or not any(parts):
            raise Error("InvalidInput", "A period to round time to must be longer than zero.")

    def floor(self, times: Vector) -> Vector:
        """The last boundary at or before each time."""
        return self._boundary_near(times, 0)

    def next(self, times: Vector) -> Vector:
        """The first boundary after each time."""
        return self._boundary_near(times, 1)

    def ceil(self, times: Vector) -> Vector:
        """The first boundary at or after each time."""
        return self.next(times - 1)

    def _boundary_near(self, times: Vector, after: int) -> Vector:
        low, high = civil.span(times)
        length = self.period.fixed_length(self.zone)
        if len(self._origin) > 1 and length is not None:
            boundaries: Vector = (
                times - civil.remainder(times - self._origin, length) + after * length
            )
            return boundaries
        if len(self._origin) > 1:
            return self._boundaries(self._numbers(times) + after)
        if length is None:
            first, last = self._numbers(np.array([low, high]))
            if last - first > 2 * len(times):
                return self._boundaries(self._numbers(times) + after)
            boundaries = self._boundaries(np.arange(first, last + 2))
            return step_values(times, low, high, boundaries[1:-1], boundaries[after:])
        if self.origin is None and not self.zone.is_fixed and HOUR % length == 0:
            return self._on_clock(times, length, after)
        found = multiples_below(times, low, high, length, int(self._origin[0]))
        if after:
            found += length
        return found

    def _on_clock(self, times: Vector, length: int, after: int) -> Vector:
        if not (self.zone.offsets[self._clocks(times)] % length).any():
            return Buckets(self.period)._boundary_near(times, after)
        offsets = self.zone.offsets_at(times)
        found: Vector = times - civil.remainder(times + offsets, length) + after * length
        crossing = np.flatnonzero((self.zone.offsets_at(found) - offsets) % length)
        if len(crossing):
            # The clock was changed by part of a period: go on from the far side of the change.
            changes = self.zone.last_change(np.maximum(times, found)[crossing])
            edges = changes - 1
            offsets = self.zone.offsets_at(edges + after)
            found[crossing] = edges - civil.remainder(edges + offsets, length) + after * length
        return found

    def _clocks(self, times: Vector) -> slice:
        """Which of the zone's offsets can be in force within an hour of the times."""
        low, high = civil.span(times)
        first, last = np.searchsorted(self.zone.changes, (low - HOUR, high + HOUR), "right")
        return slice(min(first, max(len(self.zone.changes) - 2, 0)), last + 1)

    @cached_property
    def _local_origin(self) -> Vector:
        return np.array([_FIRST_MONDAY if self.period.in_weeks else 0])

    @cached_property
    def _origin(self) -> Vector:
        if self.origin is not None:
            return civil.checked(self.origin)
        return self.zone.to_instants(self._local_origin)

    def _boundaries(self, numbers: Vector) -> Vector:
        """The instants that lie so many periods from the origin."""
        if self.origin is not None:
            return shift(self.origin, self.period, numbers, self.zone)
        days = shift_days(self._local_origin // DAY, self.period, numbers)
        boundaries: Vector = self.zone.to_instants(days * DAY) + numbers * self.period.micros
        return boundaries

    def _numbers(self, times: Vector) -> Vector:
        """The number of each time's bucket: a guess from the mean length, then put right."""
        numbers: Vector = (times - self._origin) // self.period.mean_length
        while (late := self._boundaries(numbers) > times).any():
            numbers -= late
        while (early := self._boundaries(numbers + 1) <= times).any():
            numbers += early
        return numbers
