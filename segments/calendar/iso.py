"""Reading ISO 8601 times."""

import numpy as np
import pyarrow as pa

from segments import columns
from segments.calendar import civil
from segments.calendar.civil import (
    CYCLE_DAYS,
    CYCLE_MONTHS,
    DAY,
    HOUR,
    LAST_YEAR,
    MINUTE,
    MONTH_STARTS,
    SECOND,
)
from segments.calendar.zones import Zone, zone_named
from segments.kernel import Vector, kernel
from segments.types import TIMESTAMP

# What a parser found in a row.
NOTHING, LOCAL_TIME, INSTANT = 0, 1, 2

_PLUS, _MINUS, _POINT, _ZERO, _COLON, _SPACE, _T, _W, _Z = b"+-.0: TWZ"
_UPPER = 0xDF


def parse_iso(text: pa.Array, zone: str = "UTC") -> pa.Array:
    """TIMESTAMPs from text, NULL where it is not a time. `zone` applies where it has no offset."""
    if columns.is_dictionary(text) and len(text.dictionary) < len(text):
        return parse_iso(text.dictionary, zone).take(text.indices)
    text = columns.decoded(text)
    times, found = np.empty(len(text), np.int64), np.empty(len(text), np.uint8)
    _parse(*columns.text_parts(text), MONTH_STARTS, times, found)
    return parsed_column(text, times, found, zone_named(zone))


def parsed_column(text: pa.Array, times: Vector, found: Vector, zone: Zone) -> pa.Array:
    valid = found != NOTHING
    if text.null_count:
        valid &= columns.validity(text)
    if zone.name != "UTC":
        local = civil.filled(columns.from_numbers(times, pa.int64()), valid)
        times = np.where(found == LOCAL_TIME, zone.to_instants(local), times)
    return columns.from_numbers(times, TIMESTAMP.arrow, None if valid.all() else valid)


@kernel
def _byte(data: Vector, at: int, end: int) -> int:
    return np.int64(data[np.uint64(at)]) if at < end else 0


@kernel
def _digits(data: Vector, at: int, end: int) -> tuple[int, int]:
    """The number that starts at `at`, and where it stops."""
    value = 0
    while at < end:
        digit = np.int64(data[np.uint64(at)]) - _ZERO
        if digit < 0 or digit > 9:
            break
        value = value * 10 + digit
        at += 1
    return value, at


@kernel
def _parse(
    offsets: Vector, data: Vector, month_starts: Vector, times: Vector, found: Vector
) -> None:
    for row in range(len(times)):
        at, end = offsets[row], offsets[row + 1]
        times[row], found[row] = 0, NOTHING

        sign = _byte(data, at, end)
        at += (sign == _MINUS) | (sign == _PLUS)
        year, stop = _digits(data, at, min(at + 9, end))
        if stop == at or year > LAST_YEAR:
            continue
        months = ((-year if sign == _MINUS else year) - 1970) * 12
        cycles = months // CYCLE_MONTHS
        months -= cycles * CYCLE_MONTHS
        days = month_starts[months]
        at = stop
        if _byte(data, at, end) == _MINUS:
            weekly = _byte(data, at + 1, end) & _UPPER == _W
            at += 1 + weekly
            number, stop = _digits(data, at, min(at + 3, end))
            ordinal, day, at = stop - at == 3, 1, stop
            if not ordinal and _byte(data, at, end) == _MINUS:
                day, at = _digits(data, at + 1, min(at + 3, end))
            limit = month_starts[months + 12]
            if weekly:
                days += 7 * (number - 1) + (7 - days % 7) % 7  # Day 0 is a Thursday.
                if days >= limit or day > 7:
                    continue
                days, limit = days + day - 4, limit + 7
            elif ordinal:
                days += number - 1
            elif number <= 12:
                days = month_starts[months + number - 1] + day - 1
                limit = month_starts[months + number]
            else:
                continue
            if number < 1 or day < 1 or days >= limit:
                continue
        time, kind = (days + cycles * CYCLE_DAYS) * DAY, LOCAL_TIME

        if at < end:
            if data[at] != _SPACE and data[at] & _UPPER != _T:
                continue
            at += 1
            number, stop = _digits(data, at, min(at + 2, end))
            if stop > at:
                unit, fits = HOUR, number < 24
                time += number * HOUR
                while unit > SECOND and _byte(data, stop, end) == _COLON:
                    at, unit = stop + 1, MINUTE if unit == HOUR else SECOND
                    number, stop = _digits(data, at, min(at + 2, end))
                    fits &= stop > at and number < 60
                    time += number * unit
                if _byte(data, stop, end) | 2 == _POINT:  # Or a comma.
                    at = stop + 1
                    number, stop = _digits(data, at, min(at + 9, end))
                    for _ in range(stop - at, 9):
                        number *= 10
                    time += number * unit // 1_000_000_000
                    fits &= stop > at
                    stop = _digits(data, stop, end)[1]
                if not fits:
                    continue
                at = stop

        if at < end:
            sign, kind = _byte(data, at, end), INSTANT
            at += 1
            if (sign == _MINUS) | (sign == _PLUS):
                offset, unit, fits = 0, HOUR, True
                while fits and unit >= SECOND and (unit == HOUR or at < end):
                    at += unit < HOUR and data[at] == _COLON
                    number, stop = _digits(data, at, min(at + 2, end))
                    fits = stop == at + 2 and number < (24 if unit == HOUR else 60)
                    offset, unit, at = offset + number * unit, unit // 60, stop
                if not fits:
                    continue
                time += offset if sign == _MINUS else -offset
            elif sign & _UPPER != _Z:
                continue
        if at == end:
            times[row], found[row] = time, kind
