"""The Gregorian calendar, extended to all years, on arrays of days and months since 1970."""

import numpy as np
import pyarrow as pa

from segments import columns
from segments.errors import Error
from segments.kernel import Vector, read_only
from segments.keys import NO_NULLS, ends_of

MILLISECOND = 1000
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# The calendar, weekdays included, repeats every 400 years: two tables of one cycle cover all time.
CYCLE_MONTHS = 4800
CYCLE_DAYS = 146_097
MONTH_STARTS = np.arange(CYCLE_MONTHS + 1).astype("M8[M]").astype("M8[D]").view(np.int64)
_MONTH_OF_DAY = np.repeat(np.arange(CYCLE_MONTHS, dtype=np.int16), np.diff(MONTH_STARTS))

# Far enough inside int64 that the sum or difference of two times cannot wrap.
LAST_YEAR = 99_999
EARLIEST = int(np.datetime64(-LAST_YEAR - 1970, "Y").astype("M8[us]").view(np.int64))
LATEST = int(np.datetime64(LAST_YEAR + 1 - 1970, "Y").astype("M8[us]").view(np.int64)) - 1
_MANY_ROWS = 1 << 15  # From here one pass of a kernel beats two of NumPy.


def out_of_range() -> Error:
    return Error(
        "InvalidInput",
        f"A time is outside the years -{LAST_YEAR} to {LAST_YEAR}. "
        "If it comes from a number, check that number's unit.",
    )


def ends(times: Vector) -> tuple[int, int]:
    """The least and the greatest time."""
    if len(times) >= _MANY_ROWS:
        return ends_of(read_only(np.ascontiguousarray(times, np.int64)), NO_NULLS)
    return (int(times.min()), int(times.max())) if len(times) else (0, 0)


def span(times: Vector) -> tuple[int, int]:
    """The `ends` of times that must lie in the calendar."""
    low, high = ends(times)
    if low < EARLIEST or high > LATEST:
        raise out_of_range()
    return low, high


def checked(times: Vector) -> Vector:
    span(times)
    return times


def checked_days(days: Vector) -> Vector:
    if len(days) and (days.min() < EARLIEST // DAY or days.max() > LATEST // DAY):
        raise out_of_range()
    return days


def scaled(counts: Vector, unit: int) -> Vector:
    """`counts * unit`, refused if it is longer than the whole calendar."""
    if (
        len(counts)
        and max(-int(counts.min()), int(counts.max()), 1) * abs(unit) > LATEST - EARLIEST
    ):
        raise out_of_range()
    return np.multiply(counts, unit, dtype=np.int64)


def filled(column: pa.Array, valid: Vector | None) -> Vector:
    """A column's numbers. Rows that are not valid copy one that is, so they widen no range."""
    values = columns.numbers(column)
    if valid is None or not len(valid):
        return values
    first = valid.argmax()
    return np.where(valid, values, values[first] if valid[first] else 0)


def remainder(values: Vector, divisor: int) -> Vector:
    """NumPy vectorises division by a constant, but not `%`."""
    multiples = values // divisor
    multiples *= divisor
    remainders: Vector = np.subtract(values, multiples, out=multiples)
    return remainders


def month_of(days: Vector) -> Vector:
    cycles = days // CYCLE_DAYS
    months: Vector = cycles * CYCLE_MONTHS + _MONTH_OF_DAY.take(days - cycles * CYCLE_DAYS)
    return months


def first_day_of(months: Vector) -> Vector:
    cycles = months // CYCLE_MONTHS
    days: Vector = cycles * CYCLE_DAYS + MONTH_STARTS.take(months - cycles * CYCLE_MONTHS)
    return days


def add_months(days: Vector, months: Vector) -> Vector:
    """The same day of a later month, or that month's last day if it is shorter."""
    current = month_of(days)
    target = current + months
    moved: Vector = np.minimum(
        first_day_of(target) + (days - first_day_of(current)), first_day_of(target + 1) - 1
    )
    return moved
