"""Reading times by a Joda-Time pattern."""

from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.calendar.civil import CYCLE_DAYS, DAY, HOUR, LAST_YEAR, MINUTE, MONTH_STARTS, SECOND
from segments.calendar.iso import INSTANT, LOCAL_TIME, NOTHING, parsed_column
from segments.calendar.patterns import ERAS, HALF_DAYS, MONTHS, WEEKDAYS, Field, fields_of
from segments.calendar.zones import zone_named
from segments.kernel import Vector, kernel

# How a step reads its field.
_NUMBER, _SIGNED, _SHORT_YEAR, _FRACTION, _OFFSET, _NAME, _ZONE_ID, _NO_FIELD = range(8)
# Where it puts the value, and what stands there if no step does.
_YEAR, _WEEK_YEAR, _MONTH, _DAY, _DAY_OF_YEAR, _WEEK, _WEEKDAY, _ERA, _CENTURY = range(9)
_HOUR, _HOUR_OF_HALF, _HALF, _MINUTE, _SECOND, _MICROS, _EAST, _UNUSED = range(9, 17)
_ABSENT = -(2**62)
_DEFAULTS = np.array([1970, _ABSENT, 1, 1, 0, 0, 0, 1, _ABSENT, _ABSENT, 0, 0, 0, 0, 0, _ABSENT, 0])

# The slot, the usual count of digits, and the least and the greatest value.
_NUMBERS = {
    "y": (_YEAR, 9, -LAST_YEAR, LAST_YEAR),
    "Y": (_YEAR, 9, 1, LAST_YEAR),
    "x": (_WEEK_YEAR, 9, 1 - LAST_YEAR, LAST_YEAR - 1),
    "C": (_CENTURY, 1, 0, LAST_YEAR // 100),
    "M": (_MONTH, 2, 1, 12),
    "d": (_DAY, 2, 1, 31),
    "D": (_DAY_OF_YEAR, 3, 1, 366),
    "w": (_WEEK, 2, 1, 53),
    "e": (_WEEKDAY, 1, 1, 7),
    "H": (_HOUR, 2, 0, 23),
    "k": (_HOUR, 2, 1, 24),
    "K": (_HOUR_OF_HALF, 2, 0, 11),
    "h": (_HOUR_OF_HALF, 2, 1, 12),
    "m": (_MINUTE, 2, 0, 59),
    "s": (_SECOND, 2, 0, 59),
}
_ZONE_HOURS = {"UT": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5}
_ZONE_HOURS |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# The slot, and each name's value. The last name that matches is taken, so longer ones come later.
_NAMES = {
    "M": (_MONTH, {name[:cut]: at for cut in (3, None) for at, name in enumerate(MONTHS, 1)}),
    "E": (_WEEKDAY, {name[:cut]: at for cut in (3, None) for at, name in enumerate(WEEKDAYS, 1)}),
    "G": (_ERA, {name: at for at, name in enumerate(ERAS)}),
    "a": (_HALF, {name: at for at, name in enumerate(HALF_DAYS)}),
    "z": (_EAST, {name: hours * HOUR for name, hours in _ZONE_HOURS.items()}),
}
_LONGEST_NAME = 9
_PLACE_IN_ALPHABET = np.array([bytes([byte]).isalpha() * (byte & 31) for byte in range(256)])
_FOLDED = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_IN_ZONE_ID = np.array([bytes([byte]).isalnum() or byte in b"/_+-" for byte in range(256)])
_POWERS = 10 ** np.arange(19)
_PLUS, _MINUS, _COLON, _Z = b"+-:z"


def parse_pattern(text: pa.Array, pattern: str, zone: str, this_year: int) -> pa.Array:
    """TIMESTAMPs from plain text, NULL where it does not fit the pattern.

    A year of two digits is at most 80 years before `this_year`, and less than 20 after.
    """
    times, found = np.empty(len(text), np.int64), np.empty(len(text), np.uint8)
    has_zone_id = any(part.letter == "Z" and part.width > 2 for part in fields_of(pattern))
    zone_ids = np.zeros(2 * len(text) * has_zone_id, np.int64)
    offsets, data = columns.text_parts(text)
    program = _program(pattern, this_year - 80)
    _parse(offsets, data, *program, MONTH_STARTS, _DEFAULTS.copy(), zone_ids, times, found)
    if has_zone_id and len(text):
        spans = columns.from_text_parts(
            np.maximum.accumulate(zone_ids), data, kind=pa.large_binary()
        )
        _apply_zones(columns.take(spans, np.arange(0, len(spans), 2)), times, found)
    return parsed_column(text, times, found, zone_named(zone))


@cache
def _zone_ids() -> pa.Array:
    from zoneinfo import available_timezones

    return pa.array(sorted(available_timezones()), pa.large_binary())


def _apply_zones(names: pa.Array, times: Vector, found: Vector) -> None:
    codes = columns.numbers(pc.index_in(names, _zone_ids()).fill_null(-1))
    found[codes < 0] = NOTHING
    rows = np.flatnonzero(found == LOCAL_TIME)
    rows = rows[np.argsort(codes[rows].astype(np.int16), kind="stable")]
    for same in np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1) if len(rows) else ():
        zone = zone_named(_zone_ids()[codes[same[0]]].as_py().decode())
        times[same], found[same] = zone.to_instants(times[same]), INSTANT


@lru_cache(maxsize=256)
def _program(pattern: str, first_short_year: int) -> tuple[Vector, Vector, Vector]:
    """A step for each field, the names that steps choose from, and the literal text."""
    parts = fields_of(pattern)
    steps, names, text = [], [(0, 0, 0, 0)], bytearray()

    def stored(literal: str) -> tuple[int, int]:
        start = len(text)
        text.extend(literal.encode().lower())
        return start, len(text)

    for part, following in zip(parts, (*parts[1:], Field("", 0)), strict=True):
        if part.letter in _NAMES and not part.is_number:
            slot, choices = _NAMES[part.letter]
            step = (_NAME, slot, 0, len(names), len(names) + len(choices))
            names += [(*_packed(name), value) for name, value in choices.items()]
        else:
            step = _step(part, runs_on=following.is_number and not part.suffix)
        steps.append((*step, *stored(part.suffix), first_short_year))
    return np.array(steps), np.array(names), np.array(text, np.uint8)


def _packed(name: str) -> tuple[int, int, int]:
    """A name at five bits a letter, the mask of those bits, and its length."""
    letters = sum((ord(letter) & 31) << 5 * at for at, letter in enumerate(name))
    return letters, 32 ** len(name) - 1, len(name)


def _step(part: Field, runs_on: bool) -> tuple[int, int, int, int, int]:
    """How to read, the slot, the most digits, and the least and the greatest value."""
    if not part.letter:
        return _NO_FIELD, _UNUSED, 0, 0, 0
    if part.letter == "Z":
        return (_OFFSET, _EAST, 0, 0, 0) if part.width < 3 else (_ZONE_ID, _UNUSED, 0, 0, 0)
    if part.letter == "S":
        return _FRACTION, _MICROS, min(part.width, 18), 0, SECOND
    slot, digits, low, high = _NUMBERS[part.letter]
    if part.letter not in "yYx":
        return _NUMBER, slot, min(max(digits, part.width), 18), low, high
    how = _SHORT_YEAR if part.width == 2 else _SIGNED
    return how, slot, min(part.width, 18) if runs_on else digits, low, high


@kernel
def _parse(
    offsets: Vector,
    data: Vector,
    steps: Vector,
    names: Vector,
    text: Vector,
    month_starts: Vector,
    values: Vector,
    zone_ids: Vector,
    times: Vector,
    found: Vector,
) -> None:
    for row in range(len(times)):
        at, end = offsets[row], offsets[row + 1]
        fits = True
        for step in range(len(steps)):
            how, start, value = steps[step, 0], at, 0
            if how <= _FRACTION:
                negative = False
                if how != _NUMBER and how != _FRACTION and at < end:
                    negative = data[at] == _MINUS
                    start = at = at + (negative or data[at] == _PLUS)
                stop = at + steps[step, 2]
                while at < stop and at < end:
                    digit = int(np.int64(data[np.uint64(at)])) - 48
                    if digit < 0 or digit > 9:
                        break
                    value = value * 10 + digit
                    at += 1
                if negative:
                    value = -value
                elif how == _SHORT_YEAR and at - start == 2:
                    value = steps[step, 7] + (value - steps[step, 7]) % 100
                elif how == _FRACTION and at - start <= 6:
                    value *= _POWERS[6 - (at - start)]
                elif how == _FRACTION:
                    value //= _POWERS[at - start - 6]
                fits = (at > start) & (value >= steps[step, 3]) & (value <= steps[step, 4])
            elif how == _OFFSET:
                sign = _FOLDED[data[at]] if at < end else 0
                at += 1
                fits, unit = sign == _Z, HOUR
                while ((sign == _PLUS) | (sign == _MINUS)) and unit >= SECOND:
                    first = at + (unit < HOUR and at < end and data[at] == _COLON)
                    if first + 2 > end or not (
                        48 <= data[first] < 54 and 48 <= data[first + 1] < 58
                    ):
                        break
                    value += (np.int64(data[first]) * 10 + data[first + 1] - 528) * unit
                    fits, unit, at = value < DAY, unit // 60, first + 2
                value = -value if sign == _MINUS else value
            elif how == _NAME:
                letters = count = 0
                while count < _LONGEST_NAME and at + count < end:
                    letters |= _PLACE_IN_ALPHABET[data[np.uint64(at + count)]] << 5 * count
                    count += 1
                chosen = 0
                for name in range(np.uint64(steps[step, 3]), np.uint64(steps[step, 4])):
                    matches = letters & names[name, 1] == names[name, 0]
                    chosen = int(np.int64(name)) if matches else chosen
                fits, at, value = chosen > 0, at + names[chosen, 2], names[chosen, 3]
            elif how == _ZONE_ID:
                while at < end and _IN_ZONE_ID[data[at]]:
                    at += 1
                zone_ids[2 * row], zone_ids[2 * row + 1] = start, at
            values[np.uint64(steps[step, 1])] = value
            letter = steps[step, 5]
            while fits and letter < steps[step, 6]:
                fits = at < end and _FOLDED[data[np.uint64(at)]] == text[np.uint64(letter)]
                at, letter = at + 1, letter + 1
            if not fits:
                break
        times[row], found[row] = 0, NOTHING
        if not fits or at != end:
            continue

        year = values[_YEAR] if values[_WEEK_YEAR] == _ABSENT else values[_WEEK_YEAR]
        if values[_CENTURY] != _ABSENT:
            year = values[_CENTURY] * 100 + year % 100
        year = (year if values[_ERA] else 1 - year) - 1970
        cycles = year // 400
        january = (year - cycles * 400) * 12
        if values[_WEEK] or values[_WEEK_YEAR] != _ABSENT:
            week = values[_WEEK] - 1 if values[_WEEK] else 0
            day = (month_starts[january] + 6) // 7 * 7 + 7 * week - 3  # Day 0 is a Thursday.
            limit = month_starts[january + 12] - 3
        elif values[_DAY_OF_YEAR]:
            day = month_starts[january] + values[_DAY_OF_YEAR] - 1
            limit = month_starts[january + 12]
        else:
            day = month_starts[january + values[_MONTH] - 1] + values[_DAY] - 1
            limit = month_starts[january + values[_MONTH]]
        if day >= limit:
            continue
        if values[_WEEKDAY]:
            day = (day + 3) // 7 * 7 + values[_WEEKDAY] - 4
        hour = values[_HOUR]
        if hour == _ABSENT:
            hour = values[_HOUR_OF_HALF] % 12 + 12 * values[_HALF]
        time = (cycles * CYCLE_DAYS + day) * DAY + (0 if hour == 24 else hour) * HOUR
        time += values[_MINUTE] * MINUTE + values[_SECOND] * SECOND + values[_MICROS]
        if values[_EAST] == _ABSENT:
            times[row], found[row] = time, LOCAL_TIME
        else:
            times[row], found[row] = time - values[_EAST], INSTANT
