"""Tests of a column that are made on its packed integers or codes, with nothing decoded."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.conditions import Range, Within
from segments.kernel import Vector, read_only
from segments.packing import highs
from segments.segment import format as fmt
from segments.segment.bounds import frames_of
from segments.segment.reader import Segment
from segments.types import DOUBLE, VARCHAR

Span: TypeAlias = tuple[int, int]  # Both ends are included.

_UNLISTED = read_only(np.empty(0, np.uint64))
_LEAST, _GREATEST = -(2**63), 2**63 - 1
_SCALED = range(-(2**52), 2**52)  # What the integers of decimal-like floats can be.
_SHORT_SPAN = 1 << 14
_MAX_SEARCHED_RANGES = 16  # More are found sooner by a pass over the dictionary.


class Sieve(NamedTuple):
    """Passes a value if, less `least` and wrapped, it is at most `top`, and is a bit of `listed`
    if that has any. With no integers, it passes nothing."""

    integers: fmt.Integers | None
    least: int = 0
    top: int = 0
    listed: Vector = _UNLISTED


def exactly_within(segment: Segment, stored: fmt.Stored, within: Within) -> list[Sieve] | None:
    """Sieves that pass just the rows which meet the condition; None if there are no such."""
    column, spans = stored.column, None
    match column.values:
        case fmt.Integers() as integers:
            spans = [_integer_span(each) for each in within.ranges]
        case fmt.Floats(integers, int(decimals)) if stored.type == DOUBLE:
            if not any(end != end for each in within.ranges for end in (each.low, each.high)):
                spans = [_scaled_span(each, 10.0**decimals) for each in within.ranges]
        case fmt.Dictionary(integers) as layout if stored.type == VARCHAR:
            if len(within.ranges) <= _MAX_SEARCHED_RANGES:
                spans = code_spans(segment.dictionary(layout), within.ranges)
    if spans is None:
        return None
    sieve = _of_spans(integers, [span for span in spans if span[0] <= span[1]], segment.rows)
    return None if sieve is None else _with_nulls(column, sieve, within.null)


def of_codes(column: fmt.Encoded, passes: Vector, null_passes: bool) -> list[Sieve] | None:
    """From whether each value of the column's dictionary passes."""
    assert isinstance(column.values, fmt.Dictionary)
    return _with_nulls(column, _of_flags(column.values.codes, 0, passes), null_passes)


def of_bits(column: fmt.Encoded, least: int, bits: Vector) -> list[Sieve] | None:
    """From a bitmap of the integers that pass, in uint64s."""
    if not isinstance(column.values, fmt.Integers):
        return None
    return _with_nulls(column, Sieve(column.values, least, 64 * len(bits) - 1, bits), False)


def code_spans(dictionary: pa.Array, ranges: Sequence[Range]) -> list[Span]:
    offsets, data = (part.data for part in cols.text_parts(dictionary))

    def text_of(code: int) -> str:
        return str(data[offsets[code] : offsets[code + 1]], "utf-8", "replace")

    return [_searched(range(len(dictionary)), each, text_of) for each in ranges]


def _searched(values: Any, span: Range, key: Any) -> Span:
    """The first and the last place of ascending values that lie in the range."""
    low: Any = span.low
    high: Any = span.high
    below = bisect_left if span.low_included else bisect_right
    up_to = bisect_right if span.high_included else bisect_left
    first = 0 if low is None else below(values, low, key=key)
    return first, (len(values) if high is None else up_to(values, high, key=key)) - 1


def _scaled_span(span: Range, factor: float) -> Span:
    first, last = _searched(_SCALED, span, lambda scaled: scaled / factor)
    return _SCALED.start + first, _SCALED.start + last


def _integer_span(span: Range) -> Span:
    low: Any = span.low
    high: Any = span.high
    return (
        _LEAST if low is None else int(low) + (not span.low_included),
        _GREATEST if high is None else int(high) - (not span.high_included),
    )


def _of_spans(integers: fmt.Integers, spans: Sequence[Span], rows: int) -> Sieve | None:
    if not spans:
        return Sieve(None)
    least, greatest = spans[0][0], spans[-1][1]
    if len(spans) == 1:
        return Sieve(integers, least, greatest - least)
    frames = frames_of(integers)
    if len(spans) == 2 and least <= frames[:, 0].min() and highs(frames).max() <= greatest:
        # All but a gap: from its end, around through the greatest integer, to its start.
        return Sieve(integers, spans[1][0], (spans[0][1] - spans[1][0]) % 2**64)
    if greatest - least >= max(rows, _SHORT_SPAN):
        return None
    flags = np.zeros(greatest - least + 1, bool)
    for first, last in spans:
        flags[first - least : last - least + 1] = True
    return _of_flags(integers, least, flags)


def _of_flags(integers: fmt.Integers, least: int, flags: Vector) -> Sieve:
    count = int(np.count_nonzero(flags))
    if not count:
        return Sieve(None)
    first, stop = int(flags.argmax()), flags.tobytes().rindex(1) + 1
    if stop - first == count:
        return Sieve(integers, least + first, count - 1)
    listed = np.zeros(-((first - stop) // 64), np.uint64)
    bits = np.packbits(flags[first:stop], bitorder="little")
    listed.view(np.uint8)[: len(bits)] = bits
    return Sieve(integers, least + first, stop - first - 1, read_only(listed))


def _with_nulls(column: fmt.Encoded, sieve: Sieve, null_passes: bool) -> list[Sieve] | None:
    if column.valid is None:
        return [sieve]
    if not null_passes:
        return [sieve, Sieve(column.valid, 1)]
    return [Sieve(column.valid, 0)] if sieve.integers is None else None
