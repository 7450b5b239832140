"""Gives each segment a sorted dictionary of just its own texts, and bitmaps of the rare ones."""

from __future__ import annotations

import array
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.code_sort import CodeSort
from segments.instructions import trailing_zeros
from segments.kernel import Vector, leaf_kernel
from segments.keys import group_rows
from segments.packing import BLOCK_ROWS
from segments.segment.encoder import filled_numbers
from segments.segment.spans import Spans
from segments.text_order import text_ranks

_MAX_DISTINCT_SHARE = 0.75
_RARE_SHARE = 16  # Reading all codes is as fast as a bitmap for a value in over 1 row of 16.
# Packed codes are tested so quickly that smaller bitmaps are not worth making. Lists are not.
_MIN_ROWS_PER_BITMAP, _MIN_ELEMENTS_PER_BITMAP = 1024, 64
_MAX_RUN_SPREAD = 64  # Rows that lie further apart are not worth searching for runs.


@dataclass(frozen=True, slots=True, eq=False)
class Dictionaries:
    codes: Vector  # Each counts from the start of its own segment's values.
    values: pa.Array
    spans: Spans  # Of the values.
    uses: Vector  # How many codes name each value, those of NULL rows included.


def sorted_dictionaries(
    column: pa.Array, valid: Vector | None, spans: Spans
) -> Dictionaries | None:
    """None if too few values repeat within a segment. No span may be all NULL."""
    if cols.is_dictionary(column) and len(column.dictionary) > len(column) // 2:
        column = cols.decoded(column)
    if not cols.is_dictionary(column):
        if not _repeats(column, valid, spans):
            return None
        groups = group_rows([column], len(column))
        column = cols.from_codes(groups.ids, cols.take(column, groups.first_rows).fill_null(""))
    ranks = text_ranks(*cols.text_parts(column.dictionary))
    holders = np.empty(len(ranks), np.int64)  # For each rank, a code that has it.
    holders[ranks] = np.arange(len(ranks))
    most = int(np.minimum(spans.lengths, len(ranks)).sum())
    codes, used = np.zeros(len(column), np.int32), np.empty((2, most), np.int64)
    ends, tallies = np.empty_like(spans.ends), np.zeros(len(ranks), np.int64)
    marks = np.zeros(len(ranks) // 64 + 1, np.uint64)
    old_codes = filled_numbers(column, valid, spans)
    _renumber(old_codes, ranks, spans.ends, tallies, marks, codes, used[0], used[1], ends)
    if ends[-1, 1] > _MAX_DISTINCT_SHARE * spans.count(valid).sum():
        return None
    used_ranks, uses = used[:, : ends[-1, 1]]
    values = cols.take(column.dictionary, holders[used_ranks])
    return Dictionaries(codes, values, spans.at(ends), uses)


def _repeats(texts: pa.Array, valid: Vector | None, spans: Spans) -> bool:
    """Judging by the largest segment."""
    _, start, stop = spans.items[spans.count(valid).argmax()]
    present = None if valid is None else np.flatnonzero(valid[start:stop])
    count = stop - start if present is None else len(present)
    if count > BLOCK_ROWS:
        # Random, because an even stride through sorted rows would meet each value once.
        size = max(count // 16, BLOCK_ROWS)
        rows = np.sort(np.random.default_rng(0).integers(0, count, size))
        rows = rows[np.append(True, rows[1:] != rows[:-1])]
    else:
        rows = np.arange(count)
    sample = cols.take(texts, start + (rows if present is None else present[rows]))
    return group_rows([sample], len(sample)).count <= _MAX_DISTINCT_SHARE * len(sample)


@leaf_kernel
def _renumber(
    codes: Vector, ranks: Vector, ends: Vector, tallies: Vector, marks: Vector,
    new_codes: Vector, used: Vector, uses: Vector, used_ends: Vector,
) -> None:  # fmt: skip
    """List the ranks that each span uses, in order, and give each row its rank's place there."""
    count = 0
    for span in range(len(ends)):
        old, new = codes[ends[span, 0] : ends[span, 1]], new_codes[ends[span, 0] : ends[span, 1]]
        for row in range(len(old)):
            rank = np.uint64(ranks[np.uint32(old[row])])
            if tallies[rank] == 0:
                marks[rank >> np.uint64(6)] |= np.uint64(1) << (rank & np.uint64(63))
            tallies[rank] += 1
            new[row] = rank
        first = count
        for word in range(len(marks)):
            while marks[word]:
                used[count] = marked = 64 * word + trailing_zeros(marks[word])
                uses[count], tallies[marked] = tallies[marked], count - first
                marks[word] &= marks[word] - np.uint64(1)
                count += 1
        if used[count - 1] != count - 1 - first:  # Otherwise each rank is its own place.
            for row in range(len(new)):
                new[row] = tallies[np.uint32(new[row])]
        for at in range(first, count):
            tallies[used[at]] = 0
        used_ends[span, 0], used_ends[span, 1] = first, count


def bitmaps(
    codes: Vector, uses: Vector, valid: Vector | None, owners: Vector | None
) -> pa.Array | None:
    """The serialised rows of each rare value of one segment; None where an index would not pay."""
    count = len(uses)
    if len(codes) < count * (_MIN_ROWS_PER_BITMAP if owners is None else _MIN_ELEMENTS_PER_BITMAP):
        return None
    counts = uses if valid is None else uses - np.bincount(codes[~valid], minlength=count)
    # Multi-value strings have no zone maps and are dear to decode, so every value pays.
    rare = counts <= (len(codes) // _RARE_SHARE if owners is None else len(codes))
    if not rare.any():
        return None
    from pyroaring import BitMap

    if valid is None and rare.all():
        at = CodeSort(codes, count).order
    else:
        at = np.flatnonzero(rare[codes] if valid is None else rare[codes] & valid)
        at = at[CodeSort(codes[at], count).order]
    rows = array.array("I", (at if owners is None else owners[at]).astype(np.uint32).tobytes())

    def serialised(start: int, end: int) -> bytes:
        may_hold_runs = rows[end - 1] - rows[start] < _MAX_RUN_SPREAD * (end - start)
        return BitMap(rows[start:end], optimize=may_hold_runs).serialize()

    spans = pairwise(cols.offsets_from(counts * rare).tolist())
    return pa.array([serialised(a, b) if b > a else b"" for a, b in spans], pa.large_binary())
