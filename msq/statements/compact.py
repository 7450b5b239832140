"""COMPACT TABLE: chunks that appends and corrections have splintered are written anew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from ingest.chunks import Grain
from msq.functions.aggregates import merging
from msq.plan.expr import Expr
from msq.plan.nodes import Aggregate
from msq.session import Runner, Session
from msq.sql.statements import Compact
from msq.statements.edit import editing
from msq.statements.load import time_condition
from msq.statements.outcome import Outcome
from msq.statements.rewrite import TableRows, key_order
from msq.statements.write import Write, narrowed, sort_keys_for, usual_layout
from segments.metadata import FIRST_SUBCOLUMN_ID, Entry, Layout, StoredColumn
from segments.table.snapshot import Snapshot
from segments.table.transaction import SEGMENT_NAME


def compact(statement: Compact, session: Session, runner: Runner) -> Outcome:
    rows = TableRows.of(statement.snapshot, session)
    with editing("COMPACT", statement, rows.table, [rows.plan], session, runner) as edit:
        merged_away = 0
        for layout, entries in _work(statement, session).items():
            written = edit.add(_write(rows, entries, layout, session))
            edit.removed += [entry.file for entry in entries]
            if layout.aggregators is not None:
                merged_away += sum(entry.file.rows for entry in entries) - written
        return edit.commit(0, merged_away)


def planned(statement: Compact, session: Session) -> Write:
    work = _work(statement, session)
    entries = [entry for part in work.values() for entry in part]
    layout = next(iter(work), None) or usual_layout(statement.snapshot)
    return _write(TableRows.of(statement.snapshot, session), entries, layout, session)


def _work(statement: Compact, session: Session) -> dict[Layout, list[Entry]]:
    """The segments to rewrite, by the layout that they are to have."""
    table = statement.snapshot
    work: defaultdict[Layout, list[Entry]] = defaultdict(list)
    entries = table.entries(time_condition(statement.ranges))
    for group in _overlapping(entries, statement.grain, table):
        layout = _layout(group, statement, session)
        if not _is_in_shape(group, layout, table):
            work[layout] += group
    return work


def _overlapping(
    entries: Sequence[Entry], grain: Grain | None, table: Snapshot
) -> Iterator[list[Entry]]:
    """Groups of segments whose rows may share a chunk."""
    time = table.time_column.id

    def span(entry: Entry) -> tuple[int, int]:
        if grain is None:
            return entry.file.start, entry.file.end
        times = entry.file.stats[time]
        return grain.start_of(times.low), grain.end_of(grain.start_of(times.high))

    group: list[Entry] = []
    reach = 0
    for (start, end), entry in sorted(((span(e), e) for e in entries), key=lambda pair: pair[0]):
        if group and start >= reach:
            yield group
            group = []
        reach = max(reach, end) if group else end
        group.append(entry)
    if group:
        yield group


def _layout(group: Sequence[Entry], statement: Compact, session: Session) -> Layout:
    """Unless told otherwise: the coarsest grain, and the latest clustering that there is."""
    table = statement.snapshot
    ids = {column.id for column in table.columns}
    layouts = [narrowed(entry.layout, ids) for entry in sorted(group, key=lambda e: e.created)]
    layout = next((each for each in reversed(layouts) if each.cluster_columns), layouts[-1])
    coarsest = max(group, key=lambda entry: entry.file.end - entry.file.start).layout
    grain = statement.grain or coarsest
    settings = session.settings
    cluster = layout.cluster_columns
    if statement.cluster_keys is not None:
        cluster = tuple(dict.fromkeys(table.by_name[name].id for name in statement.cluster_keys))
    sort = layout.sort_columns
    orders_anew = settings.segment_sort_order or settings.force_segment_sort_by_time
    if cluster != layout.cluster_columns or orders_anew:
        keys = sort_keys_for(cluster, table.columns, settings)
        sort = tuple(key for key in keys if isinstance(key, int))
    aggregators = _common_aggregators(group, layouts)
    return Layout(grain.period, grain.zone, cluster, sort, settings.rows_per_segment, aggregators)


def _common_aggregators(
    group: Sequence[Entry], layouts: Sequence[Layout]
) -> tuple[tuple[int, str], ...] | None:
    """None unless every segment is rolled up, and each column is one thing in all that hold it."""
    if any(layout.aggregators is None for layout in layouts):
        return None
    rules = {rule for layout in layouts for rule in layout.aggregators or ()}
    dimensions = {
        id
        for entry in group
        for id, stats in entry.file.stats.items()
        if stats.nulls < entry.file.rows and id not in dict(entry.layout.aggregators or ())
    }
    metrics = dict(rules)
    agree = len(metrics) == len(rules) and dimensions.isdisjoint(metrics)
    return tuple(sorted(rules)) if agree else None


def _is_in_shape(group: Sequence[Entry], layout: Layout, table: Snapshot) -> bool:
    ids = {column.id for column in table.columns}
    size = layout.rows_per_segment
    if any(replace(narrowed(e.layout, ids), rows_per_segment=size) != layout for e in group):
        return False
    if layout.aggregators is not None and not all(_is_merged(entry, ids) for entry in group):
        return False
    rows = [entry.file.rows for entry in group]
    if min(rows) * 2 < max(rows):
        return False
    is_one_write = len({_write_of(entry) for entry in group}) == 1
    wanted = max((sum(rows) + size // 2) // size, 1)
    if is_one_write:
        # A write cuts very wide rows into more segments than their count asks for.
        is_cut_by_bytes = group[0].layout.rows_per_segment == size and len(group) > wanted
        return len(group) == wanted or is_cut_by_bytes
    return len(group) == wanted and layout.aggregators is None and _are_disjoint(group, layout)


def _is_merged(entry: Entry, ids: set[int]) -> bool:
    """Rows that differed in a dimension that has been dropped may be equal now."""
    stored = {id for id in entry.file.stats if id < FIRST_SUBCOLUMN_ID}
    return entry.is_merged and stored - dict(entry.layout.aggregators or ()).keys() <= ids


def _write_of(entry: Entry) -> str:
    match = SEGMENT_NAME.search(entry.file.path)
    return match["write"] if match else entry.file.path


def _are_disjoint(group: Sequence[Entry], layout: Layout) -> bool:
    files = sorted(
        (entry.file for entry in group),
        key=lambda file: (key_order(file.first_key), key_order(file.last_key)),
    )
    if any(file.key_columns != layout.cluster_columns for file in files):
        return False
    return all(key_order(a.last_key) <= key_order(b.first_key) for a, b in pairwise(files))


def _write(rows: TableRows, entries: Sequence[Entry], layout: Layout, session: Session) -> Write:
    plan = rows.within(entries)
    if layout.aggregators is None:
        return Write(plan, rows.values, layout)
    rules, keys, calls = dict(layout.aggregators), [], []
    values: dict[StoredColumn, Expr] = {}
    for stored, column in rows.values.items():
        output = session.named(stored.name, column)
        if stored.id in rules:
            calls.append(merging(output.name, rules[stored.id], column))
        else:
            keys.append(output)
        values[stored] = output.column
    return Write(Aggregate(plan, tuple(keys), tuple(calls)), values, layout, is_merged=True)
