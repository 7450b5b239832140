"""Quantile sketches.

A sketch of n values holds n mod 2k of them as they are. Each set bit of n div 2k is a level with a
sorted block of k items, which stand for 2^(bit + 1) values each. A state is the items in that
order, then n, the least value and the greatest. The blocks of all groups are compacted together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from msq.functions.aggregates import blobs
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.lists import sorted_lists
from msq.functions.aggregates.picks import Extreme
from msq.functions.aggregates.reduction import Columns, Reduction
from msq.functions.aggregates.sums import doubles, integers, small_sums
from msq.functions.operands import only_where
from msq.functions.sketches.library import rewritten
from msq.functions.sketches.types import QUANTILES
from segments import columns as cols
from segments.kernel import Vector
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
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sketches:
    """A column of sketches, each with its own k."""

    k: Vector
    items: pa.Array
    n: Vector
    low: pa.Array
    high: pa.Array

    @cached_property
    def values(self) -> Vector:
        return cols.numbers(cols.list_parts(self.items)[1])

    @cached_property
    def owners(self) -> Grouping:
        return Grouping.of_lengths(np.diff(cols.offsets_of(self.items)))

    @cached_property
    def blocks(self) -> tuple[Vector, ...]:
        """Each block's sketch and level."""
        patterns = self.n // (2 * self.k)
        tall = np.flatnonzero(patterns)
        levels = np.arange(int(patterns.max(initial=0)).bit_length())
        rows, levels = np.nonzero(patterns[tall, None] >> levels & 1)
        return tall[rows], levels

    @cached_property
    def in_block(self) -> Vector:
        loose = self.n % (2 * self.k)
        return ~_leading(loose, np.diff(cols.offsets_of(self.items)))

    @cached_property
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
    reader.require((heads["family"] == _FAMILY) & (k > 1) & (k & (k - 1) == 0) & (n >> 48 == 0))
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
        counts, loose = np.divmod(known.sizes, width)
        is_loose = _leading(loose, known.sizes)
        blocks = _thinned(gathered[~is_loose].reshape(-1, width), self.k)
        owners, block_ids = Grouping.of_lengths(loose), Grouping.of_lengths(counts).ids
        levels = np.full(len(blocks), _SKIPPED_LEVELS)
        items = self._compacted(gathered[is_loose], owners, blocks, block_ids, levels)
        filled, ends = known.sizes > 0, np.zeros((2, known.count))
        for end, pick in zip(ends, (np.minimum, np.maximum), strict=True):
            end[filled] = pick.reduceat(gathered, known.offsets[:-1][filled])
        return [items, integers(known.sizes), *(doubles(end, filled) for end in ends)]

    def merge(self, states: Columns, groups: Grouping) -> Columns:
        return self._merged(self.sketches(*states), groups)

    def _merged(self, parts: Sketches, groups: Grouping) -> Columns:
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

    def _compacted(
        self, values: Vector, owners: Grouping, blocks: Vector, block_ids: Vector, levels: Vector
    ) -> pa.Array:
        """Loose values and blocks as one list of items for each group, by binary addition."""
        values, sizes = owners.gathered(values), owners.sizes
        if not len(blocks) and sizes.max(initial=0) < 2 * self.k:
            return cols.from_list_parts(owners.offsets, doubles(values))
        pairs, loose = np.divmod(sizes, 2 * self.k)
        full = ~_leading(loose, sizes)
        kept, kept_ids = [values[~full]], [Grouping.of_lengths(loose).ids]
        carried = values[full]
        level = 0
        while len(carried) or level <= levels.max(initial=-1):
            here = levels == level
            stack = np.concatenate(
                [_thinned(carried.reshape(-1, 2 * self.k), self.k), blocks[here]]
            )
            holders = Grouping(
                np.concatenate([Grouping.of_lengths(pairs).ids, block_ids[here]]), owners.count
            )
            pairs, odd = np.divmod(holders.sizes, 2)
            order, stays = holders.gathered(np.arange(len(stack))), _leading(odd, holders.sizes)
            kept.append(stack[order[stays]].ravel())
            kept_ids.append(Grouping.of_lengths(odd * self.k).ids)
            carried, level = stack[order[~stays]], level + 1
        result = Grouping(np.concatenate(kept_ids), owners.count)
        return cols.from_list_parts(result.offsets, doubles(result.gathered(np.concatenate(kept))))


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
    mixed = rows.view(np.uint64).sum(axis=1) + np.arange(len(rows), dtype=np.uint64)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD
    firsts = (mixed ^ (mixed >> np.uint64(32))) * _SPREAD >> np.uint64(65 - stride.bit_length())
    thinned: Vector = rows.reshape(-1, k, stride)[np.arange(len(rows)), :, firsts]
    return thinned
