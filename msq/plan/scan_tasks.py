"""Shares out what a plan's leaves read, after pruning."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from ingest.external import External
from msq.plan import ranges
from msq.plan.conditions import condition_of, condition_on
from msq.plan.estimates import estimated_rows_in
from msq.plan.expr import conjuncts
from msq.plan.flow import Flow, Sizing, stand_in
from msq.plan.nodes import Scan, Series, Values
from msq.plan.physical import (
    FileInput,
    FilterId,
    Input,
    Pipeline,
    SegmentInput,
    SegmentRows,
    key_filter_of,
)
from msq.plan.runs import MAX_LISTED_KEYS, KeySummary
from msq.settings import Settings
from segments.conditions import ALWAYS, AllOf, Condition, Range, Within
from segments.metadata import SegmentOutline
from segments.packing import BLOCK_ROWS
from segments.table.snapshot import Snapshot

_FEW_BLOCKS = 32  # Reading so many takes about as long as starting another task.
_FILE_TASK_BYTES = 16 << 20  # Parsing is dear, so even a small file is worth sharing out.
_SEGMENT_COST_ROWS = 1 << 12  # Opening a segment takes as long as reading this many rows.


@dataclass
class ScanLog:
    """What a statement's scans have read. A table that is scanned twice counts once."""

    segments_in: dict[tuple[str, int], int] = field(default_factory=dict)
    segments_read: set[str] = field(default_factory=set)
    warnings: dict[str, None] = field(default_factory=dict)
    values: int = 0  # Rows times columns, before any filter.


def scan_flow(
    scan: Scan,
    summaries: Mapping[FilterId, KeySummary],
    sizing: Sizing,
    settings: Settings,
    log: ScanLog,
) -> Flow:
    condition: Condition = ALWAYS
    if settings.use_pruning or settings.use_indexes:
        condition = condition_of(scan.predicate, scan.reads)
        parts = condition.parts if isinstance(condition, AllOf) else (condition,)
        if by_keys := [each for each in _key_conditions(scan, summaries) if each != ALWAYS]:
            condition = AllOf((*parts, *by_keys))
    pruning = condition if settings.use_pruning else ALWAYS
    if isinstance(scan.origin, External):
        log.warnings.update(dict.fromkeys(scan.origin.warnings))
        log.values += scan.origin.estimated_rows * len(scan.reads)
        return _file_flow(scan, scan.origin, pruning, sizing)
    table, kept = scan.origin, scan.origin.outlines(pruning)
    known = log.segments_in.get((table.name, table.version), 0)
    log.segments_in[table.name, table.version] = max(known, table.segment_count)
    log.segments_read.update(segment.path for segment in kept)
    log.values += sum(segment.rows for segment in kept) * len(scan.reads)
    return _segment_flow(scan, table, kept, condition if settings.use_indexes else ALWAYS, sizing)


def _key_conditions(scan: Scan, summaries: Mapping[FilterId, KeySummary]) -> Iterator[Condition]:
    """What the keys of joins' build sides say about the rows that can match them."""
    for name, key in filter(None, map(key_filter_of, conjuncts(scan.predicate))):
        if summaries[name].known:
            yield condition_on(key, _ranges_of(summaries[name]), scan.reads)


def _ranges_of(summary: KeySummary) -> tuple[Range, ...]:
    points = ranges.points(summary.values)
    if not points or (summary.exact and len(points) <= MAX_LISTED_KEYS):
        return points
    return (Range(points[0].low, points[-1].high),)


def _file_flow(scan: Scan, files: External, condition: Condition, sizing: Sizing) -> Flow:
    by_bytes = min(files.estimated_bytes // _FILE_TASK_BYTES, 4 * sizing.workers)
    splits = files.splits(max(sizing.scan_tasks(files.estimated_rows), by_bytes), condition)
    label = f"read {files.describe()}"
    inputs: list[Input] = [FileInput(s, scan.reads, scan.fields, scan.predicate) for s in splits]
    inputs = inputs or [stand_in(scan.fields)]
    return Flow(tuple(Pipeline(label, part) for part in inputs), scan.fields)


def _segment_flow(
    scan: Scan, table: Snapshot, kept: list[SegmentOutline], condition: Condition, sizing: Sizing
) -> Flow:
    columns = {r.source: table.by_name[r.source] for r in scan.reads if r.source in table.by_name}
    whole = SegmentInput(
        table.store, (), columns, scan.reads, scan.fields, scan.predicate, condition
    )
    label = f"scan {table.name}: {len(kept):,} of {table.segment_count:,} segments"
    shares = _shares(kept, sizing, _finds_few_blocks(table, condition))
    lines = tuple(Pipeline(label, replace(whole, pieces=part)) for part in shares)
    return Flow(lines, scan.fields, table=table)


def _finds_few_blocks(table: Snapshot, condition: Condition) -> bool:
    """Whether it asks for few rows by the column that segments are sorted by."""
    layout = table.definition.layout
    for test in condition.parts if isinstance(condition, AllOf) else (condition,):
        if not isinstance(test, Within) or test.null or test.column not in table.by_name:
            continue
        leads = layout and layout.sort_columns[:1] == (table.by_name[test.column].id,)
        if leads and len(test.ranges) <= _FEW_BLOCKS:
            rows = (estimated_rows_in(table, test.column, span) for span in test.ranges)
            return sum(max(each, BLOCK_ROWS) for each in rows) <= _FEW_BLOCKS * BLOCK_ROWS
    return False


def _shares(
    segments: list[SegmentOutline], sizing: Sizing, keep_whole: bool
) -> list[tuple[SegmentRows, ...]]:
    """Consecutive rows of about equal cost, cut at the edges of blocks or of segments."""
    fixed, unit = _SEGMENT_COST_ROWS, sys.maxsize if keep_whole else BLOCK_ROWS
    if sizing.rows_per_task:
        fixed, unit = 0, 1
    cost = sum(segment.rows + fixed for segment in segments)
    count = sizing.scan_tasks(cost)
    shares: list[list[SegmentRows]] = [[]]
    spent = 0
    for segment in segments:
        start = 0
        while start < segment.rows:
            room = cost * len(shares) // count - spent
            if room <= 0:
                shares.append([])
                continue
            stop = min(start + -(-room // unit) * unit, segment.rows)
            rows = range(start, stop)
            shares[-1].append(SegmentRows(segment.path, segment.size, segment.rows, rows))
            spent += stop - start + (0 if start else fixed)
            start = stop
    return [tuple(share) for share in shares if share] or [()]


def constant_flow(leaf: Values | Series, sizing: Sizing) -> Flow:
    rows = leaf.batch.rows if isinstance(leaf, Values) else len(leaf.numbers)
    count = sizing.scan_tasks(rows)
    ends = pairwise(rows * part // count for part in range(count + 1))
    if isinstance(leaf, Series):
        label = f"generate {rows:,} rows"
        lines = [Pipeline(label, replace(leaf, numbers=leaf.numbers[a:b])) for a, b in ends]
    else:
        label = f"values: {rows:,} rows"
        lines = [Pipeline(label, replace(leaf, batch=leaf.batch.slice(a, b))) for a, b in ends]
    return Flow(tuple(lines), leaf.fields)
