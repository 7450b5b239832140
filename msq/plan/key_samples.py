"""A range shuffle's sample: how a run is sampled, and the cuts that the merged samples give."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from msq.plan.expr import Column, SortKey
from msq.plan.physical import Cut, KeyRange, RangeShuffle, RunInput
from msq.plan.runs import TaskOutput
from segments import columns as cols
from segments.batch import Batch
from segments.kernel import Vector
from segments.sorting import sort_order

# The columns of a sample, beside the keys.
_POSITION = "#position"
_WEIGHT = "#weight"

_SAMPLES_PER_PARTITION = 4096
_FEWEST_SAMPLES = 64  # For each partition, even if the whole then passes the size below.
_STAGE_SAMPLE_BYTES = 48 << 20


def key_names(keys: Sequence[SortKey]) -> list[str]:
    return [key.expr.name for key in keys if isinstance(key.expr, Column)]


def order_by(batch: Batch, keys: Sequence[SortKey]) -> Vector:
    return sort_order(
        [batch[name] for name in key_names(keys)],
        batch.rows,
        [key.descending for key in keys],
        [key.nulls_first for key in keys],
    )


def sampled_positions(
    rows: int, run_bytes: int, key_bytes: int, shuffle: RangeShuffle, seed: str
) -> dict[str, Vector]:
    """Every n-th row of a run, between its first and its last, which weigh nothing."""
    partition_rows = min(shuffle.partition_rows, shuffle.partition_bytes * rows // (run_bytes or 1))
    affordable = _STAGE_SAMPLE_BYTES // (key_bytes // rows + 16)
    sparse = min(shuffle.expected_rows // (affordable or 1), partition_rows // _FEWEST_SAMPLES)
    stride = max(partition_rows // _SAMPLES_PER_PARTITION, sparse, 1)
    # Each run starts its stride elsewhere, or the sample would lean toward the runs' first rows.
    inner = np.arange(zlib.crc32(seed.encode()) % stride, rows, stride)
    weights = np.full(len(inner) + 2, stride)
    weights[[0, -1]] = 0
    return {_POSITION: np.concatenate(([0], inner, [rows - 1])), _WEIGHT: weights}


def sample_of(keys: Batch, run_bytes: int, shuffle: RangeShuffle, seed: str) -> Batch:
    facts = sampled_positions(keys.rows, run_bytes, keys.nbytes, shuffle, seed)
    taken = keys.take(facts[_POSITION])
    columns = {name: cols.decoded(column) for name, column in taken.columns.items()}
    numbers = {name: cols.from_numbers(values, pa.int64()) for name, values in facts.items()}
    return Batch(columns | numbers, taken.rows)


class Edge(NamedTuple):
    cut: Cut | None  # None at either end.
    rank: int  # How many rows of the sample lie before it.


class Sample:
    """The samples of all runs, in the order of (keys, run, position)."""

    def __init__(self, tasks: Sequence[TaskOutput], keys: tuple[SortKey, ...]) -> None:
        self._keys = keys
        self._rows = Batch.concat([sample for task in tasks for sample in task.samples])
        self._order = order_by(self._rows, keys)
        weights = cols.numbers(self._rows[_WEIGHT])
        self._run_starts, run_ends = np.flatnonzero(weights == 0).reshape(-1, 2).T
        ranks = np.empty_like(self._order)
        ranks[self._order] = np.arange(len(ranks))
        self._firsts, self._lasts = ranks[self._run_starts], ranks[run_ends]
        self._weights = weights[self._order]
        self.start, self.end = Edge(None, 0), Edge(None, len(ranks))

    def sorted_column(self, name: str) -> Vector:
        return cols.numbers(self._rows[name])[self._order]

    def edges(self, shares: Sequence[float], within: range | None = None) -> list[Edge]:
        """Those that leave each of these shares of the rows below them."""
        within = range(self._rows.rows) if within is None else within
        if not within:
            return []
        weights = self._weights[within.start : within.stop]
        middles = np.cumsum(weights) - weights / 2
        below = np.rint(np.array(shares) * weights.sum())
        at = np.minimum(middles.searchsorted(below, "right"), len(within) - 1)
        rows = self._order[at + within.start]
        chosen, runs = self._rows.take(rows), self._run_starts.searchsorted(rows, "right") - 1
        values = (cols.to_values(chosen[name]) for name in (_POSITION, *key_names(self._keys)))
        return [
            Edge(Cut(tuple(key), run, int(position)), rank + within.start)
            for rank, run, position, *key in zip(at.tolist(), runs.tolist(), *values, strict=True)
        ]

    def slices(self, edges: Sequence[Edge]) -> int:
        """How many pieces the edges would cut the runs into."""
        ranks = np.array([edge.rank for edge in edges])
        spanned = ranks.searchsorted(self._lasts, "right") - ranks.searchsorted(
            self._firsts, "right"
        )
        return int(spanned.sum()) + len(spanned)

    def between(self, rows: RunInput, edges: Sequence[Edge]) -> Iterator[RunInput]:
        """The share between each two edges, which names the runs that can hold any of it."""
        for low, high in pairwise(edges):
            numbers = np.flatnonzero((self._lasts >= low.rank) & (self._firsts <= high.rank))
            share = KeyRange(self._keys, low.cut, high.cut)
            yield replace(rows, share=share, numbers=numbers.astype(np.int32))


def key_ranges(
    rows: RunInput, tasks: Sequence[TaskOutput], keys: tuple[SortKey, ...], count: int
) -> list[RunInput]:
    """`count` consecutive shares of about equal size."""
    if count <= 1 or not rows.runs:
        return [rows]
    sample = Sample(tasks, keys)
    inner = sample.edges([part / count for part in range(1, count)])
    return list(sample.between(rows, [sample.start, *inner, sample.end]))


def summed(chunk_rows: Sequence[Vector]) -> Vector:
    """From and to arrays of two rows: time chunks, and how many rows each has."""
    chunks, counts = np.concatenate(chunk_rows, axis=1)
    distinct, owners = np.unique(chunks, return_inverse=True)
    return np.array([distinct, np.bincount(owners, counts).astype(np.int64)])
