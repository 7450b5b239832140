"""Counts, sums, moments and bitwise folds."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.reduction import Columns, Reduction, pivots_of, range_sums
from segments import columns as cols
from segments.kernel import Vector, kernel, read_only
from segments.types import BIGINT, DOUBLE

_LOW_HALF = (1 << 32) - 1
_FOLDS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_ONE_EACH = read_only(np.empty(0, np.int64))
_NO_SPREAD = read_only(np.empty(0, np.float64))


def integers(values: Vector, valid: Vector | None = None) -> pa.Array:
    return cols.from_numbers(values, pa.int64(), valid)


def doubles(values: Vector, valid: Vector | None = None) -> pa.Array:
    return cols.from_numbers(values, pa.float64(), valid)


def small_sums(values: Vector, groups: Grouping) -> Vector:
    """Each group's sum of int64s that are known not to overflow."""
    return _integer_sums(read_only(values), groups)[0]


def _integer_sums(values: Vector, groups: Grouping) -> tuple[Vector, Vector | None]:
    if groups.runs:
        sums = np.zeros(groups.count, np.int64)
        magnitudes = _add_runs(groups.runs.edges, groups.runs.groups.ids, values, sums)
    else:
        sums = groups.accumulators(np.int64)
        magnitudes = _add_wrapping(groups.slots, values, sums)
        sums = groups.totals(sums)
    if magnitudes * len(values) < 1 << 62:
        return sums, None
    sums, carries = groups.accumulators(np.int64), groups.accumulators(np.int64)
    _add_integers(groups.slots, values, sums, carries)
    if not groups.lane_bits:
        return groups.totals(sums), groups.totals(carries)
    return _from_halves(*map(groups.totals, (sums & _LOW_HALF, sums >> 32, carries)))


def _from_halves(low: Vector, high: Vector, carries: Vector) -> tuple[Vector, Vector]:
    """A wrapped sum and its carries, from the separate sums of the low and high 32 bits."""
    high = high + (low >> 32)
    return (high << 32) | (low & _LOW_HALF), carries + ((high + (1 << 31)) >> 32)


def _occupied_ranges(state: pa.Array, starts: Vector, stops: Vector) -> Vector:
    valid = cols.validity(state)
    return starts < stops if valid is None else range_sums(valid, starts, stops) > 0


def or_zero(state: pa.Array) -> Vector:
    valid = cols.validity(state)
    return cols.numbers(state) if valid is None else np.where(valid, cols.numbers(state), 0)


@dataclass(frozen=True)
class Count(Reduction):
    """The rows; or, given a column, its values that are not NULL."""

    types = (BIGINT,)

    def start(self, values: Columns, groups: Grouping) -> Columns:
        if values and groups.count == 1 and groups.sizes[0] == len(values[0]):
            return [integers(groups.sizes - values[0].null_count)]
        return [integers((groups.known(values[0]) if values else groups).sizes)]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        counts = cols.numbers(states[0])
        if groups.count == 1:  # So that a bare COUNT(*) does not wait for numba to load.
            return [integers(counts[groups.ids == 0].sum(keepdims=True))]
        return [integers(small_sums(counts, groups))]

    def slide(self, states: Columns, starts: Vector, stops: Vector) -> Columns:
        return [integers(range_sums(cols.numbers(states[0]), starts, stops))]


@dataclass(frozen=True)
class IntegerSum(Reduction):
    """The sum modulo 2^64, and how many times 2^64 that is short of the true sum.

    That is nearly always zero, and then NULL, as a column of NULLs costs nothing to move.
    """

    types = (BIGINT, BIGINT)

    def start(self, values: Columns, groups: Grouping) -> Columns:
        known = groups.known(values[0])
        sums, carries = _integer_sums(cols.numbers(values[0]), known)
        carried = pa.nulls(len(sums), pa.int64()) if carries is None else integers(carries)
        return [integers(sums, known.occupied), carried]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        sums, carries = self.start(states, groups)
        if states[1].null_count < len(states[1]):
            carries = integers(or_zero(carries) + small_sums(or_zero(states[1]), groups))
        return [sums, carries]

    def slide(self, states: Columns, starts: Vector, stops: Vector) -> Columns:
        values = or_zero(states[0])
        parts = values & _LOW_HALF, values >> 32, or_zero(states[1])
        sums, carries = _from_halves(*(range_sums(part, starts, stops) for part in parts))
        return [integers(sums, _occupied_ranges(states[0], starts, stops)), integers(carries)]


@dataclass(frozen=True)
class DoubleSum(Reduction):
    types = (DOUBLE,)

    def start(self, values: Columns, groups: Grouping) -> Columns:
        known = groups.known(values[0])
        if known.runs:
            with np.errstate(all="ignore"):
                totals = np.add.reduceat(cols.numbers(values[0]), known.runs.edges[:-1])
            return self.start([doubles(totals)], known.runs.groups)
        sums = known.accumulators(np.float64)
        _add_doubles(known.slots, cols.numbers(values[0]), sums)
        with np.errstate(all="ignore"):
            return [doubles(known.totals(sums), known.occupied)]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return self.start(states, groups)

    def slide(self, states: Columns, starts: Vector, stops: Vector) -> Columns:
        values = read_only(or_zero(states[0]))
        sums = _slide_doubles(values, starts, pivots_of(starts, stops), stops)
        return [doubles(sums, _occupied_ranges(states[0], starts, stops))]


@dataclass(frozen=True)
class Moments(Reduction):
    """The count, one of the values, the mean's distance from it, and the squared deviations' sum.

    Distances are taken from a value of the group, so a large common offset costs no precision.
    """

    types = (BIGINT, DOUBLE, DOUBLE, DOUBLE)

    def start(self, values: Columns, groups: Grouping) -> Columns:
        anchors = cols.numbers(values[0])
        return _pooled(groups.known(values[0]), _ONE_EACH, anchors, _NO_SPREAD, _NO_SPREAD)

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        counts, anchors, shifts, squares = map(cols.numbers, states)
        known = groups if counts.all() else groups.where(counts > 0)
        return _pooled(known, counts, anchors, shifts, squares)


def _pooled(
    groups: Grouping, counts: Vector, anchors: Vector, shifts: Vector, squares: Vector
) -> Columns:
    pooled = np.zeros((groups.count + 1, 4))
    _pool(groups.ids.view(np.uint32), counts, anchors, shifts, squares, pooled)
    counts, *moments = pooled[:-1].T
    return [integers(counts), *map(doubles, moments)]


@dataclass(frozen=True)
class Bits(Reduction):
    fold: np.ufunc
    types = (BIGINT,)

    def start(self, values: Columns, groups: Grouping) -> Columns:
        known = groups.known(values[0])
        folded = np.full_like(known.accumulators(np.int64), self.fold.identity)
        _fold_bits(known.slots, cols.numbers(values[0]), _FOLDS.index(self.fold), folded)
        return [integers(known.totals(folded, self.fold), known.occupied)]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return self.start(states, groups)


@kernel
def _add_doubles(slots: Vector, values: Vector, sums: Vector) -> None:
    for row in range(len(slots)):
        sums[slots[row]] += values[row]


@kernel
def _add_runs(edges: Vector, ids: Vector, values: Vector, sums: Vector) -> int:
    """Wrapping. Gives a number that no value's magnitude exceeds by more than one."""
    magnitudes = 0
    for run in range(len(ids)):
        part, total = values[edges[run] : edges[run + 1]], np.uint64(sums[ids[run]])
        for row in range(len(part)):
            total += np.uint64(part[row])
            magnitudes |= part[row] ^ (part[row] >> 63)
        sums[ids[run]] = np.int64(total)
    return magnitudes


@kernel
def _add_wrapping(slots: Vector, values: Vector, sums: Vector) -> int:
    """As `_add_runs`, for any order of the rows."""
    magnitudes = 0
    for row in range(len(slots)):
        slot, value = slots[row], values[row]
        sums[slot] = np.int64(np.uint64(sums[slot]) + np.uint64(value))
        magnitudes |= value ^ (value >> 63)
    return magnitudes


@kernel
def _add_integers(slots: Vector, values: Vector, sums: Vector, carries: Vector) -> None:
    for row in range(len(slots)):
        slot, value = slots[row], values[row]
        before = sums[slot]
        after = np.int64(np.uint64(before) + np.uint64(value))  # Only unsigned sums may wrap.
        sums[slot] = after
        if (before ^ after) & (value ^ after) < 0:
            carries[slot] += 1 if value > 0 else -1


@kernel
def _fold_bits(slots: Vector, values: Vector, fold: int, folded: Vector) -> None:
    for row in range(len(slots)):
        a, b = folded[slots[row]], values[row]
        folded[slots[row]] = a & b if fold == 0 else a | b if fold == 1 else a ^ b


@kernel
def _slide_doubles(values: Vector, starts: Vector, pivots: Vector, stops: Vector) -> Vector:
    sums = np.empty(len(starts), np.float64)
    tails = np.empty(len(values) + 1, np.float64)
    pivot = reached = -1
    head = 0.0
    for at in range(len(starts)):
        if pivots[at] != pivot:
            pivot = reached = pivots[at]
            head = tail = tails[pivot] = 0.0
            for row in range(pivot - 1, starts[at] - 1, -1):
                tails[row] = tail = tail + values[row]
        for row in range(reached, stops[at]):
            head += values[row]
        reached = stops[at]
        sums[at] = tails[starts[at]] + head
    return sums


@kernel
def _pool(
    ids: Vector, counts: Vector, anchors: Vector, shifts: Vector, squares: Vector, pooled: Vector
) -> None:
    """Two passes: the means, then the deviations. Without counts, each row is one value."""
    for row in range(len(ids)):
        group = ids[row]
        if pooled[group, 0] == 0:
            pooled[group, 1] = anchors[row]
        count, shift = (counts[row], shifts[row]) if len(counts) else (1, 0.0)
        pooled[group, 0] += count
        pooled[group, 2] += count * (anchors[row] - pooled[group, 1] + shift)
    for group in range(len(pooled)):
        pooled[group, 2] /= max(pooled[group, 0], 1.0)
    for row in range(len(ids)):
        group = ids[row]
        count, shift, own = (
            (counts[row], shifts[row], squares[row]) if len(counts) else (1, 0.0, 0.0)
        )
        deviation = anchors[row] - pooled[group, 1] + shift - pooled[group, 2]
        pooled[group, 3] += own + count * deviation * deviation
