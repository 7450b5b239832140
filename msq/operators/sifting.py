"""Makes as much of a filter as it can on a segment's packed values, before any row is read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from msq.operators.filter import RowFilter, Test
from msq.plan import ranges
from msq.plan.conditions import condition_of
from msq.plan.expr import Call, Column, walk
from msq.plan.nodes import Read
from msq.plan.physical import key_filter_of
from segments.batch import Batch
from segments.conditions import AllOf, Condition, Within
from segments.json.subcolumns import SubColumn
from segments.kernel import Vector
from segments.metadata import StoredColumn
from segments.segment import format as fmt
from segments.segment import sieves
from segments.segment.reader import Segment
from segments.segment.selection import Selection
from segments.segment.sieves import Sieve
from segments.types import BOOLEAN, VARCHAR

# Fewer rows at once cost more in Python; more hold back a LIMIT, and what is learnt of the tests.
_SLAB_ROWS = 1 << 21
_MAX_EXACT_PARTS = 100  # A longer list is looked up sooner than its ranges are worked out.


@dataclass(slots=True)
class _Known:
    """What is worked out once for a test of one column."""

    read: Read
    exact: Within | None
    dictionary: pa.Array | None = None  # The last one that was tested, and what passed.
    passes: tuple[Vector, bool] | None = None


class Sifter:
    """One for each task."""

    def __init__(self, row_filter: RowFilter, reads: Mapping[str, Read]) -> None:
        self._filter = row_filter
        self._known = {
            test: _Known(read, _exact_condition(test, read))
            for test in row_filter.ordered()
            if len(test.names) == 1 and (read := reads[min(test.names)])
        }

    def selections(
        self,
        segment: Segment,
        rows: range,
        condition: Condition,
        columns: Mapping[str, StoredColumn],
    ) -> Iterator[tuple[Selection, list[Test]]]:
        """Some rows at a time, with the tests that they are known to pass."""
        layouts = {
            test: stored
            for test, known in self._known.items()
            if (stored := _plainly_stored(segment, columns.get(known.read.source)))
        }
        ready = {
            test: found
            for test, stored in layouts.items()
            if (found := self._cheap_sieves(test, segment, stored)) is not None
        }
        sifted = {self._known[test].read.source for test in ready}
        parts = condition.parts if isinstance(condition, AllOf) else (condition,)
        covered = tuple(p for p in parts if isinstance(p, Within) and p.column in sifted)
        rest = AllOf(tuple(part for part in parts if part not in covered))
        for start in range(rows.start - rows.start % _SLAB_ROWS, rows.stop, _SLAB_ROWS):
            slab = range(max(start, rows.start), min(start + _SLAB_ROWS, rows.stop))
            selection = Selection(segment, slab)
            for sieve in (sieve for each in ready.values() for sieve in each):
                selection.sift(sieve, only_frames=True)
            if rest.parts:
                selection.skip_blocks(rest, columns)
                selection.use_bitmaps(rest, columns, has_sieves=False)
            selection.use_bitmaps(AllOf(covered), columns, has_sieves=True)
            made = []
            for test in sorted(self._filter.ordered(), key=lambda test: test not in ready):
                if test not in ready and test in layouts:
                    expected = selection.count * (rows.stop - slab.start) // len(slab)
                    found = self._dictionary_sieves(test, segment, layouts[test], expected)
                    ready.update({} if found is None else {test: found})
                if test in ready:
                    test.seen += selection.count
                    for sieve in ready[test]:
                        selection.sift(sieve)
                    test.passed += selection.count
                    made.append(test)
            if selection.count:
                yield selection, made

    def _cheap_sieves(self, test: Test, segment: Segment, stored: fmt.Stored) -> list[Sieve] | None:
        if exact := self._known[test].exact:
            return sieves.exactly_within(segment, stored, exact)
        if (found := key_filter_of(test.predicate)) and isinstance(found[1], Column):
            keys = self._filter.key_set(found[0])
            return sieves.of_bits(stored.column, keys.low, keys.words) if len(keys.words) else None
        return None

    def _dictionary_sieves(
        self, test: Test, segment: Segment, stored: fmt.Stored, rows: int
    ) -> list[Sieve] | None:
        """Any test of text is made once for each value, if there are more rows than values."""
        known, layout = self._known[test], stored.column.values
        if stored.type != VARCHAR or not isinstance(layout, fmt.Dictionary) or layout.count > rows:
            return None

        def passing(values: pa.Array) -> Vector:
            return self._filter.matches(test, Batch({known.read.column.name: values}, len(values)))

        dictionary = segment.dictionary(layout)
        if known.passes is None or known.dictionary is not dictionary:
            null = pa.nulls(1, dictionary.type)
            null_passes = known.passes[1] if known.passes else bool(passing(null)[0])
            known.dictionary, known.passes = dictionary, (passing(dictionary), null_passes)
        return sieves.of_codes(stored.column, *known.passes)


def _plainly_stored(segment: Segment, column: StoredColumn | None) -> fmt.Stored | None:
    """Unless the segment lacks the column, or holds what must be widened or derived."""
    if column is None or isinstance(column, SubColumn):
        return None
    stored = segment.stored(column.id)
    return stored if stored and stored.type == column.type else None


def _exact_condition(test: Test, read: Read) -> Within | None:
    """The rows that may pass are just those that do, if no row may both pass and fail."""
    if next(islice(walk(test.predicate), _MAX_EXACT_PARTS, None), None) is not None:
        return None
    passing = condition_of(test.predicate, [read])
    if not isinstance(passing, Within) or read.column.type.element is not None:
        return None
    fails = Call("NOT", (Call("IS TRUE", (test.predicate,), BOOLEAN),), BOOLEAN)
    failing = condition_of(fails, [read])
    if not isinstance(failing, Within) or (passing.null and failing.null):
        return None
    return None if ranges.intersection(passing.ranges, failing.ranges) else passing
