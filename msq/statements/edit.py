"""The one way that rows change: write new segments, name the ones that go, and commit once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from ingest.chunks import format_instant
from msq.plan.conditions import condition_of
from msq.plan.expr import TRUE, Expr, conjunction
from msq.plan.nodes import Filter, Plan, Scan, children, nodes_in
from msq.session import Runner, Session
from msq.sql import statements as sql
from msq.statements.outcome import Outcome, committed
from msq.statements.rejects import record_rejects, rejects_saved
from msq.statements.widening import check_integers
from msq.statements.write import Write
from segments import schema
from segments.conditions import NEVER, AnyOf, Condition
from segments.errors import Error, counted
from segments.metadata import Definition, Entry, SegmentFile, StoredColumn
from segments.table.snapshot import Snapshot
from segments.table.transaction import Change, Request, Transaction, conflict


def begin(operation: str, statement: sql.Change, base: Snapshot, session: Session) -> Transaction:
    key = session.settings.idempotency_key
    if key == "":  # Most likely an unset variable, which would make every later load a repeat.
        raise Error("InvalidInput", "idempotencyKey is empty. Give it a value, or leave it unset.")
    request = Request(operation, statement.text, session.statement_id, key, session.now)
    return Transaction(session.warehouse.log_of(base), base, request)


def publish(
    transaction: Transaction, change_for: Callable[[Snapshot], Change], session: Session
) -> Outcome:
    """Commit, unless this is a dry run or there is nothing to record."""
    request, base = transaction.request, transaction.base
    change = change_for(base)
    subject = f'{request.operation} on "{base.name}"'
    if not records_something(transaction, change):
        return Outcome(message=f"{subject} changed nothing.")
    counts = (change.rows_added, change.rows_removed, len(change.added), len(change.removed))
    if session.settings.dry_run:
        return Outcome(*counts, f"Dry run: {subject} would {_effect(*counts)}.")
    return committed(transaction.commit(change_for))


def records_something(transaction: Transaction, change: Change) -> bool:
    """A key is recorded even if no row changes, or a repeat could change rows that came since."""
    is_same = change.definition == transaction.base.definition
    has_key = transaction.request.idempotency_key is not None
    return bool(change.added or change.removed or has_key or not is_same)


def _effect(rows_added: int, rows_removed: int, added: int, removed: int) -> str:
    return (
        f"add {counted(rows_added, 'row')} and remove {rows_removed:,}, "
        f"and add {counted(added, 'segment')} and remove {removed:,}"
    )


@dataclass
class Edit:
    session: Session
    runner: Runner
    transaction: Transaction
    added: list[Entry] = field(default_factory=list)
    removed: list[SegmentFile] = field(default_factory=list)
    _written: list[StoredColumn] = field(default_factory=list)
    _depends_on: list[Condition] = field(default_factory=list)

    @property
    def base(self) -> Snapshot:
        return self.transaction.base

    def stage(self, write: Write) -> list[Entry]:
        """Write segments that are deleted when the statement ends, unless it adds them."""
        plan, sink = write.with_sink(self.session, self.transaction.next_prefix())
        layout = write.stored_layout
        return [
            Entry(file, layout, is_merged=write.is_merged) for file in self.runner.write(plan, sink)
        ]

    def add(self, write: Write) -> int:
        """Write segments for the table, and count their rows."""
        entries = self.stage(write)
        self._check_segments_per_chunk(entries)
        self.added += entries
        self._written += write.values if entries else ()
        return sum(entry.file.rows for entry in entries)

    def depend_on(self, *conditions: Condition) -> None:
        """Fail at the commit if another statement has changed rows that meet a condition."""
        self._depends_on += conditions

    def commit(
        self,
        rows_added: int,
        rows_removed: int,
        load: Write | None = None,
        replaces_columns: bool = False,
        unverified: Collection[str] = (),
    ) -> Outcome:
        """Only a `load` can create the table, and it sets the table's layout."""
        stored = sum(entry.file.rows for entry in self.added) - sum(f.rows for f in self.removed)
        if stored != rows_added - rows_removed:
            message = "The statement's segments do not add up to its row counts, so it did nothing."
            raise Error("UnknownError", message)

        def change_for(head: Snapshot) -> Change:
            definition, written = head.definition, self._written
            if load and (replaces_columns or not head.exists):
                definition = Definition(born=definition.born or head.version + 1)
                written = [*load.values]
            if not schema.accepts_ids(definition, written):
                raise conflict(head.name, "its columns were altered")
            definition = schema.extended(definition, written, unverified)
            self._check_widening(head, definition)
            if load and written:
                definition = replace(definition, layout=load.stored_layout)
            depends_on = AnyOf(tuple(self._depends_on)) if self._depends_on else NEVER
            return Change(
                definition, self.added, self.removed, rows_added, rows_removed, depends_on
            )

        self.runner.check_canceled()
        if not records_something(self.transaction, change_for(self.base)):
            record_rejects(self.session, self.runner, self.base.name)
            return publish(self.transaction, change_for, self.session)
        with rejects_saved(self.session, self.runner, self.transaction):
            return publish(self.transaction, change_for, self.session)

    def _check_widening(self, head: Snapshot, definition: Definition) -> None:
        """Against each head, as another statement may have added integers or widened a column."""
        held = {column.id: column.type for column in head.columns}
        gone = {file.path for file in self.removed}
        for column in definition.columns:
            entries = self.added
            if held.get(column.id, column.type) != column.type:
                entries = entries + [e for e in head.contents.entries() if e.file.path not in gone]
            check_integers(head, column, entries, self.session, self.runner)

    def _check_segments_per_chunk(self, entries: Iterable[Entry]) -> None:
        limit = self.session.settings.max_num_segments
        for start, count in Counter(entry.file.start for entry in entries).most_common(1):
            if limit is not None and count > limit:
                raise Error(
                    "TooManySegmentsInTimeChunk",
                    f"The chunk at {format_instant(start)} needs {count} segments, and "
                    f"maxNumSegments is {limit}. Raise that or rowsPerSegment, or partition finer.",
                )


@contextmanager
def editing(
    operation: str,
    statement: sql.Change,
    base: Snapshot,
    plans: Iterable[Plan],
    session: Session,
    runner: Runner,
) -> Iterator[Edit]:
    """`plans` name every table that the statement reads."""
    origins = (node.origin for plan in plans for node in nodes_in(plan) if isinstance(node, Scan))
    tables = [origin for origin in origins if isinstance(origin, Snapshot)]
    with begin(operation, statement, base, session) as transaction:
        transaction.lease((session.warehouse.log_of(table), table.version) for table in tables)
        yield Edit(session, runner, transaction)


def rows_read(plan: Plan, table: Snapshot, predicate: Expr = TRUE) -> Iterator[Condition]:
    """For each scan of the table in a plan, a condition that all rows which matter meet."""
    if isinstance(plan, Scan):
        if plan.origin == table:
            yield condition_of(conjunction([plan.predicate, predicate]), plan.reads)
        return
    passed = conjunction([predicate, plan.predicate]) if isinstance(plan, Filter) else TRUE
    for child in children(plan):
        yield from rows_read(child, table, passed)
