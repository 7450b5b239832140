"""Spares a shuffle where a table's segments each hold their own range of one of the keys.

Each task then scans one range of that key. The scan's filter makes that exact, so the segments'
bounds decide only whether it is quick.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from msq.plan.conditions import condition_of
from msq.plan.expr import Call, Column, Expr, Literal, conjunction
from msq.plan.flow import Flow, Sizing
from msq.plan.nodes import Filter, Project, Read, Unnest
from msq.plan.physical import HashJoin, PartialAggregate, Pipeline, SegmentInput, SegmentRows, Step
from segments import columns as cols
from segments.conditions import AllOf
from segments.table.facts import PATH
from segments.table.snapshot import Snapshot
from segments.types import BIGINT, BOOLEAN, DATE, TIMESTAMP, VARCHAR

_CUT_TYPES = (BIGINT, DATE, TIMESTAMP, VARCHAR)
_MOST_READS = 1.25  # Of a row, on average.
_MOST_SKEW = 1.5  # The largest task, against a worker's share.
_MOST_GROWTH = 4  # The same, against the tasks that the scan would have had.


class _Segment(NamedTuple):
    whole: SegmentRows
    low: Any
    high: Any


def by_local_key(flow: Flow, keys: Sequence[Expr], sizing: Sizing) -> Flow | None:
    """The same rows with equal keys in one task, if the scan that gives them can be cut so."""
    line, count = flow.pipelines[0], len(flow.pipelines)
    if flow.table is None or count == 1 or not isinstance(scan := line.input, SegmentInput):
        return None
    largest = min(_MOST_SKEW / min(count, sizing.workers), _MOST_GROWTH / count)
    for read in _reads_behind(keys, line.steps, scan.reads):
        segments = _bounded_segments(flow, flow.table, read.source)
        cuts = _cuts(segments, count)
        if cuts and _is_quick(segments, cuts, largest):
            label = f"{line.label}, a range of {read.source} for each task"
            parts = _parts(scan, read, segments, cuts)
            lines = tuple(Pipeline(label, part, line.steps) for part in parts)
            return Flow(lines, flow.fields, flow.table_bytes)
    return None


def _reads_behind(keys: Sequence[Expr], steps: Sequence[Step], reads: Sequence[Read]) -> list[Read]:
    """The keys that come straight from the scan, through steps that any share of rows may pass."""
    for step in reversed(steps):
        match step:
            case Project(_, outputs):
                keys = [output.expr for output in outputs if output.column in keys]
            case PartialAggregate(node):
                keys = [key.expr for key in node.keys if key.column in keys]
            case HashJoin(join):
                keys = [key for key in keys if key in join.left.fields]
            case Filter(source) | Unnest(source):
                keys = [key for key in keys if key in source.fields]
            case _:
                return []
    return [read for read in reads if read.column in keys and read.column.type in _CUT_TYPES]


def _bounded_segments(flow: Flow, table: Snapshot, name: str) -> list[_Segment]:
    """Those that the flow scans, in its order; none if a NULL or an unknown bound is among them."""
    scans = (line.input for line in flow.pipelines if isinstance(line.input, SegmentInput))
    pieces = {piece.path: piece for scan in scans for piece in scan.pieces}
    zones, rows = table.zones(name), table.contents.find(pieces)
    if zones is None or zones.may_hold_null[rows].any():
        return []
    facts = [cols.take(fact, rows) for fact in (table.contents.column(PATH), zones.low, zones.high)]
    if any(fact.null_count for fact in facts):
        return []
    bounds = {path: ends for path, *ends in zip(*map(cols.to_values, facts), strict=True)}
    return [
        _Segment(replace(piece, rows=range(piece.total_rows)), *bounds[path])
        for path, piece in pieces.items()
    ]


def _cuts(segments: Sequence[_Segment], count: int) -> list[Any]:
    """Values at which segments start, with about as many rows between each two."""
    ordered = sorted(segments, key=lambda segment: segment.low)
    ends = list(accumulate(segment.whole.total_rows for segment in ordered))
    cuts, reached = [], 0
    for (before, segment), rows in zip(pairwise(ordered), ends, strict=False):
        middle = (rows + segment.whole.total_rows // 2) * count // ends[-1]
        if middle > reached and segment.low > before.low:
            cuts.append(segment.low)
            reached = middle
    return cuts


def _is_quick(segments: Sequence[_Segment], cuts: Sequence[Any], largest: float) -> bool:
    """Whether few rows are read twice, and no task has more than that share of them.

    A segment that only ends at a cut adds few rows to the range after it.
    """
    total, read = sum(segment.whole.total_rows for segment in segments), 0
    loads = [0] * (len(cuts) + 1)
    for whole, low, high in segments:
        first = bisect_right(cuts, low)
        for part in range(first, max(bisect_left(cuts, high), first) + 1):
            loads[part] += whole.total_rows
            read += whole.total_rows
        if read > _MOST_READS * total:
            return False
    return max(loads) <= largest * total


def _parts(
    scan: SegmentInput, read: Read, segments: Sequence[_Segment], cuts: Sequence[Any]
) -> Iterator[SegmentInput]:
    pieces: list[list[SegmentRows]] = [[] for _ in range(len(cuts) + 1)]
    for whole, low, high in segments:
        for part in range(bisect_right(cuts, low), bisect_right(cuts, high) + 1):
            pieces[part].append(whole)
    known = scan.condition.parts if isinstance(scan.condition, AllOf) else (scan.condition,)
    for share, ends in zip(pieces, pairwise([None, *cuts, None]), strict=True):
        within = _between(read.column, *ends)
        yield replace(
            scan,
            pieces=tuple(share),
            predicate=conjunction([within, scan.predicate]),
            condition=AllOf((*known, condition_of(within, [read]))),
        )


def _between(column: Column, low: Any, high: Any) -> Expr:
    return conjunction(
        Call(operator, (column, Literal(end, column.type)), BOOLEAN)
        for operator, end in ((">=", low), ("<", high))
        if end is not None
    )
