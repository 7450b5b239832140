"""Which node suits a task: the one whose disk already holds most of its input."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from msq.plan.physical import Pipeline, RunInput, SegmentInput
from msq.plan.runs import RunFile

_STRETCH_ROWS = 1 << 18  # Tasks may share a segment, so each stretch of it has its own home.
_RUNS_SEEN = 16
_REMEMBERED = 200_000


class Homes:
    """A node caches the segments that it reads from S3, so their last reader is remembered."""

    def __init__(self) -> None:
        self._readers: dict[tuple[str, int], str] = {}
        self._lock = threading.Lock()

    def of(self, pipeline: Pipeline) -> str | None:
        if isinstance(rows := pipeline.input, RunInput):
            return _sole_holder(rows)
        nodes = Counter(map(self._readers.get, _cached_stretches(pipeline)))
        return max(nodes, key=nodes.__getitem__, default=None)

    def ran(self, pipeline: Pipeline, node: str) -> None:
        with self._lock:
            if len(self._readers) > _REMEMBERED:
                self._readers.clear()
            self._readers.update(dict.fromkeys(_cached_stretches(pipeline), node))


def _sole_holder(rows: RunInput) -> str | None:
    """A share of every run has no home: all of its stage's tasks would want the same node."""
    if rows.share is not None and (rows.numbers is None or len(rows.numbers) == len(rows.runs)):
        return None
    nodes = (
        run.data.node
        for _, run in islice(rows.numbered(), _RUNS_SEEN)
        if isinstance(run.data, RunFile)
    )
    first = next(nodes, None)
    return first if all(node == first for node in nodes) else None


def _cached_stretches(pipeline: Pipeline) -> Iterator[tuple[str, int]]:
    if isinstance(scan := pipeline.input, SegmentInput) and not scan.store.is_local:
        for piece in scan.pieces:
            # A stretch that two tasks share counts as that of the one with its first row.
            first = -(-piece.rows.start // _STRETCH_ROWS)
            last = (piece.rows.stop - 1) // _STRETCH_ROWS
            yield from ((piece.path, stretch) for stretch in range(min(first, last), last + 1))
