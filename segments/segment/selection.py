"""Which rows of a segment are left to read: by zone maps, bitmaps and tests of packed values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from segments.bitmaps import kept_rows
from segments.conditions import AllOf, AnyOf, Condition, Within, Zones
from segments.kernel import Vector, read_only
from segments.keys import set_bits
from segments.metadata import StoredColumn
from segments.packing import BLOCK_ROWS, BLOCK_WORDS, sift
from segments.pruning import might_match
from segments.segment import format as fmt
from segments.segment.reader import Segment
from segments.segment.sieves import Sieve, code_spans
from segments.segment.soundness import decoding
from segments.soundness import require
from segments.types import MULTI_VALUE

if TYPE_CHECKING:
    from pyroaring import BitMap

_MIN_WHOLE_BLOCKS = 8
_MAX_BITMAPS = 256
_RARE_VALUES = 512  # From one value in so many, reading a bitmap beats testing every code.
_MIN_INDEXED_ROWS = 1 << 20


class Selection:
    """Starts as a range of rows, and only loses some."""

    def __init__(self, segment: Segment, rows: range) -> None:
        self._segment, self._rows = segment, rows
        self.count = len(rows)
        self._first = rows.start // BLOCK_ROWS
        # As `segments.packing.sift` describes them.
        self._counts = np.full(-(-rows.stop // BLOCK_ROWS) - self._first, BLOCK_ROWS)
        self._bits: Vector | None = None

    @property
    def _kept(self) -> Vector:
        if self._bits is None:
            self._bits = np.empty(len(self._counts) * BLOCK_WORDS, np.uint64)
            for block in {0, len(self._counts) - 1}:
                origin = (self._first + block) * BLOCK_ROWS
                start = max(self._rows.start - origin, 0)
                stop = min(self._rows.stop - origin, BLOCK_ROWS)
                if stop - start == BLOCK_ROWS:
                    continue
                words = ((1 << stop) - (1 << start)).to_bytes(BLOCK_ROWS // 8, "little")
                self._bits[block * BLOCK_WORDS :][:BLOCK_WORDS] = np.frombuffer(words, np.uint64)
                self._counts[block] = stop - start
        return self._bits

    def sift(self, sieve: Sieve, only_frames: bool = False) -> None:
        """With `only_frames`, no page is read, and so just whole blocks are dropped."""
        if sieve.integers is None:
            self.count = 0
        if sieve.integers is not None and self.count:
            test = sieve.least, np.uint64(sieve.top), sieve.listed
            state = self._first, self._counts, self._kept, self._segment.rows
            self._segment.pages.run(sift, sieve.integers, *test, *state, only_frames)
            self.count = int(self._counts.sum())

    def skip_blocks(self, condition: Condition, columns: Mapping[str, StoredColumn]) -> None:
        def zones_of(name: str) -> Zones | None:
            column = columns.get(name)
            return None if column is None else self._segment.zones(column.id, column.type)

        if self.count:
            may_match = might_match(condition, zones_of, -(-self._segment.rows // BLOCK_ROWS))
            may_match = may_match[self._first :][: len(self._counts)]
            if not may_match.all() and len(self._kept):
                self._counts *= may_match
                self.count = int(self._counts.sum())

    def use_bitmaps(
        self, condition: Condition, columns: Mapping[str, StoredColumn], has_sieves: bool
    ) -> None:
        """Where sieves can test the same, only for rare values among many rows."""
        if self.count <= (_MIN_INDEXED_ROWS if has_sieves else 0):
            return
        bitmap = _candidates(self._segment, condition, columns, _RARE_VALUES if has_sieves else 1)
        if bitmap is None:
            return
        kept = self._kept.reshape(-1, BLOCK_WORDS)
        rows = np.frombuffer(bitmap.to_array(), np.uint32)
        rows = rows[
            slice(*rows.searchsorted(np.array([self._rows.start, self._rows.stop], np.uint32)))
        ]
        marked = np.zeros_like(kept)
        set_bits(
            read_only(rows.astype(np.int64)),
            self._first * BLOCK_ROWS,
            marked.reshape(-1).view(np.uint8),
        )
        kept[self._counts == BLOCK_ROWS] = ~np.uint64(0)
        kept &= marked
        self._counts = np.bitwise_count(kept).sum(axis=1, dtype=np.int64) * (self._counts > 0)
        self.count = int(self._counts.sum())

    def ranges(self, most_rows: int, most_span: int) -> Iterator[tuple[int, int, Vector | None]]:
        """A start, a stop and the picked rows, if not all: about `most_rows` of them at most, and
        from a range of no more than `most_span`."""
        if self.count == len(self._rows):
            step = min(most_rows, most_span)
            step = step - step % BLOCK_ROWS or step
            for start in range(self._rows.start, self._rows.stop, step):
                yield start, min(start + step, self._rows.stop), None
        elif self.count:
            totals, done = self._counts.cumsum(), 0
            while done < self.count:
                first = int(totals.searchsorted(done, "right"))
                end = int(totals.searchsorted(done + most_rows, "right"))
                end = max(min(end, first + most_span // BLOCK_ROWS), first + 1)
                # Rows that need no picking are read sooner by themselves, and text is not copied.
                whole = int((self._counts[first:end] < BLOCK_ROWS).argmax())
                end = first + whole if whole >= _MIN_WHOLE_BLOCKS else end
                count = int(totals[end - 1]) - done
                yield from self._pieces(first, end, count, min(most_rows, most_span))
                done += count

    def _pieces(
        self, first: int, end: int, count: int, most_rows: int
    ) -> Iterator[tuple[int, int, Vector | None]]:
        """Of some blocks. There is just one, unless a block's rows are too wide for that."""
        origin = (self._first + first) * BLOCK_ROWS
        if count == (end - first) * BLOCK_ROWS and count <= most_rows:
            yield origin, origin + count, None
            return
        rows = kept_rows(self._counts[first:end], self._kept[first * BLOCK_WORDS :], count)
        for at in range(0, count, most_rows):
            picked = rows[at : at + most_rows]
            start, stop = int(picked[0]), int(picked[-1]) + 1
            if stop - start == len(picked):
                yield origin + start, origin + stop, None
            else:
                yield origin, origin + stop, picked


def _candidates(
    segment: Segment, condition: Condition, columns: Mapping[str, StoredColumn], rarity: int
) -> BitMap | None:
    """A superset of the matching rows; None if the indexes cannot say."""
    if isinstance(condition, Within):
        column = columns.get(condition.column)
        return None if column is None else _indexed_rows(segment, condition, column, rarity)
    found = []
    for part in condition.parts:
        bitmap = _candidates(segment, part, columns, rarity)
        if bitmap is not None:
            found.append(bitmap)
        elif isinstance(condition, AnyOf):
            return None
    if not found:
        return None
    first, *others = found
    return first.intersection(*others) if isinstance(condition, AllOf) else first.union(*others)


def _indexed_rows(
    segment: Segment, within: Within, column: StoredColumn, rarity: int
) -> BitMap | None:
    stored = segment.stored(column.id)
    if stored is None or within.null or len(within.ranges) > _MAX_BITMAPS:
        return None
    layout = stored.column.values
    if stored.type == MULTI_VALUE and isinstance(layout, fmt.Lists):
        layout = layout.elements.values
    if not isinstance(layout, fmt.Dictionary) or layout.bitmaps is None:
        return None
    if layout.count < rarity:
        return None
    spans = [range(a, b + 1) for a, b in code_spans(segment.dictionary(layout), within.ranges)]
    if sum(map(len, spans)) > min(_MAX_BITMAPS, layout.count // rarity):
        return None
    codes = [code for span in spans for code in span]
    from pyroaring import BitMap

    if not codes:
        return BitMap()
    picked = np.array(codes) - codes[0]
    serialised = segment.texts(layout.bitmaps, codes[0], codes[-1] + 1, picked)
    bitmaps = serialised.view("large_binary").to_pylist()
    if not all(bitmaps):
        return None
    with decoding(segment.path):
        rows = BitMap().union(*map(BitMap.deserialize, bitmaps))
        require(rows and rows.max() < segment.rows, "bitmap")
    return rows
