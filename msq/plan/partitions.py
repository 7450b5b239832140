"""Cuts hash buckets, or whole runs, into shares of about equal size."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from msq.plan.physical import BUCKET_BITS
from msq.plan.runs import Run, StageOutput
from segments.kernel import Vector


def even_spans(weights: Vector, count: int) -> list[range]:
    """At most `count` runs of neighbours, of about equal weight. A heavy item stands alone."""
    if count <= 1 or len(weights) <= 1 or not weights.any():
        return [range(len(weights))]
    share = weights.sum() / count
    span_of = np.minimum((np.cumsum(weights) - weights / 2) // share, count - 1)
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
