"""Sets of values as sorted, disjoint ranges."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from segments.conditions import Range
from segments.types import Value, order_key

Ranges: TypeAlias = tuple[Range, ...]
EVERYTHING: Ranges = (Range(),)
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}  # With the operands swapped.

# A place between values: a value's key in the order, and whether it lies just after that value.
_Cut: TypeAlias = tuple[tuple[Any, ...], bool]
_BOTTOM: _Cut = (order_key(None), False)
_TOP: _Cut = ((math.inf,), False)
_SURROGATES = range(0xD800, 0xE000)


def _start(span: Range) -> _Cut:
    return _BOTTOM if span.low is None else (order_key(span.low), not span.low_included)


def _end(span: Range) -> _Cut:
    return _TOP if span.high is None else (order_key(span.high), span.high_included)


def _between(first: Range, last: Range) -> Range:
    return Range(first.low, last.high, first.low_included, last.high_included)


def points(values: Iterable[Any]) -> Ranges:
    """Just these values, of which none is NULL."""
    distinct = set(values)
    ordered = sorted(value for value in distinct if value == value)
    if len(ordered) < len(distinct):
        ordered.append(math.nan)
    return tuple(Range(value, value) for value in ordered)


def starting_with(prefix: str) -> Ranges:
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return (Range(prefix),)
    following = ord(stem[-1]) + 1
    if following in _SURROGATES:
        following = _SURROGATES.stop
    return (Range(prefix, stem[:-1] + chr(following), high_included=False),)


def union(spans: Iterable[Range]) -> Ranges:
    """The ranges may come in any order, overlap or be empty."""
    merged: list[Range] = []
    reached = _BOTTOM
    for span in sorted(spans, key=_start):
        start, end = _start(span), _end(span)
        if start >= end or end <= reached:
            continue
        if merged and start <= reached:
            merged[-1] = _between(merged[-1], span)
        else:
            merged.append(span)
        reached = end
    return tuple(merged)


def intersection(first: Ranges, second: Ranges) -> Ranges:
    def overlaps() -> Iterator[Range]:
        i = j = 0
        while i < len(first) and j < len(second):
            starts_last = max(first[i], second[j], key=_start)
            if _end(first[i]) <= _end(second[j]):
                ends_first, i = first[i], i + 1
            else:
                ends_first, j = second[j], j + 1
            if starts_last is ends_first:
                yield starts_last
            elif _start(starts_last) < _end(ends_first):
                yield _between(starts_last, ends_first)

    return tuple(overlaps())


def complement(spans: Ranges) -> Ranges:
    gaps = []
    low: Value = None
    low_included = True
    for span in spans:
        if span.low is not None:
            gaps.append(Range(low, span.low, low_included, not span.low_included))
        if span.high is None:
            return tuple(gaps)
        low, low_included = span.high, not span.high_included
    return (*gaps, Range(low, None, low_included))
