"""Writing times by a Joda-Time pattern.

Every field has few values, so each is a code into a table of texts, and a row is their join.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from segments import columns
from segments.calendar import civil, fields
from segments.calendar.civil import DAY, HOUR, MILLISECOND, MINUTE, SECOND
from segments.calendar.patterns import ERAS, HALF_DAYS, MONTHS, WEEKDAYS, Field, fields_of
from segments.calendar.steps import by_day
from segments.calendar.zones import Zone
from segments.instructions import copy_bytes
from segments.kernel import Vector, kernel

# Each row's code, and the text of each code.
_Piece: TypeAlias = tuple[Vector | int, Sequence[str]]
_MOVE = 16


def _year_of_era(days: Vector) -> Vector:
    years = fields.year(days)
    return np.where(years > 0, years, 1 - years)


_OF_DATE: dict[str, Callable[[Vector], Vector]] = {
    "G": lambda days: (fields.year(days) > 0).astype(np.int64),
    "C": lambda days: np.abs(fields.year(days)) // 100,
    "Y": _year_of_era,
    "y": fields.year,
    "x": fields.week_year,
    "w": fields.week,
    "M": fields.month,
    "d": fields.day_of_month,
    "D": fields.day_of_year,
    "E": fields.day_of_week,
    "e": fields.day_of_week,
}
# The unit, how many of it there are, and what is shown for the first.
_OF_CLOCK = {
    "H": (HOUR, 24, 0),
    "k": (HOUR, 24, 24),
    "K": (HOUR, 12, 0),
    "h": (HOUR, 12, 12),
    "m": (MINUTE, 60, 0),
    "s": (SECOND, 60, 0),
}


def format_times(
    times: Vector, pattern: str, zone: Zone, valid: Vector | None = None, zero_offset: str = ""
) -> pa.Array:
    """A text column. `zero_offset`, if given, is written in place of +00:00."""
    parts = fields_of(pattern)
    local = zone.to_local(civil.checked(times))
    days = local // DAY
    if len(days) and all(not part.letter or part.letter in _OF_DATE for part in parts):
        first, last = int(days.min()), int(days.max())
        if last - first < len(days) // 2:
            each = np.arange(first, last + 1)
            texts = _joined(
                [_with_suffix(_date_piece(part, each), part) for part in parts], len(each)
            )
            return columns.from_codes(days - first, columns.from_text_parts(*texts), valid)
    pieces: list[_Piece] = []
    for part in parts:
        if not part.letter or part.letter in _OF_DATE:
            pieces.append(_date_piece(part, days))
        elif part.letter in "zZ":
            pieces.append(_zone_piece(part, times, zone, zero_offset))
        else:
            pieces += _clock_pieces(part, local)
        pieces[-1] = _with_suffix(pieces[-1], part)
    return columns.from_text_parts(*_joined(pieces, len(times)), valid)


def _with_suffix(piece: _Piece, part: Field) -> _Piece:
    return piece[0], [text + part.suffix for text in piece[1]]


def _date_piece(part: Field, days: Vector) -> _Piece:
    if not part.letter or not len(days):
        return 0, [""]
    values = by_day(_OF_DATE[part.letter], days)
    if part.letter == "G":
        return values, ERAS
    if not part.is_number:
        names = MONTHS if part.letter == "M" else WEEKDAYS
        return values, ["", *(name if part.width > 3 else name[:3] for name in names)]
    if part.letter in "yYx" and part.width == 2:
        values = civil.remainder(np.abs(values), 100)
    low, high = int(values.min()), int(values.max())
    return values - low, _numerals(low, high + 1, part.width)


def _clock_pieces(part: Field, local: Vector) -> Iterator[_Piece]:
    if part.letter == "a":
        yield fields.on_clock(local, 12 * HOUR, 2), HALF_DAYS
    elif part.letter == "S":
        for unit, width in ((MILLISECOND, part.width), (1, part.width - 3)):
            if width > 0:
                texts = [text[:width] for text in _numerals(0, 1000, 3)]
                yield fields.on_clock(local, unit, 1000), texts
        if part.width > 6:
            yield 0, ["0" * (part.width - 6)]
    else:
        unit, count, first = _OF_CLOCK[part.letter]
        texts = [str(first).zfill(part.width), *_numerals(1, count, part.width)]
        yield fields.on_clock(local, unit, count), texts


def _zone_piece(part: Field, times: Vector, zone: Zone, zero_offset: str) -> _Piece:
    if part.letter == "Z" and part.width > 2:
        return 0, [zone.name]
    codes = 0 if zone.is_fixed else zone.changes_before(times)
    if part.letter == "z":
        return codes, zone.abbreviations
    offsets, of_change = np.unique(zone.offsets, return_inverse=True)
    texts = [_offset_text(int(offset), ":" * (part.width - 1), zero_offset) for offset in offsets]
    return of_change[codes], texts


def _offset_text(offset: int, colon: str, zero_offset: str) -> str:
    minutes, seconds = divmod(abs(offset) // SECOND, 60)
    text = f"{'-' if offset < 0 else '+'}{minutes // 60:02}{colon}{minutes % 60:02}"
    text += f"{colon}{seconds:02}" if seconds else ""
    return text if offset else zero_offset or text


@lru_cache(maxsize=64)
def _numerals(start: int, stop: int, width: int) -> tuple[str, ...]:
    return tuple(str(number).zfill(width + (number < 0)) for number in range(start, stop))


def _joined(pieces: Sequence[_Piece], rows: int) -> tuple[Vector, Vector]:
    codes = np.empty((len(pieces), rows), np.int32)
    texts: list[str] = []
    for at, (piece_codes, piece_texts) in enumerate(pieces):
        np.add(piece_codes, len(texts), out=codes[at], casting="unsafe")
        texts += piece_texts
    starts, data = columns.text_parts(pa.array([*texts, " " * _MOVE], pa.large_string()))
    firsts = columns.offsets_from(np.array([len(piece[1]) for piece in pieces]))[:-1]
    longest_row = np.maximum.reduceat(np.diff(starts[:-1]), firsts).sum()
    offsets, joined = np.zeros(rows + 1, np.int64), np.empty(rows * longest_row + _MOVE, np.uint8)
    _join(codes, starts, data, offsets, joined)
    return offsets, joined[: offsets[-1]]


@kernel
def _join(codes: Vector, starts: Vector, data: Vector, offsets: Vector, joined: Vector) -> None:
    at = 0
    for row in range(codes.shape[1]):
        for piece in range(codes.shape[0]):
            code = np.uint64(codes[piece, row])
            start = starts[code]
            length = starts[code + np.uint64(1)] - start
            if length <= _MOVE:
                copy_bytes(joined, at, data, start, _MOVE)
            else:
                copy_bytes(joined, at, data, start, length)
            at += length
        offsets[row + 1] = at
