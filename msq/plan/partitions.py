"""Cuts a shuffle's measured output into the shares that the next stage's tasks read."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from msq.plan.expr import Column, SortKey
from msq.plan.physical import BUCKET_BITS, CHUNK, Cut, KeyRange
from msq.plan.runs import SAMPLE_POSITION, SAMPLE_RUN, SAMPLE_WEIGHT, Run, StageOutput, TaskOutput
from segments import columns as cols
from segments.batch import Batch
from segments.kernel import Vector
from segments.sorting import sort_order

# Bytes in memory. Writing a segment holds a few copies of one column at a time.
MAX_SEGMENT_BYTES = 4 << 30
MAX_SEGMENT_COLUMN_BYTES = 512 << 20


def key_names(keys: Sequence[SortKey]) -> list[str]:
    return [key.expr.name for key in keys if isinstance(key.expr, Column)]


def order_by(batch: Batch, keys: Sequence[SortKey]) -> Vector:
    return sort_order(
        [batch[name] for name in key_names(keys)],
        batch.rows,
        [key.descending for key in keys],
        [key.nulls_first for key in keys],
    )


def even_spans(weights: Vector, count: int) -> list[range]:
    """At most `count` runs of neighbours, of about equal weight. A heavy item stands alone."""
    if count <= 1 or len(weights) <= 1 or not weights.any():
        return [range(len(weights))]
    share = weights.sum() / count
    span_of = (np.cumsum(weights) - weights / 2) // share
    heavy = weights > share
    edges = np.flatnonzero((span_of[1:] != span_of[:-1]) | heavy[1:] | heavy[:-1]) + 1
    return [range(*ends) for ends in pairwise([0, *edges.tolist(), len(weights)])]


def split_runs(runs: Sequence[Run], count: int) -> list[tuple[Run, ...]]:
    spans = even_spans(np.array([run.rows for run in runs]), count)
    return [tuple(runs[span.start : span.stop]) for span in spans]


def bucket_bytes(output: StageOutput) -> Vector:
    rows = np.zeros(1 << BUCKET_BITS)
    for task in output.tasks:
        if task.bucket_rows is not None:
            rows += task.bucket_rows
    return rows * (max(output.bytes / max(output.rows, 1), 1))


class Sample:
    """The merged, sorted key samples of a range shuffle's runs."""

    def __init__(self, tasks: Sequence[TaskOutput], keys: tuple[SortKey, ...]) -> None:
        numbered = [
            sample.with_columns(
                {SAMPLE_RUN: cols.from_numbers(np.full(sample.rows, run), pa.int64())}
            )
            for run, sample in enumerate(sample for task in tasks for sample in task.samples)
        ]
        merged = Batch.concat(numbered)
        self._keys = keys
        self.rows = merged.take(order_by(merged, keys))

    def cuts(self, shares: Sequence[float], within: range | None = None) -> list[Cut]:
        """The cuts that leave each of these shares of the rows below them."""
        within = range(self.rows.rows) if within is None else within
        if not within:
            return []
        weights = cols.numbers(self.rows[SAMPLE_WEIGHT])[within.start : within.stop]
        middles = np.cumsum(weights) - weights / 2
        at = np.minimum(middles.searchsorted(np.array(shares) * weights.sum()), len(within) - 1)
        chosen = self.rows.take(at + within.start)
        names = [SAMPLE_RUN, SAMPLE_POSITION, *key_names(self._keys)]
        return [
            Cut(tuple(key), int(run), int(position))
            for run, position, *key in zip(*(cols.to_values(chosen[n]) for n in names), strict=True)
        ]


def key_ranges(
    tasks: Sequence[TaskOutput], keys: tuple[SortKey, ...], count: int
) -> list[KeyRange]:
    cuts: list[Cut] = []
    if count > 1 and any(task.samples for task in tasks):
        cuts = Sample(tasks, keys).cuts([part / count for part in range(1, count)])
    return [KeyRange(keys, low, high) for low, high in pairwise([None, *cuts, None])]


@dataclass(frozen=True, slots=True)
class SegmentPartition:
    """Several whole chunks, or a part of one, and how many segments each chunk becomes."""

    share: KeyRange
    segments: tuple[int, ...]


def segment_partitions(
    output: StageOutput, keys: tuple[SortKey, ...], rows_per_segment: int, task_rows: int
) -> list[SegmentPartition]:
    """Every task gets whole segments, so the writer can make them exactly equal."""
    chunk_rows = sum((task.chunk_rows for task in output.tasks), Counter[int]())
    column_bytes = sum((task.column_bytes for task in output.tasks), Counter[str]())
    widest = max(column_bytes.values(), default=0)
    segments_for_bytes = max(output.bytes / MAX_SEGMENT_BYTES, widest / MAX_SEGMENT_COLUMN_BYTES)
    sample: Sample | None = None
    starts: list[tuple[Cut, list[int]]] = []
    room = 0
    for chunk, rows in sorted(chunk_rows.items()):
        by_bytes = math.ceil(segments_for_bytes * rows / output.rows)
        segments = min(max(int(rows / rows_per_segment + 0.5), by_bytes, 1), rows)
        parts = min(segments, max(round(rows / task_rows), by_bytes))
        if parts <= 1 and rows <= room:
            starts[-1][1].append(segments)
            room -= rows
            continue
        counts, cuts = [segments], list[Cut]()
        if parts > 1:
            sample = sample or Sample(output.tasks, keys)
            counts, cuts = _split_chunk(sample, chunk, segments, parts)
        starts += zip([Cut((chunk,)), *cuts], ([count] for count in counts), strict=True)
        room = task_rows - rows if parts <= 1 else 0
    ends = [*(cut for cut, _ in starts[1:]), None]
    return [
        SegmentPartition(KeyRange(keys, low, high), tuple(counts))
        for (low, counts), high in zip(starts, ends, strict=False)
    ]


def _split_chunk(
    sample: Sample, chunk: int, segments: int, parts: int
) -> tuple[list[int], list[Cut]]:
    edges = [segments * part // parts for part in range(parts + 1)]
    chunks = cols.numbers(sample.rows[CHUNK.name])
    within = range(chunks.searchsorted(chunk), chunks.searchsorted(chunk, "right"))
    cuts = sample.cuts([edge / segments for edge in edges[1:-1]], within)
    return ([high - low for low, high in pairwise(edges)], cuts) if cuts else ([segments], [])
