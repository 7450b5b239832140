"""Regrouping a stream of batches into larger ones."""

from collections.abc import Iterable, Iterator

from segments.batch import Batch


def groups_of(batches: Iterable[Batch], rows: float, size: float) -> Iterator[list[Batch]]:
    """Consecutive batches, until they reach so many rows or bytes."""
    held: list[Batch] = []
    held_rows = held_bytes = 0
    for batch in batches:
        if not batch.rows:
            continue
        held.append(batch)
        held_rows, held_bytes = held_rows + batch.rows, held_bytes + batch.nbytes
        if held_rows >= rows or held_bytes >= size:
            yield held
            held, held_rows, held_bytes = [], 0, 0
    if held:
        yield held


def coalesced(batches: Iterable[Batch], rows: float, size: float) -> Iterator[Batch]:
    return map(Batch.concat, groups_of(batches, rows, size))
