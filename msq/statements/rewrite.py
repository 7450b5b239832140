"""Finding the segments that hold the rows to change, and writing them anew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from msq.functions import call, cast
from msq.functions.aggregates import aggregate_call
from msq.plan.conditions import condition_of
from msq.plan.expr import TRUE, Column, Expr, Literal, Named
from msq.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Plan,
    Project,
    Read,
    Scan,
    Shared,
    Window,
    children,
    map_children,
    nodes_in,
)
from msq.session import Session
from msq.sql.statements import Assignments
from msq.statements.edit import Edit
from msq.statements.widening import widened
from msq.statements.write import Write, storable, unpartitioned
from segments import columns, schema
from segments.metadata import PSEUDO_COLUMNS, SEGMENT_PATH, Definition, Entry, Layout, StoredColumn
from segments.table.facts import START
from segments.table.snapshot import Snapshot
from segments.types import BIGINT, DATE, FLOAT, TIMESTAMP, VARCHAR, SqlType, Value

_MAX_ROUNDS = 16


@dataclass(frozen=True, slots=True)
class TableRows:
    """A table's scan, perhaps as the leftmost input of joins that keep each of its rows once."""

    table: Snapshot
    scan: Scan
    plan: Plan

    @staticmethod
    def of(table: Snapshot, session: Session) -> TableRows:
        reads = tuple(Read(session.column(c.name, c.type), c.name) for c in table.columns)
        scan = Scan(table, reads, tuple(read.column for read in reads))
        return TableRows(table, scan, scan)

    @property
    def values(self) -> dict[StoredColumn, Expr]:
        return {self.table.by_name[read.source]: read.column for read in self.scan.reads}

    def within(self, entries: Iterable[Entry], *extra: Read) -> Plan:
        """The plan over some segments only, yielding also the pseudo-columns in `extra`."""
        fields = tuple(read.column for read in extra)
        origin, scan = self.table.holding(entries), self.scan
        narrow = Scan(origin, scan.reads + extra, scan.fields + fields, scan.predicate)

        def rebuilt(node: Plan) -> Plan:
            if not children(node):
                return narrow
            if isinstance(node, Join):
                return replace(node, left=rebuilt(node.left))
            if isinstance(node, Shared):
                return rebuilt(node.source)  # Its other uses go on reading the whole table.
            if isinstance(node, Project):
                carried = tuple(Named(column.name, column) for column in fields)
                return Project(rebuilt(node.source), node.outputs + carried)
            return map_children(node, rebuilt)

        return rebuilt(self.plan)


def pseudo_column(source: str, session: Session) -> Read:
    return Read(session.column(source.lstrip("\0"), PSEUDO_COLUMNS[source]), source)


def repeatable(source: Plan, edit: Edit) -> Plan:
    """The source, set down in scratch segments if a second reading might give other rows."""
    if not any(map(_may_vary, nodes_in(source))):
        return source
    values: dict[StoredColumn, Expr] = {
        StoredColumn(id, field.name, field.type): field for id, field in enumerate(source.fields, 1)
    }
    definition = Definition(born=1, columns=tuple(values))
    entries = edit.stage(unpartitioned(source, values, edit.session))
    scratch = Snapshot(edit.base.store, edit.base.folder, "source", definition=definition)
    reads = tuple(Read(field, field.name) for field in source.fields)
    return Scan(scratch.holding(entries), reads, source.fields)


def _may_vary(node: Plan) -> bool:
    is_external = isinstance(node, Scan) and not isinstance(node.origin, Snapshot)
    return is_external or isinstance(node, Limit | Window | Aggregate)


def not_true(condition: Expr, session: Session) -> Expr:
    return call("NOT", [call("IS TRUE", [condition], session)], session)


def matching_rows(edit: Edit, rows: TableRows, condition: Expr) -> list[tuple[Entry, int]]:
    """Each segment that holds rows for which the condition is true, and how many.

    Statistics settle the segments that match wholly or not at all; only the others are read.
    """
    session, table, reads = edit.session, rows.table, rows.scan.reads
    might = table.might_match(condition_of(condition, reads))
    might_not = table.might_match(condition_of(not_true(condition, session), reads))
    whole = table.contents.entries(np.flatnonzero(might & ~might_not))
    doubtful = table.contents.entries(np.flatnonzero(might & might_not))
    found = [(entry, entry.file.rows) for entry in whole]
    if doubtful:
        path = pseudo_column(SEGMENT_PATH, session)
        chosen = Filter(rows.within(doubtful, path), condition)
        counts = counts_by_segment(edit, chosen, path.column, [TRUE])
        found += [(e, counts[e.file.path][0]) for e in doubtful if e.file.path in counts]
    return found


def counts_by_segment(
    edit: Edit, rows: Plan, path: Column, conditions: Sequence[Expr]
) -> dict[str, list[int]]:
    """For each segment among the rows, how many of its rows meet each condition."""
    session = edit.session
    calls = tuple(
        aggregate_call(session.column("rows", BIGINT).name, "COUNT", (), session, filter=condition)
        for condition in conditions
    )
    key = session.named("segment", path)
    batch = edit.runner.collect(Aggregate(rows, (key,), calls))
    counts = np.column_stack([columns.numbers(batch[each.name]) for each in calls]).tolist()
    return dict(zip(columns.decoded(batch[key.name]).to_pylist(), counts, strict=True))


def remove_rows(edit: Edit, rows: TableRows, condition: Expr) -> int:
    """Take out the rows for which the condition is true, and count them."""
    found = matching_rows(edit, rows, condition)
    edit.removed += [entry.file for entry, count in found if count == entry.file.rows]
    cut = [entry for entry, count in found if count < entry.file.rows]
    keep = not_true(condition, edit.session)
    rewrite(edit, cut, lambda part: Filter(rows.within(part), keep), rows.values)
    return sum(count for _, count in found)


def rewrite(
    edit: Edit,
    entries: Sequence[Entry],
    rows_of: Callable[[Sequence[Entry]], Plan],
    values: Mapping[StoredColumn, Expr],
) -> None:
    """Replace segments by new ones, each in the layout of the segment that its rows came from."""
    for layout, part in _rounds(edit.base, entries):
        edit.add(Write(rows_of(part), values, layout))
    edit.removed += [entry.file for entry in entries]


def _rounds(table: Snapshot, entries: Sequence[Entry]) -> Iterator[tuple[Layout, list[Entry]]]:
    """Groups to write together. Two segments with an untouched key range between them go apart,
    or a new segment could span that range and spoil its pruning."""
    touched = {entry.file.path for entry in entries}
    nearby = np.isin(table.contents.numbers(START), [entry.file.start for entry in entries])
    chunks: defaultdict[tuple[Layout, int], list[Entry]] = defaultdict(list)
    for entry in table.contents.entries(np.flatnonzero(nearby)):
        chunks[entry.layout, entry.file.start].append(entry)

    rounds: defaultdict[tuple[Layout, int], list[Entry]] = defaultdict(list)
    for (layout, _), chunk in chunks.items():
        chunk.sort(key=lambda entry: key_order(entry.file.first_key))
        groups = groupby(chunk, key=lambda entry: entry.file.path in touched)
        for number, run in enumerate(list(run) for is_touched, run in groups if is_touched):
            rounds[layout, min(number, _MAX_ROUNDS - 1) if layout.cluster_columns else 0] += run
    return ((layout, part) for (layout, _), part in rounds.items())


def key_order(key: Sequence[Value]) -> list[tuple[bool, bool, Value]]:
    """Makes Python compare keys as segments do: NULL first and NaN last."""
    return [(part is not None, part != part, part if part == part else 0) for part in key]


def assigned(table: Snapshot, assignments: Assignments, session: Session) -> dict[str, Expr]:
    """New values in types that their columns hold, or can widen to."""
    values = {}
    for name, value in assignments:
        held = table.by_name[name].type
        if _is_written_as(value, held, session):
            value = cast(value, held, session)
        values[name] = storable(name, value, held, session)
    return values


def _is_written_as(value: Expr, held: SqlType, session: Session) -> bool:
    """SQL has no plain way to write a FLOAT, and a time is often written as text."""
    if isinstance(value, Literal) and value.type == VARCHAR and held in (TIMESTAMP, DATE):
        return cast(value, held, session) != Literal(None, held)
    return held == FLOAT and value.type.is_number


def chosen_values(
    table: Snapshot,
    branches: Sequence[tuple[Expr, Mapping[str, Expr]]],
    otherwise: Mapping[StoredColumn, Expr],
    session: Session,
) -> dict[StoredColumn, Expr]:
    """Each column's value from the branch whose condition holds. The conditions exclude each
    other, and a column that a branch does not assign keeps its value from `otherwise`."""
    definition = table.definition
    for _, values in branches:
        types = {name: value.type for name, value in values.items()}
        definition = schema.extended(definition, schema.with_ids(definition, types))
    old = {stored.id: value for stored, value in otherwise.items()}
    chosen = {}
    for stored in definition.columns:
        parts = [
            part
            for condition, values in branches
            if stored.name in values
            for part in (condition, widened(stored.name, values[stored.name], stored.type, session))
        ]
        kept = widened(stored.name, old[stored.id], stored.type, session)
        chosen[stored] = call("CASE", [*parts, kept], session) if parts else kept
    return chosen
