"""Which rows of a segment a condition leaves to read: blocks by zone map, then rows by bitmap."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from segments.conditions import ALWAYS, AllOf, AnyOf, Condition, Within, Zones
from segments.kernel import Vector
from segments.metadata import StoredColumn
from segments.packing import BLOCK_ROWS
from segments.pruning import might_match
from segments.segment import format as fmt
from segments.segment.reader import Segment
from segments.types import MULTI_VALUE

if TYPE_CHECKING:
    from pyroaring import BitMap

_MAX_BITMAPS = 256
_MIN_ROWS = 16


def row_ranges(
    segment: Segment,
    rows: range,
    condition: Condition,
    columns: Mapping[str, StoredColumn],
    max_bytes: int = 1 << 62,
) -> Iterator[tuple[int, int, Vector | None]]:
    """A start, a stop and the picked rows, if not all, for each page that may hold a match.

    A page of wide rows comes in several ranges, of about `max_bytes` each.
    """

    def zones_of(name: str) -> Zones | None:
        return segment.zones(columns[name].id, columns[name].type) if name in columns else None

    blocks = -(-segment.rows // BLOCK_ROWS)
    kept = np.arange(blocks)
    candidates = None
    if condition != ALWAYS:
        kept = np.flatnonzero(might_match(condition, zones_of, blocks))
        bitmap = _candidates(segment, condition, columns) if len(kept) else None
        if bitmap is not None:
            candidates = np.frombuffer(bitmap.to_array(), np.uint32).astype(np.int64)
    kept = kept[(kept >= rows.start // BLOCK_ROWS) & (kept * BLOCK_ROWS < rows.stop)]
    row_bytes = sum(segment.bytes_per_row(column.id) for column in columns.values())
    for start, stop in _ranges(
        kept.tolist(), rows, max(int(max_bytes / (row_bytes or 1)), _MIN_ROWS)
    ):
        if candidates is None:
            yield start, stop, None
            continue
        picked = candidates[candidates.searchsorted(start) : candidates.searchsorted(stop)]
        if len(picked):
            first, last = int(picked[0]), int(picked[-1])
            yield first, last + 1, None if last - first < len(picked) else picked - first


def _ranges(blocks: list[int], rows: range, most_rows: int) -> Iterator[tuple[int, int]]:
    for _, (first, *others) in groupby(blocks, lambda block: block // fmt.PAGE_BLOCKS):
        stop = min((max(others, default=first) + 1) * BLOCK_ROWS, rows.stop)
        for start in range(max(first * BLOCK_ROWS, rows.start), stop, most_rows):
            yield start, min(start + most_rows, stop)


def _candidates(
    segment: Segment, condition: Condition, columns: Mapping[str, StoredColumn]
) -> BitMap | None:
    """A superset of the matching rows; None if the indexes cannot say."""
    if isinstance(condition, Within):
        column = columns.get(condition.column)
        return None if column is None else _indexed_rows(segment, condition, column)
    found = []
    for part in condition.parts:
        bitmap = _candidates(segment, part, columns)
        if bitmap is not None:
            found.append(bitmap)
        elif isinstance(condition, AnyOf):
            return None
    if not found:
        return None
    first, *others = found
    return first.intersection(*others) if isinstance(condition, AllOf) else first.union(*others)


def _indexed_rows(segment: Segment, within: Within, column: StoredColumn) -> BitMap | None:
    stored = segment.stored(column.id)
    if stored is None or within.null or len(within.ranges) > _MAX_BITMAPS:
        return None
    layout = stored.column.values
    if stored.type == MULTI_VALUE and isinstance(layout, fmt.Lists):
        layout = layout.elements.values
    if not isinstance(layout, fmt.Dictionary) or layout.bitmaps is None:
        return None
    values = segment.dictionary(layout)
    codes: list[int] = []

    def position(end: object, after: bool) -> int:
        search = bisect_right if after else bisect_left
        return search(values, str(end), key=lambda value: str(value.as_py()))

    for span in within.ranges:
        first = 0 if span.low is None else position(span.low, not span.low_included)
        stop = len(values) if span.high is None else position(span.high, span.high_included)
        if len(codes) + stop - first > _MAX_BITMAPS:
            return None
        codes += range(first, stop)
    from pyroaring import BitMap

    if not codes:
        return BitMap()
    picked = np.array(codes) - codes[0]
    serialised = segment.texts(layout.bitmaps, codes[0], codes[-1] + 1, picked)
    bitmaps = serialised.view("large_binary").to_pylist()
    return BitMap().union(*map(BitMap.deserialize, bitmaps)) if all(bitmaps) else None
