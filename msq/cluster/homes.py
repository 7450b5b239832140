"""Which node suits a task: the one whose disk already holds most of its input."""

from __future__ import annotations

from collections import Counter
from itertools import islice

from msq.plan.physical import Pipeline, RunInput, SegmentInput, SegmentRows
from msq.plan.runs import RunFile

_RUNS_SEEN = 16
_READS_REMEMBERED = 32  # Of each segment.
_SEGMENTS_REMEMBERED = 100_000


class Homes:
    """A node caches what it reads of segments on S3, so who read which rows is remembered."""

    def __init__(self) -> None:
        self._readers: dict[str, dict[range, str]] = {}

    def of(self, pipeline: Pipeline) -> str | None:
        if isinstance(pipeline.input, RunInput):
            return _sole_holder(pipeline.input)
        held = Counter[str]()
        for piece in _cached_pieces(pipeline):
            for rows, node in self._readers.get(piece.path, {}).items():
                held[node] += len(
                    range(max(rows.start, piece.rows.start), min(rows.stop, piece.rows.stop))
                )
        return max(+held, key=held.__getitem__, default=None)

    def ran(self, pipeline: Pipeline, node: str) -> None:
        if len(self._readers) > _SEGMENTS_REMEMBERED:
            self._readers = {}
        for piece in _cached_pieces(pipeline):
            # Made anew, as other statements' threads may be reading the old one.
            earlier = list(self._readers.get(piece.path, {}).items())[-_READS_REMEMBERED:]
            self._readers[piece.path] = dict([*earlier, (piece.rows, node)])


def _cached_pieces(pipeline: Pipeline) -> tuple[SegmentRows, ...]:
    scan = pipeline.input
    return scan.pieces if isinstance(scan, SegmentInput) and not scan.store.is_local else ()


def _sole_holder(rows: RunInput) -> str | None:
    """A share of every run has no home: all of its stage's tasks would want the same node."""
    if rows.share is not None and (rows.numbers is None or len(rows.numbers) == len(rows.runs)):
        return None
    files = (run.data for _, run in islice(rows.numbered(), _RUNS_SEEN))
    nodes = {file.node for file in files if isinstance(file, RunFile)}
    return nodes.pop() if len(nodes) == 1 else None
