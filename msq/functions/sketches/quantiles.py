"""Quantile sketches.

A sketch of n values holds n mod 2k of them as they are. Each set bit of n div 2k is a level with a
sorted block of k items, which stand for 2^(bit + 1) values each. A state is the items in that
order, then n, the least value and the greatest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from msq.functions.aggregates import blobs
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.lists import sorted_lists
from msq.functions.aggregates.picks import Extreme
from msq.functions.aggregates.reduction import Columns, Reduction
from msq.functions.aggregates.sums import doubles, integers, small_sums
from msq.functions.operands import invalid, only_where
from msq.functions.sketches.library import rewritten
from msq.functions.sketches.types import QUANTILES
from segments import columns as cols
from segments.instructions import load_word
from segments.kernel import Vector, inline_kernel, kernel, read_only
from segments.lazy import lazy
from segments.sorting import sort_order
from segments.types import BIGINT, DOUBLE, array_of

_HEAD = np.dtype(
    [
        ("longs", "u1"),
        ("version", "u1"),
        ("family", "u1"),
        ("flags", "u1"),
        ("k", "<u2"),
        ("unused", "<u2"),
    ]
)
_SUMMARY = np.dtype([("n", "<i8"), ("low", "<f8"), ("high", "<f8")])
_VERSION, _FAMILY = 3, 8
_EMPTY, _COMPACT, _SORTED = 4, 8, 16
_SKIPPED_LEVELS = 3
_COUNT_BITS = 48  # Of n, which also bounds the levels.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sketches:
    """A column of sketches, each with its own k."""

    k: Vector
    items: pa.Array
    n: Vector
    low: pa.Array
    high: pa.Array

    @lazy
    def values(self) -> Vector:
        return cols.numbers(cols.list_parts(self.items)[1])

    @lazy
    def owners(self) -> Grouping:
        return Grouping.of_lengths(np.diff(cols.offsets_of(self.items)))

    @lazy
    def blocks(self) -> tuple[Vector, ...]:
        """Each block's sketch and level."""
        patterns = self.n // (2 * self.k)
        tall = np.flatnonzero(patterns)
        levels = np.arange(int(patterns.max(initial=0)).bit_length())
        rows, levels = np.nonzero(patterns[tall, None] >> levels & 1)
        return tall[rows], levels

    @lazy
    def in_block(self) -> Vector:
        loose = self.n % (2 * self.k)
        return ~_leading(loose, np.diff(cols.offsets_of(self.items)))

    @lazy
    def weights(self) -> Vector:
        sketches, levels = self.blocks
        weights = np.ones(len(self.values), np.int64)
        weights[self.in_block] = np.repeat(2 << levels, self.k[sketches])
        return weights

    def quantiles(self, fractions: Sequence[float]) -> list[Vector]:
        """The least item with at least each fraction of the weight at or below it; NaN if none."""
        order = sort_order([integers(self.owners.ids), doubles(self.values)], len(self.values))
        ordered, reached = np.append(self.values[order], np.nan), np.cumsum(self.weights[order])
        before, found = cols.offsets_from(self.n)[:-1], []
        for fraction in fractions:
            ranks = np.ceil(np.round(fraction * self.n, 7)).astype(np.int64)
            inner = ordered[np.searchsorted(reached, before + np.maximum(ranks, 1))]
            cases = [self.n == 0, fraction == 0, fraction == 1]
            found.append(
                np.select(cases, [np.nan, cols.numbers(self.low), cols.numbers(self.high)], inner)
            )
        return found

    def weight_below(self, limits: Vector) -> Vector:
        return small_sums(self.weights * (self.values < limits[self.owners.ids]), self.owners)

    def serialized(self) -> pa.Array:
        filled, loose = self.n > 0, self.n % (2 * self.k)
        heads, summaries = np.zeros(len(filled), _HEAD), np.empty(len(filled), _SUMMARY)
        heads["longs"], heads["version"], heads["family"] = 1 + filled, _VERSION, _FAMILY
        heads["flags"], heads["k"] = _COMPACT | _SORTED | _EMPTY * ~filled, self.k
        summaries["n"] = self.n
        summaries["low"], summaries["high"] = cols.numbers(self.low), cols.numbers(self.high)
        base = cols.from_list_parts(cols.offsets_from(loose), doubles(self.values[~self.in_block]))
        values = self.values.copy()
        values[~self.in_block] = cols.numbers(sorted_lists(base).values)
        items = blobs.of_lists(cols.list_parts(self.items)[0], values)
        return blobs.joined(blobs.of_records(heads), blobs.of_records(summaries, filled), items)


def parsed(sketches: pa.Array) -> Sketches:
    """Of a column without NULLs."""
    heads = blobs.Reader(sketches, QUANTILES).record(_HEAD)
    odd = (heads["version"] != _VERSION) | (heads["flags"] & _COMPACT == 0)
    reader = blobs.Reader(rewritten(sketches, QUANTILES, odd), QUANTILES)
    heads = reader.record(_HEAD)
    filled, k = heads["flags"] & _EMPTY == 0, heads["k"].astype(np.int64)
    summaries = reader.record(_SUMMARY, filled)
    n = summaries["n"].copy()
    is_sound = (k > 1) & (k & (k - 1) == 0) & (n >> _COUNT_BITS == 0)
    reader.require((heads["family"] == _FAMILY) & is_sound)
    counts = n % (2 * k) + k * np.bitwise_count(n // (2 * k))
    values = reader.values(np.float64, counts)
    reader.require(values == values)
    items = cols.from_list_parts(cols.offsets_from(counts), doubles(values))
    return Sketches(
        k, items, n, doubles(summaries["low"], filled), doubles(summaries["high"], filled)
    )


@dataclass(frozen=True)
class Quantiles(Reduction):
    k: int
    stored: bool  # The input is sketches.
    types = (array_of(DOUBLE), BIGINT, DOUBLE, DOUBLE)

    @property
    def width(self) -> float:
        return 16 * self.k

    def sketches(self, items: pa.Array, n: pa.Array, low: pa.Array, high: pa.Array) -> Sketches:
        return Sketches(np.full(len(n), self.k), items, cols.numbers(n), low, high)

    def start(self, values: Columns, groups: Grouping) -> Columns:
        if self.stored:
            sketches, owners = groups.known_rows(values[0])
            return self._merged(parsed(sketches), owners)
        numbers = cols.numbers(values[0])
        unordered = np.isnan(numbers)
        column = only_where(values[0], ~unordered) if unordered.any() else values[0]
        known = groups.known(column)
        # The values of large groups skip the lowest levels, which is quicker and no less exact.
        width, gathered = 2 * self.k << _SKIPPED_LEVELS, known.gathered(numbers)
        loose, owners, blocks, block_ids = self._split(gathered, known, width)
        items = self._compacted(
            loose, owners, blocks, block_ids, np.full(len(blocks), _SKIPPED_LEVELS)
        )
        filled, ends = known.sizes > 0, np.zeros((2, known.count))
        for end, pick in zip(ends, (np.minimum, np.maximum), strict=True):
            end[filled] = pick.reduceat(gathered, known.offsets[:-1][filled])
        return [items, integers(known.sizes), *(doubles(end, filled) for end in ends)]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return self._merged(self.sketches(*states), groups)

    def _merged(self, parts: Sketches, groups: Grouping) -> Columns:
        if (np.bincount(groups.ids, parts.n)[: groups.count] >= 1 << _COUNT_BITS).any():
            raise invalid(
                f"A quantile sketch must stand for fewer than 2^{_COUNT_BITS} values. "
                "Merge fewer sketches, or check where they came from."
            )
        ids = groups.ids[parts.owners.ids]
        values, loose = parts.values, ~parts.in_block
        sketches, levels = parts.blocks
        if (parts.k != self.k).any():
            # A block of another k becomes one of this k, or loose values, of the same total weight.
            k = parts.k[parts.owners.ids]
            copies = np.minimum(parts.weights, np.maximum(self.k // k, 1))
            stride = np.where(loose, 1, np.maximum(k // self.k, 1))
            places = (
                np.arange(len(k))
                - parts.owners.offsets[parts.owners.ids]
                - (parts.n % (2 * parts.k))[parts.owners.ids]
            )
            copies *= places % stride == stride // 2
            values, ids, loose = (
                np.repeat(a, copies) for a in (values, ids, parts.weights * stride == copies)
            )
            levels = levels + np.log2(parts.k[sketches] / self.k).astype(np.int64)
            sketches, levels = sketches[levels >= 0], levels[levels >= 0]
        blocks, owners = values[~loose].reshape(-1, self.k), Grouping(ids[loose], groups.count)
        items = self._compacted(values[loose], owners, blocks, groups.ids[sketches], levels)
        return [items, integers(small_sums(parts.n, groups)), *_ends(parts.low, parts.high, groups)]

    def _split(
        self, gathered: Vector, groups: Grouping, width: int
    ) -> tuple[Vector, Grouping, Vector, Vector]:
        """Each `width` values of a group become a block. Gives those left over with their groups,
        and the blocks with theirs."""
        counts, left = np.divmod(groups.sizes, width)
        owners, holders = Grouping.of_lengths(left), Grouping.of_lengths(counts)
        if not len(holders.ids):
            return gathered, owners, np.empty((0, self.k)), holders.ids
        firsts = groups.offsets[:-1] + left - width * holders.offsets[:-1]
        starts = firsts[holders.ids] + width * np.arange(len(holders.ids))
        blocks = _thinned(sliding_window_view(gathered, width)[starts], self.k)
        return gathered[cols.runs(groups.offsets[:-1], owners.offsets)], owners, blocks, holders.ids

    def _compacted(
        self, values: Vector, owners: Grouping, blocks: Vector, block_ids: Vector, levels: Vector
    ) -> pa.Array:
        """Loose values and blocks as one list of items for each group."""
        values, owners, lowest, lowest_ids = self._split(
            owners.gathered(values), owners, 2 * self.k
        )
        if not len(blocks) and not len(lowest):
            return cols.from_list_parts(owners.offsets, doubles(values))
        holders = Grouping(np.concatenate([lowest_ids, block_ids]), owners.count)
        order = holders.gathered(np.arange(len(holders.ids)))
        blocks, levels = np.vstack([lowest, blocks]), np.append(np.zeros(len(lowest), int), levels)
        loose = read_only(values), owners.offsets
        offsets, items = _add_blocks(*loose, blocks, levels, order, holders.offsets)
        return cols.from_list_parts(offsets, doubles(items))


def _ends(lows: pa.Array, highs: pa.Array, groups: Grouping) -> Columns:
    least, greatest = Extreme((DOUBLE,), greatest=False), Extreme((DOUBLE,), greatest=True)
    return [*least.merge([lows], groups), *greatest.merge([highs], groups)]


def _leading(counts: Vector, lengths: Vector) -> Vector:
    """Flags the first so many items of lists that lie end to end."""
    return np.repeat(
        np.tile([True, False], len(counts)), np.column_stack([counts, lengths - counts]).ravel()
    )


def _thinned(rows: Vector, k: int) -> Vector:
    """k evenly spaced items of each row, once sorted. The first is by hash, so reruns agree."""
    rows.sort(axis=1)
    stride = rows.shape[1] // k
    sample = rows[:, :: max(rows.shape[1] // 16, 1)].view(np.uint64)
    mixed = sample.sum(axis=1) + np.arange(len(rows), dtype=np.uint64)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD
    firsts = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD >> np.uint64(65 - stride.bit_length())
    thinned: Vector = rows.reshape(-1, k, stride)[np.arange(len(rows)), :, firsts]
    return thinned


@kernel
def _add_blocks(
    loose: Vector, loose_offsets: Vector,
    blocks: Vector, levels: Vector, order: Vector, offsets: Vector,
) -> tuple[Vector, Vector]:  # fmt: skip
    """Binary addition: two blocks of a level become one of the next. The blocks are used up."""
    k = blocks.shape[1]
    ends, items = np.zeros(len(offsets), np.int64), np.empty(len(loose) + blocks.size)
    held, merged = np.full(_COUNT_BITS, -1), np.empty(2 * k)
    for group in range(len(offsets) - 1):
        height = 0
        for block in order[offsets[group] : offsets[group + 1]]:
            level = levels[block]
            while held[level] >= 0:
                _merge_and_halve(blocks[held[level]], blocks[block], merged, block + level)
                held[level], level = -1, level + 1
            held[level], height = block, max(height, level + 1)
        end = ends[group]
        for at in range(loose_offsets[group], loose_offsets[group + 1]):
            items[end], end = loose[at], end + 1
        for level in range(height):
            for at in range(k if held[level] >= 0 else 0):
                items[end], end = blocks[held[level], at], end + 1
            held[level] = -1
        ends[group + 1] = end
    return ends, items[: ends[-1]].copy()


@inline_kernel
def _merge_and_halve(other: Vector, block: Vector, merged: Vector, salt: int) -> None:
    """Every other item of the two goes to `block`. Which half is by hash, so reruns agree."""
    k, mine, theirs = len(block), 0, 0
    for at in range(2 * k):
        first, second = block[min(mine, k - 1)], other[min(theirs, k - 1)]
        is_mine = (theirs == k) | ((mine < k) & (first <= second))
        merged[at] = first if is_mine else second
        mine, theirs = mine + is_mine, theirs + (not is_mine)
    mixed = (load_word(merged, 8 * k) + np.uint64(salt)) * _SPREAD
    half = np.int64((mixed ^ mixed >> np.uint64(32)) * _SPREAD >> np.uint64(63))
    for at in range(k):
        block[at] = merged[2 * at + half]
