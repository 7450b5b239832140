"""Adds up rows by the hash of their keys, which bounds every group's total at little cost."""

from collections.abc import Iterator

import numpy as np

from segments import columns as cols
from segments.batch import Batch
from segments.kernel import Vector, leaf_kernel

_TRIAL_ROWS_PER_BUCKET = 3
_STANDS_OUT = 8  # Times the mean. Chance alone does not lift a bucket so high.


def bucket_weights(bits: int, wanted: int, batches: Iterator[Batch], name: str) -> Vector | None:
    """Each batch has the bucket, and perhaps a weight, of which only a positive one counts.

    None, and soon, unless the `wanted` heaviest buckets stand out among the first rows.
    """
    totals, rows = np.zeros(1 << bits), 0
    for batch in batches:
        buckets, *weights = batch.columns.values()
        amounts = weights[0].fill_null(0) if weights else buckets[:0]
        _add_weights(cols.numbers(buckets), cols.numbers(amounts), totals)
        is_trial = rows < _TRIAL_ROWS_PER_BUCKET * len(totals) <= rows + batch.rows
        if is_trial and np.count_nonzero(totals > _STANDS_OUT * totals.mean()) < wanted:
            return None
        rows += batch.rows
    return totals


@leaf_kernel
def _add_weights(buckets: Vector, weights: Vector, totals: Vector) -> None:
    for row in range(len(buckets)):
        totals[np.uint64(buckets[row])] += max(weights[row], 0) if len(weights) else 1
