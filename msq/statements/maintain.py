"""The statements that write no rows: RESTORE, DROP, ALTER, VACUUM and CHECK."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from msq.plan.nodes import Fields, Scan
from msq.plan.sinks import TaskSink
from msq.session import Runner, Session
from msq.sql import statements as sql
from msq.statements.edit import begin, publish
from msq.statements.outcome import Outcome
from msq.statements.rejects import free_rejects
from msq.statements.rewrite import pseudo_column
from segments import columns, schema
from segments.batch import Batch
from segments.conditions import ALWAYS
from segments.errors import Error, counted
from segments.metadata import (
    SEGMENT_PATH,
    SEGMENT_ROW,
    Definition,
    Entry,
    SegmentFile,
    StoredColumn,
)
from segments.store import Store
from segments.table import vacuum as vacuuming
from segments.table.check import check_log, check_segment, earlier_entries
from segments.table.log import TableLog
from segments.table.snapshot import Snapshot
from segments.table.transaction import VACUUM, AlreadyCommitted, Change, Request, check_not_executed
from segments.table.warehouse import retained


def restore(statement: sql.Restore, session: Session) -> Outcome:
    log = _known_log(statement.table, session)

    def change_for(head: Snapshot) -> Change:
        # Against each new head, so that VACUUM's fence stops the return of a freed version.
        return _becoming(retained(log, head, statement.version), head)

    with begin("RESTORE", statement, log.head(), session) as transaction:
        return publish(transaction, change_for, session)


def drop_table(statement: sql.DropTable, session: Session) -> Outcome:
    log = session.warehouse.log(statement.table)
    head = log.head()
    if head.exists:
        return drop("DROP", statement, head, session)
    check_not_executed(log, head, session.statement_id, session.now)
    if version := head.keys.get(session.settings.idempotency_key or ""):
        raise AlreadyCommitted(version)
    if not statement.if_exists:
        raise session.warehouse.no_such_table(statement.table)
    return Outcome(message=f'There is no table "{statement.table}".')


def drop(operation: str, statement: sql.Change, table: Snapshot, session: Session) -> Outcome:
    nothing = Snapshot(table.store, table.folder, table.name, definition=Definition())
    with begin(operation, statement, table, session) as transaction:
        return publish(transaction, partial(_becoming, nothing), session)


def _becoming(wanted: Snapshot, head: Snapshot) -> Change:
    added = wanted.contents.entries(wanted.contents.find(wanted.paths - head.paths))
    removed = head.with_paths(head.paths - wanted.paths).segments()
    rows_added = sum(entry.file.rows for entry in added)
    rows_removed = sum(file.rows for file in removed)
    return Change(wanted.definition, added, removed, rows_added, rows_removed, ALWAYS)


def alter(statement: sql.RenameColumn | sql.DropColumn, session: Session) -> Outcome:
    def change_for(head: Snapshot) -> Change:
        if isinstance(statement, sql.DropColumn):
            return Change(schema.without(head.definition, statement.column))
        return Change(schema.renamed(head.definition, statement.column, statement.new_name))

    table = session.warehouse.require(statement.table)
    with begin("ALTER", statement, table, session) as transaction:
        return publish(transaction, change_for, session)


def vacuum(statement: sql.Vacuum, session: Session) -> Outcome:
    log = session.warehouse.log(statement.table)
    # A first load that was killed leaves files, but no commit.
    if not log.store.list(log.folder):
        raise session.warehouse.no_such_table(statement.table)
    hours = vacuuming.DEFAULT_HOURS if statement.retain_hours is None else statement.retain_hours
    dry_run = session.settings.dry_run
    request = Request(VACUUM, statement.text, session.statement_id, started=session.now)
    freed = vacuuming.vacuum(log, request, hours, dry_run)
    if not dry_run:
        free_rejects(session.warehouse, log.name, hours)
    return Outcome(
        segments_removed=freed.files,
        message=f'{"Dry run: " if dry_run else ""}VACUUM on "{log.name}" '
        f"{'would free' if dry_run else 'freed'} {counted(freed.files, 'file')} "
        f"({counted(freed.size, 'byte')}). The oldest version left is {freed.oldest}.",
    )


def check(statement: sql.CheckTable, session: Session, runner: Runner) -> Outcome:
    table = session.warehouse.require(statement.table)
    log = session.warehouse.log_of(table)
    check_log(log)
    _check_segments(table, table.entries(), session, runner)
    earlier = earlier_entries(log, table)
    try:
        _check_segments(table, earlier, session, runner)
    except Error as error:
        if error.code not in ("CorruptSegment", "StorageError"):
            raise
        advice = "The current version is sound, and VACUUM can free the earlier ones."
        message = f'An earlier version of "{table.name}" is damaged. {advice} {error.message}'
        raise Error(error.code, message) from error
    return Outcome(
        message=f'Table "{table.name}" is sound: {counted(table.version, "commit")}, '
        f"{counted(table.segment_count, 'segment')} and {counted(table.rows, 'row')} checked, "
        f"and {counted(len(earlier), 'segment')} of earlier versions."
    )


def _check_segments(
    table: Snapshot, entries: Sequence[Entry], session: Session, runner: Runner
) -> None:
    """A scan shares out the work: the task that gets a segment's first row checks it."""
    time, files = table.time_column, {entry.file.path: entry.file for entry in entries}
    path, row = pseudo_column(SEGMENT_PATH, session), pseudo_column(SEGMENT_ROW, session)
    scan = Scan(table.holding(entries), (path, row), (path.column, row.column))
    verify = partial(_check_share, table.store, files, time, scan.fields)
    runner.consume(scan, TaskSink("check", verify))


def _check_share(
    store: Store,
    files: Mapping[str, SegmentFile],
    time: StoredColumn,
    fields: Fields,
    batches: Iterator[Batch],
    _: str,
) -> None:
    for batch in batches:
        paths, rows = (batch[field.name] for field in fields)
        for path in columns.take(paths, np.flatnonzero(columns.numbers(rows) == 0)).to_pylist():
            check_segment(store, files[path], time)


def _known_log(name: str, session: Session) -> TableLog:
    log = session.warehouse.log(name)
    if not log.head().version:
        raise session.warehouse.no_such_table(name)
    return log
