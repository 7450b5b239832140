"""The parts of a date, from days since 1970, and of a time of day, from a clock's reading."""

import numpy as np

from segments.calendar.civil import ends, first_day_of, month_of, remainder
from segments.calendar.steps import counts_in_cycle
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
