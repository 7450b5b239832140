"""The fields of delimited records, found without copying them.

Arrow's CSV reader cannot say which line a bad value is on, nor go on after one, and is slower.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ingest.formats.framing import QUOTE, RETURN, SPACE, Framing
from ingest.values.cells import PADDING
from segments.instructions import load_word, trailing_zeros
from segments.kernel import Vector, leaf_kernel

STRAY_QUOTE = -1  # In place of a count of fields.
_ONES = np.uint64(0x0101010101010101)
_HIGHS = np.uint64(0x8080808080808080)


@dataclass(frozen=True)
class Dialect(Framing):
    delimiter: bytes = b","
    skips_spaces: bool = False  # Those that follow a delimiter.
    skips_empty_rows: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Tokens:
    starts: Vector  # By field, then by record.
    lengths: Vector  # -1 for an empty field that is not quoted.
    records: Vector  # Where each starts.
    faults: Vector  # The start, the stop and the count of fields of each other record.
    empty_rows: int  # Those that were skipped, and could have been rows of NULLs.


def tokenize(padded: Vector, lines: int, dialect: Dialect, width: int) -> Tokens:
    """Splits whole records. Doubled quotes are undone in place."""
    room = min(lines, len(padded) // width) + 1 | 8  # Not a power of two, which caches dislike.
    starts, lengths = np.empty((width, room), np.int64), np.empty((width, room), np.int32)
    records, faults = np.empty(room, np.int64), np.empty((lines, 3), np.int64)
    rows, bad, empty = _tokenize(
        padded, np.frombuffer(dialect.delimiter, np.uint8), dialect.newline,
        dialect.quotes_after is not None, dialect.skips_spaces, dialect.skips_empty_rows,
        starts, lengths, records, faults,
    )  # fmt: skip
    return Tokens(starts[:, :rows], lengths[:, :rows], records[:rows], faults[:bad], empty)


@leaf_kernel
def _tokenize(
    data: Vector, delimiter: Vector, newline: int, quotes: bool, skips_spaces: bool,
    skips_empty_rows: bool, starts: Vector, lengths: Vector, records: Vector, faults: Vector,
) -> tuple[int, int, int]:  # fmt: skip
    width, size, mark, step = len(starts), len(data) - PADDING, delimiter[0], len(delimiter)
    marks, newlines = np.uint64(mark) * _ONES, np.uint64(newline) * _ONES
    space = SPACE if mark != SPACE else -1
    at = row = bad = empty = 0
    while at < size:
        record, field, filled, stray, more = at, 0, 0, False, True
        while more:
            start, closed = at, -1
            byte = data[np.uint64(at)]
            if byte == space:
                while data[at] == space:
                    at += 1
                byte = data[at]
                start = at if skips_spaces else start
            if byte == QUOTE and quotes:
                start = at = at + 1
                doubled = 0
                while True:
                    word = load_word(data, at) ^ (np.uint64(QUOTE) * _ONES)
                    hits = (word - _ONES) & ~word & _HIGHS
                    run = trailing_zeros(hits) >> 3
                    if doubled:
                        for moved in range(at, at + run):
                            data[moved - doubled] = data[moved]
                    at += run
                    if hits:
                        if data[at + 1] != QUOTE:
                            break
                        data[at - doubled] = QUOTE
                        at, doubled = at + 2, doubled + 1
                closed = at - doubled
                for spare in range(closed, at):  # No line break may be counted twice.
                    data[spare] = QUOTE
                at += 1
                while data[at] == space:
                    at += 1
            after = at
            while True:
                word = load_word(data, at)
                one, other = word ^ marks, word ^ newlines
                hits = ((one - _ONES) & ~one | (other - _ONES) & ~other) & _HIGHS
                if not hits:
                    at += 8
                    continue
                at += trailing_zeros(hits) >> 3
                more = data[np.uint64(at)] != newline
                matched = 1
                while matched < step and more and data[at + matched] == delimiter[matched]:
                    matched += 1
                if matched == step or not more:
                    break
                at += 1
            stop = at
            if not more and stop > after and data[np.uint64(stop - 1)] == RETURN:
                stop -= 1
            length = stop - start if stop > start else -1
            if closed >= 0:
                stray |= stop > after
                length = closed - start
            if field < width:
                starts[np.uint64(field), np.uint64(row)] = start
                lengths[np.uint64(field), np.uint64(row)] = length
            field += 1
            filled = field if length > 0 else filled
            at += step if more else 1

        if field == 1 and closed < 0 and (width > 1 or skips_empty_rows):
            while start < stop and (data[start] == SPACE or data[start] == ord("\t")):
                start += 1
            if start == stop:
                empty += width == 1
                continue
        elif not filled and not stray and skips_empty_rows and width > 1:
            empty += 1
            continue
        if stray or field < width or filled > width:
            faults[bad, 0], faults[bad, 1] = record, at
            faults[bad, 2] = STRAY_QUOTE if stray else field
            bad += 1
        else:
            records[row] = record
            row += 1
    return row, bad, empty
