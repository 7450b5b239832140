"""Regrouping a stream of batches into larger ones."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

from segments.batch import Batch


def groups_of(batches: Iterable[Batch], rows: float, size: float) -> Iterator[list[Batch]]:
    """Consecutive batches, until they reach so many rows or bytes."""
    held: list[Batch] = []
    held_rows = held_bytes = 0
    for batch in batches:
        if not batch.rows:
            continue
        if held and batch.rows >= rows:  # Joining it to others would only cost a copy.
            yield held
            held, held_rows, held_bytes = [], 0, 0
        held.append(batch)
        held_rows += batch.rows
        if held_rows >= rows or (held_bytes := held_bytes + batch.nbytes) >= size:
            yield held
            held, held_rows, held_bytes = [], 0, 0
    if held:
        yield held


def held_if_within(batches: Iterable[Batch], size: float) -> list[Batch] | Iterator[Batch]:
    """All of the batches: as a list if they take about so many bytes or fewer, else as a stream."""
    groups = groups_of(batches, math.inf, size)
    first, second = next(groups, []), next(groups, None)
    if second is None:
        return first
    # A list's iterator lets go of it at its end, as `chain` does not of its arguments.
    return chain(iter(first), iter(second), chain.from_iterable(groups))


def coalesced(batches: Iterable[Batch], rows: float, size: float) -> Iterator[Batch]:
    return map(Batch.concat, groups_of(batches, rows, size))
