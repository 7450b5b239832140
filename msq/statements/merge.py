"""MERGE INTO: one join finds the touched segments, a second rewrites them, a third inserts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msq.functions import call
from msq.functions.aggregates import aggregate_call
from msq.plan.conditions import condition_of
from msq.plan.expr import FALSE, TRUE, Column, Expr, Literal, Named, conjunction
from msq.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Plan,
    Project,
    Read,
)
from msq.session import Runner, Session
from msq.sql.statements import Merge, MergeClause
from msq.statements.edit import Edit, editing, rows_read
from msq.statements.outcome import Outcome
from msq.statements.rewrite import (
    TableRows,
    assigned,
    chosen_values,
    counts_by_segment,
    not_true,
    pseudo_column,
    repeatable,
    rewrite,
)
from msq.statements.write import Write, usual_layout
from segments.conditions import ALWAYS, Condition
from segments.errors import Error
from segments.metadata import SEGMENT_PATH, SEGMENT_ROW, Entry, StoredColumn
from segments.types import BIGINT


def merge(statement: Merge, session: Session, runner: Runner) -> Outcome:
    table, plans = statement.target.snapshot, [statement.target.scan, statement.source]
    with editing("MERGE", statement, table, plans, session, runner) as edit:
        plan = _MergePlan.of(statement, session)
        updates, inserts = plan.updated_values(), plan.inserted_values()
        edit.depend_on(plan.reach, *rows_read(statement.source, table))
        joined = table.entries(plan.reach)
        updated = deleted = inserted = 0
        if plan.changes:
            plan = replace(plan, source=repeatable(statement.source, edit))
            counts = _probe(plan, joined, edit)
            joined = [entry for entry in joined if entry.file.path in counts]
            changed = []
            for entry in joined:
                updating, deleting = counts[entry.file.path]
                updated, deleted = updated + updating, deleted + deleting
                if deleting == entry.file.rows:
                    edit.removed.append(entry.file)
                elif updating or deleting:
                    changed.append(entry)
            rewrite(edit, changed, plan.surviving_rows, updates)
        if plan.inserts:
            inserted = edit.add(Write(plan.new_rows(joined), inserts, usual_layout(table)))
        return edit.commit(updated + inserted, updated + deleted)


def planned(statement: Merge, session: Session) -> Write:
    plan, table = _MergePlan.of(statement, session), statement.target.snapshot
    entries = table.entries(plan.reach)
    if plan.changes:
        return Write(plan.surviving_rows(entries), plan.updated_values(), usual_layout(table))
    return Write(plan.new_rows(entries), plan.inserted_values(), usual_layout(table))


@dataclass(frozen=True, slots=True)
class _MergePlan:
    """Clauses are numbered from 1, and `action` holds the one that a row takes, or else 0."""

    session: Session
    target: TableRows
    source: Plan
    on: Expr
    changes: Sequence[MergeClause]
    inserts: Sequence[MergeClause]
    action: Column

    @staticmethod
    def of(statement: Merge, session: Session) -> _MergePlan:
        table, scan = statement.target.snapshot, statement.target.scan
        return _MergePlan(
            session,
            TableRows(table, scan, scan),
            statement.source,
            statement.on,
            [clause for clause in statement.clauses if clause.action != "insert"],
            [clause for clause in statement.clauses if clause.action == "insert"],
            session.column("clause", BIGINT),
        )

    @property
    def changes_unmatched_rows(self) -> bool:
        return any(clause.when == "not matched by source" for clause in self.changes)

    @property
    def reach(self) -> Condition:
        """The target's rows that can bear on the result."""
        if self.changes_unmatched_rows:
            return ALWAYS
        return condition_of(self.on, self.target.scan.reads)

    def joined_rows(self, entries: Sequence[Entry], kind: JoinKind, *extra: Read) -> Plan:
        found = self.session.named("matched", TRUE)
        join = Join(kind, self.target.within(entries, *extra), _with(self.source, found), self.on)
        is_matched = call("IS TRUE", [found.column], self.session)
        kinds = {"matched": is_matched, "not matched by source": not_true(is_matched, self.session)}
        conditions = [conjunction([kinds[each.when], each.condition]) for each in self.changes]
        return _with(join, self._first_of(conditions))

    def surviving_rows(self, entries: Sequence[Entry]) -> Plan:
        is_kept = not_true(self.takes("delete"), self.session)
        return Filter(self.joined_rows(entries, JoinKind.LEFT), is_kept)

    def new_rows(self, entries: Sequence[Entry]) -> Plan:
        unmatched = Join(JoinKind.ANTI, self.source, self.target.within(entries), self.on)
        numbered = _with(unmatched, self._first_of([each.condition for each in self.inserts]))
        return Filter(numbered, not_true(self._is(0), self.session))

    def updated_values(self) -> dict[StoredColumn, Expr]:
        return self._values(self.changes, self.target.values)

    def inserted_values(self) -> dict[StoredColumn, Expr]:
        table = self.target.table
        defaults: dict[StoredColumn, Expr] = {c: Literal(None, c.type) for c in table.columns}
        if self.inserts and usual_layout(table).period is None:
            time = table.time_column
            defaults[time] = Literal(0, time.type)
        return self._values(self.inserts, defaults)

    def takes(self, action: str) -> Expr:
        numbers = [n for n, clause in enumerate(self.changes, 1) if clause.action == action]
        listed = [Literal(number, BIGINT) for number in numbers]
        return call("IN", [self.action, *listed], self.session) if listed else FALSE

    def _values(
        self, clauses: Sequence[MergeClause], otherwise: dict[StoredColumn, Expr]
    ) -> dict[StoredColumn, Expr]:
        table = self.target.table
        branches = [
            (self._is(number), assigned(table, clause.assignments, self.session))
            for number, clause in enumerate(clauses, 1)
        ]
        return chosen_values(table, branches, otherwise, self.session)

    def _is(self, number: int) -> Expr:
        return call("=", [self.action, Literal(number, BIGINT)], self.session)

    def _first_of(self, conditions: Sequence[Expr]) -> Named:
        parts = [p for n, test in enumerate(conditions, 1) for p in (test, Literal(n, BIGINT))]
        return Named(self.action.name, call("CASE", [*parts, Literal(0, BIGINT)], self.session))


def _with(plan: Plan, added: Named) -> Plan:
    return Project(plan, (*(Named(field.name, field) for field in plan.fields), added))


def _probe(plan: _MergePlan, entries: Sequence[Entry], edit: Edit) -> dict[str, list[int]]:
    """For each segment that the source reaches, how many rows are updated and deleted."""
    session = edit.session
    path, row = pseudo_column(SEGMENT_PATH, session), pseudo_column(SEGMENT_ROW, session)
    kind = JoinKind.LEFT if plan.changes_unmatched_rows else JoinKind.INNER
    keys = (session.named("segment", path.column), session.named("row", row.column))
    matches, action = session.column("matches", BIGINT), session.column("clause", BIGINT)
    calls = (
        aggregate_call(matches.name, "COUNT", (), session),
        aggregate_call(action.name, "MAX", [plan.action], session),
    )
    by_row = Aggregate(plan.joined_rows(entries, kind, path, row), keys, calls)
    takes = replace(plan, action=action).takes
    repeats = call(">", [matches, Literal(1, BIGINT)], session)
    conditions = [repeats, takes("update"), takes("delete")]
    counts = counts_by_segment(edit, by_row, keys[0].column, conditions)
    if repeated := sum(each[0] for each in counts.values()):
        raise Error(
            "InvalidInput",
            f'MERGE matched {repeated:,} of the rows of "{plan.target.table.name}" with more than '
            "one source row. Make the source unique on ON's columns, with GROUP BY or QUALIFY.",
        )
    return {segment: each[1:] for segment, each in counts.items()}
