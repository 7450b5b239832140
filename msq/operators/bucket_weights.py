"""Adds up rows by the hash of their keys, which bounds every group's total at little cost."""

from collections.abc import Iterator

import numpy as np

from segments import columns as cols
from segments.batch import Batch
from segments.kernel import Vector, leaf_kernel

_TRIAL_ROWS_PER_BUCKET = 3
_EXACT = 2.0**53
_MARGIN = 1.5  # Chance alone does not lift a bucket so far above others that it has lifted.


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
        if is_trial and heaviest(totals, wanted) is None:
            return None
        rows += batch.rows
    return totals


def heaviest(totals: Vector, wanted: int) -> tuple[list[int], float] | None:
    """Buckets that are likely to hold the `wanted` heaviest groups, and the most of any other."""
    count = min(3 * wanted + 200, len(totals) - 1)
    ordered = np.sort(totals)
    bound, usual = float(ordered[-count - 1]), ordered[len(totals) // 2]
    # A bucket holds about the usual total beside its heaviest group.
    if count < wanted or ordered[-wanted] - usual <= _MARGIN * bound or bound >= _EXACT:
        return None
    return np.flatnonzero(totals > bound).tolist(), bound


@leaf_kernel
def _add_weights(buckets: Vector, weights: Vector, totals: Vector) -> None:
    for row in range(len(buckets)):
        totals[np.uint64(buckets[row])] += max(weights[row], 0) if len(weights) else 1
