"""The parts of a date, from days since 1970, and of a time of day, from a clock's reading."""

from collections.abc import Callable

import numpy as np

from segments.calendar.civil import DAY, ends, first_day_of, month_of, remainder
from segments.calendar.steps import counts_in_cycle, step_values
from segments.kernel import Vector


def year(days: Vector) -> Vector:
    years: Vector = month_of(days) // 12 + 1970
    return years


def month(days: Vector) -> Vector:
    return remainder(month_of(days), 12) + 1


def day_of_month(days: Vector) -> Vector:
    numbers: Vector = np.subtract(days + 1, first_day_of(month_of(days)))
    return numbers


def day_of_year(days: Vector) -> Vector:
    numbers: Vector = np.subtract(days + 1, first_day_of(month_of(days) // 12 * 12))
    return numbers


def day_of_week(days: Vector) -> Vector:
    """Monday is 1."""
    return remainder(days + 3, 7) + 1


def week(days: Vector) -> Vector:
    weeks: Vector = (day_of_year(_thursday(days)) + 6) // 7
    return weeks


def week_year(days: Vector) -> Vector:
    return year(_thursday(days))


def _thursday(days: Vector) -> Vector:
    """An ISO week belongs to the year of its Thursday."""
    thursdays: Vector = (days + 3) // 7 * 7
    return thursdays


def on_clock(local: Vector, unit: int, count: int) -> Vector:
    """Which of `count` units the clock shows, from 0."""
    return counts_in_cycle(local, *ends(local), unit, count)


def of_dates(part: Callable[[Vector], Vector], local: Vector) -> Vector:
    """A part of the date that the clock shows, worked out once for each day if those are few."""
    low, high = ends(local)
    if 2 * (high // DAY - low // DAY) >= len(local):
        return part(local // DAY)
    days = np.arange(low // DAY, high // DAY + 1)
    parts = part(days)
    changes = np.flatnonzero(parts[1:] != parts[:-1]) + 1
    return step_values(local, low, high, days[changes] * DAY, np.append(parts[0], parts[changes]))
