"""Reading ISO 8601 times."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from segments import columns
from segments.calendar import civil
from segments.calendar.civil import (
    CYCLE_DAYS,
    DAY,
    HOUR,
    LAST_YEAR,
    MINUTE,
    MONTH_STARTS,
    SECOND,
)
from segments.calendar.zones import Zone, zone_named
from segments.instructions import load_word
from segments.kernel import Vector, kernel
from segments.types import TIMESTAMP

# What a parser found in a row.
NOTHING, LOCAL_TIME, INSTANT = 0, 1, 2

# A time is a series of runs of digits. The character after a field says which one comes next.
_FAILED, _DONE, _YEAR, _YEAR_AD, _YEAR_BC, _MONTH, _WEEK, _DAY = range(8)
_HOUR, _MINUTE, _SECOND, _FRACTION, _ZULU, _EAST, _WEST, _OFFSET_MINUTE = range(8, 16)
_FIELDS = 16
_END = 256  # Stands for the character after the last.


def _grammar() -> Vector:
    """The next field, by field, count of digits and following character."""
    table = np.full((_FIELDS, 32, 512), _FAILED, np.uint8)

    def allow(field: int, digits: Iterable[int], following: dict[str, int], last: bool) -> None:
        for count in digits:
            table[field, count, _END] = _DONE if last else _FAILED
            for characters, successor in following.items():
                table[field, count, list(characters.encode())] = successor

    time = {"Tt ": _HOUR}
    offset = {"Zz": _ZULU, "+": _EAST, "-": _WEST}
    fraction = {".,": _FRACTION, **offset}
    allow(_YEAR, [0], {"+": _YEAR_AD, "-": _YEAR_BC}, False)
    for year in (_YEAR, _YEAR_AD, _YEAR_BC):
        allow(year, range(1, 10), {"-": _MONTH, **time}, True)
    allow(_MONTH, [0], {"Ww": _WEEK}, False)
    allow(_MONTH, [1, 2], {"-": _DAY, **time}, True)
    allow(_MONTH, [3], time, True)  # The day of the year.
    allow(_WEEK, [1, 2], {"-": _DAY, **time}, True)
    allow(_DAY, [1, 2], time, True)
    allow(_HOUR, [0], offset, True)
    allow(_HOUR, [1, 2], {":": _MINUTE, **fraction}, True)
    allow(_MINUTE, [1, 2], {":": _SECOND, **fraction}, True)
    allow(_SECOND, [1, 2], fraction, True)
    allow(_FRACTION, range(1, 19), offset, True)
    allow(_ZULU, [0], {}, True)
    for side in (_EAST, _WEST):
        allow(side, [2], {":": _OFFSET_MINUTE}, True)
        allow(side, [4], {}, True)
    allow(_OFFSET_MINUTE, [2], {}, True)
    return table


_GRAMMAR = _grammar()
_POWERS = 10 ** np.arange(19)


def _word(text: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(text, "little"))


# Nearly every time starts as yyyy-MM-dd HH:mm:, which is checked and read as two words.
_DATE_SHAPE, _TIME_SHAPE = _word(b"0000-00-"), _word(b"00T00:00")
_DATE_SLACK, _TIME_SLACK = _word(b"vvvv\x7fvv\x7f"), _word(b"vv\x00vv\x7fvv")
_HIGH_BITS = _word(b"\x80" * 8)
_SPACE_FOR_T, _COLON = ord(" ") ^ ord("T"), ord(":")


def parse_iso(text: pa.Array, zone: str = "UTC") -> pa.Array:
    """TIMESTAMPs from text, NULL where it is not a time. `zone` applies where it has no offset."""
    if columns.is_dictionary(text) and len(text.dictionary) < len(text):
        return parse_iso(text.dictionary, zone).take(text.indices)
    text = columns.decoded(text)
    times, found = np.empty(len(text), np.int64), np.empty(len(text), np.uint8)
    values, digits = np.empty((2, _FIELDS), np.int64)
    _parse(*columns.text_parts(text), _GRAMMAR, MONTH_STARTS, values, digits, times, found)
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
def _parse(
    offsets: Vector,
    data: Vector,
    grammar: Vector,
    month_starts: Vector,
    values: Vector,
    digits: Vector,
    times: Vector,
    found: Vector,
) -> None:
    for row in range(len(times)):
        at, end = offsets[row], offsets[row + 1]
        times[row], found[row] = 0, NOTHING
        for field in range(_FIELDS):
            values[field] = digits[field] = 0
        field = _YEAR

        if end - at > 16 and data[at + 16] == _COLON:
            date, time = load_word(data, at) ^ _DATE_SHAPE, load_word(data, at + 8) ^ _TIME_SHAPE
            # The slack sets a byte's high bit if it is more than a digit away from its shape.
            stray = (date | (date + _DATE_SLACK) | time | (time + _TIME_SLACK)) & _HIGH_BITS
            between = (np.int64(time) >> 16) & 255
            if stray == 0 and (between == 0 or between == _SPACE_FOR_T):
                first, second = np.int64(date), np.int64(time) & ~0xFF0000
                first, second = first * 10 + (first >> 8), second * 10 + (second >> 8)
                values[_YEAR] = (first & 255) * 100 + ((first >> 16) & 255)
                values[_MONTH], values[_DAY] = (first >> 40) & 255, second & 255
                values[_HOUR], values[_MINUTE] = (second >> 24) & 255, (second >> 48) & 255
                digits[_MONTH] = digits[_DAY] = 2
                field, at = _SECOND, at + 17

        while field > _DONE:
            start, number, following = at, 0, _END
            while at < end:
                digit = int(np.int64(data[np.uint64(at)])) - 48
                if digit < 0 or digit > 9 or at - start == 18:
                    following = digit + 48
                    break
                number = number * 10 + digit
                at += 1
            values[field], digits[field] = number, at - start
            if field == _ZULU:
                digits[_EAST] = 2
            field = int(np.int64(grammar[field, at - start, following]))
            at += 1
        year = values[_YEAR] + values[_YEAR_AD] - values[_YEAR_BC]
        if field == _FAILED or year > LAST_YEAR or year < -LAST_YEAR:
            continue

        cycles = (year - 1970) // 400
        january = (year - 1970 - cycles * 400) * 12
        month = values[_MONTH] if digits[_MONTH] else 1
        day = values[_DAY] if digits[_DAY] else 1
        first_day, limit = month_starts[january], month_starts[january + 12]
        if digits[_WEEK]:
            thursday = (first_day + 6) // 7 * 7 + 7 * (values[_WEEK] - 1)  # Day 0 is a Thursday.
            if thursday < first_day or thursday >= limit:
                continue
            first_day, limit = thursday - 3, thursday + 4
        elif digits[_MONTH] == 3:
            day = month
        elif 1 <= month <= 12:
            first_day, limit = month_starts[january + month - 1], month_starts[january + month]
        else:
            continue

        offset_hour, offset_minute = values[_EAST] + values[_WEST], values[_OFFSET_MINUTE]
        offset_digits = digits[_EAST] + digits[_WEST]
        if offset_digits == 4:
            offset_hour, offset_minute = offset_hour // 100, offset_hour % 100
        if (
            (day < 1)
            | (first_day + day > limit)
            | (values[_HOUR] > 23)
            | (values[_MINUTE] > 59)
            | (values[_SECOND] > 59)
            | (offset_hour > 23)
            | (offset_minute > 59)
        ):
            continue
        fraction, places = values[_FRACTION], digits[_FRACTION]
        if not digits[_SECOND]:
            seconds = 60 if digits[_MINUTE] else 3600
            fraction = np.int64(fraction / _POWERS[places] * seconds * SECOND + 0.5)
        elif places <= 6:
            fraction *= _POWERS[6 - places]
        else:
            fraction //= _POWERS[places - 6]
        offset = offset_hour * HOUR + offset_minute * MINUTE
        times[row] = (
            (cycles * CYCLE_DAYS + first_day + day - 1) * DAY
            + (values[_HOUR] * HOUR + values[_MINUTE] * MINUTE + values[_SECOND] * SECOND)
            + fraction
            + (offset if digits[_WEST] else -offset)
        )
        found[row] = INSTANT if offset_digits else LOCAL_TIME
