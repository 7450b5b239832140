"""Theta sketches. A state is a list of the distinct hashes below a bound, and that bound."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from msq.functions.aggregates import blobs
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.lists import elements_of, sorted_lists
from msq.functions.aggregates.reduction import Columns, Reduction
from msq.functions.aggregates.sums import doubles, integers
from msq.functions.operands import MAX_BIGINT
from msq.functions.sketches.hashing import hashed
from msq.functions.sketches.library import rewritten
from msq.functions.sketches.types import THETA
from segments import columns as cols
from segments.kernel import Vector, kernel
from segments.keys import KeyIndex
from segments.types import BIGINT, array_of

_HEAD = np.dtype(
    [
        ("longs", "u1"),
        ("version", "u1"),
        ("family", "u1"),
        ("unused", "<u2"),
        ("flags", "u1"),
        ("seed", "<u2"),
    ]
)
_VERSION, _FAMILY, _SEED_HASH = 3, 3, 0x93CC
_EMPTY, _READ_ONLY_COMPACT_ORDERED = 4, 2 | 8 | 16
EMPTY_SKETCH = np.array(
    (1, _VERSION, _FAMILY, 0, _EMPTY | _READ_ONLY_COMPACT_ORDERED, _SEED_HASH), _HEAD
).tobytes()


@dataclass(frozen=True)
class Theta(Reduction):
    size: int
    stored: bool  # The input is sketches.
    types = (array_of(BIGINT), BIGINT)

    @property
    def width(self) -> float:
        return self.size

    def start(self, values: Columns, groups: Grouping) -> Columns:
        if self.stored:
            sketches, owners = groups.known_rows(values[0])
            return self.merge(parsed(sketches), owners)
        hashes = hashed(values[0], coupons=False)
        return self._united(hashes, groups.known(values[0]), np.full(groups.count, MAX_BIGINT))

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        hashes, owners = groups.spread(states[0])
        bounds = groups.least(cols.numbers(states[1]), MAX_BIGINT)
        return self._united(cols.numbers(hashes), owners, bounds)

    def _united(self, hashes: Vector, owners: Grouping, bounds: Vector) -> Columns:
        offsets, kept = _least(owners.offsets, owners.gathered(hashes), self.size, bounds)
        return [cols.from_list_parts(offsets, integers(kept)), integers(bounds)]


def estimates(hashes: pa.Array, bounds: pa.Array) -> pa.Array:
    return doubles(np.diff(cols.offsets_of(hashes)) / (cols.numbers(bounds) / MAX_BIGINT))


def filtered(left: Columns, right: Columns, *, shared: bool) -> Columns:
    """Row by row, the left's values that the right has too, or that it lacks."""
    (mine, owners), (theirs, their_owners) = elements_of(left[0]), elements_of(right[0])
    index = KeyIndex([integers(their_owners.ids), theirs], len(theirs))
    found = index.lookup([integers(owners.ids), mine], len(mine)) >= 0
    bounds = np.minimum(cols.numbers(left[1]), cols.numbers(right[1]))
    keep = (found == shared) & (cols.numbers(mine) < bounds[owners.ids])
    for hashes, own_bounds in (left, right) if shared else (left,):  # Empty is exactly empty.
        bounds[
            (np.diff(cols.offsets_of(hashes)) == 0) & (cols.numbers(own_bounds) == MAX_BIGINT)
        ] = MAX_BIGINT
    offsets = cols.offsets_from(keep)[owners.offsets]
    return [cols.from_list_parts(offsets, integers(cols.numbers(mine)[keep])), integers(bounds)]


def serialized(hashes: pa.Array, bounds: pa.Array) -> pa.Array:
    offsets, entries = cols.list_parts(sorted_lists(hashes))
    counts, thetas = np.diff(offsets), cols.numbers(bounds)
    longs = np.where(thetas < MAX_BIGINT, 3, 1 + (counts > 1))
    heads = np.zeros(len(counts), _HEAD)
    heads["longs"], heads["version"], heads["family"] = longs, _VERSION, _FAMILY
    heads["flags"] = _READ_ONLY_COMPACT_ORDERED | _EMPTY * ((longs == 1) & (counts == 0))
    heads["seed"] = _SEED_HASH
    return blobs.joined(
        blobs.of_records(heads),
        blobs.of_records(counts, longs > 1),
        blobs.of_records(thetas, longs > 2),
        blobs.of_lists(offsets, cols.numbers(entries)),
    )


def parsed(sketches: pa.Array) -> Columns:
    """The states of a column without NULLs."""
    older = blobs.Reader(sketches, THETA).record(_HEAD)["version"] != _VERSION
    reader = blobs.Reader(rewritten(sketches, THETA, older), THETA)
    heads = reader.record(_HEAD)
    reader.require(heads["family"] == _FAMILY)
    filled = heads["flags"] & _EMPTY == 0
    reader.require((heads["seed"] == _SEED_HASH) | ~filled)
    longs = (heads["longs"] & 63) * filled
    counts = np.where(longs == 1, 1, reader.record(np.int64, longs > 1) & 0xFFFFFFFF)
    bounds = np.where(longs > 2, reader.record(np.int64, longs > 2), MAX_BIGINT)
    hashes = reader.values(np.int64, counts)
    reader.require(bounds > 0)
    reader.require((hashes > 0) & (hashes < np.repeat(bounds, counts)))
    return [cols.from_list_parts(cols.offsets_from(counts), integers(hashes)), integers(bounds)]


@kernel
def _least(offsets: Vector, hashes: Vector, size: int, bounds: Vector) -> tuple[Vector, Vector]:
    """At most `size` of each group's least hashes. If there are more, its bound is lowered."""
    ends, kept = np.zeros(len(offsets), np.int64), np.empty(len(hashes), np.int64)
    table = np.empty(8 * (np.diff(offsets).max() if len(bounds) else 0) + 4, np.int64)
    for group in range(len(bounds)):
        start, stop, first = offsets[group], offsets[group + 1], ends[group]
        # Hashes are uniform, so unless values repeat, this share of the range holds enough.
        share = 1.1 * (size + 16) / max(stop - start, 1)
        while True:
            bound = int(bounds[group] * share) if share < 0.99 else bounds[group]
            passed = end = first
            for row in range(start, stop):
                kept[np.uint64(passed)] = value = hashes[np.uint64(row)]
                passed += (value > 0) & (value < bound)
            places = 4
            while places < 4 * (passed - first):
                places *= 2
            for place in range(places):
                table[place] = 0
            last = np.uint64(places - 1)
            for row in range(first, passed):
                kept[np.uint64(end)] = value = kept[np.uint64(row)]
                at = np.uint64(value) & last
                while (table[at] != 0) & (table[at] != value):
                    at = (at + np.uint64(1)) & last
                end += table[at] == 0
                table[at] = value
            if end - first > size or bound == bounds[group]:
                break
            share *= max(2.0, 1.2 * size / (end - first + 1))
        if end - first > size:
            ordered = np.partition(kept[first:end], size)
            for place in range(size):
                kept[first + place] = ordered[place]
            end, bounds[group] = first + size, ordered[size]
        ends[group + 1] = end
    return ends, kept[: ends[-1]].copy()
