"""The statements that change tables, and the system tables that describe them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import assert_never

from msq.plan.nodes import Plan
from msq.plan.sinks import SegmentSink
from msq.session import Runner, Session
from msq.sql import statements as sql
from msq.statements import compact, delete, load, lookups, maintain, merge
from msq.statements.outcome import Outcome, committed
from msq.statements.rejects import record_rejects, rows_rejected_by
from segments.errors import Error
from segments.table.log import TableLog
from segments.table.log_format import Commit
from segments.table.transaction import AlreadyCommitted, AlreadyExecuted, delete_leftovers

__all__ = ["Outcome", "execute", "planned_write", "record_rejects"]


def execute(statement: sql.Statement, session: Session, runner: Runner) -> Outcome:
    """A statement that is executed again, as under a new controller, commits only once."""
    log = statement.log if isinstance(statement, sql.Change | sql.Repeated) else None
    try:
        return _execute(statement, session, runner)
    except AlreadyExecuted as earlier:
        return _as_before(earlier.log, earlier.commit)
    except Error as error:
        # Its own commit may be what it failed on: a table that it dropped is not there to drop.
        if error.code != "StorageError":
            with suppress(Error):
                if outcome := _earlier_outcome(log, session):
                    return outcome
        raise
    except AlreadyCommitted as done:
        if outcome := _earlier_outcome(log, session):
            return outcome
        key = session.settings.idempotency_key
        return Outcome(
            message=f"Nothing was done: idempotencyKey '{key}' was already committed, "
            f"as version {done.version}."
        )


def _earlier_outcome(log: TableLog | None, session: Session) -> Outcome | None:
    commit = log and log.commit_of(session.statement_id, session.now, log.head())
    return _as_before(log, commit) if log and commit else None


def _as_before(log: TableLog, commit: Commit) -> Outcome:
    with suppress(Error):  # What cannot be deleted now is left to VACUUM.
        delete_leftovers(log, commit)
    rejected = rows_rejected_by(commit.summary, log.store)
    return replace(committed(commit.summary), rows_rejected=rejected)


def _execute(statement: sql.Statement, session: Session, runner: Runner) -> Outcome:
    match statement:
        case sql.Ingest():
            return load.ingest(statement, session, runner)
        case sql.Delete() | sql.Update():
            return delete.delete_or_update(statement, session, runner)
        case sql.Merge():
            return merge.merge(statement, session, runner)
        case sql.Compact():
            return compact.compact(statement, session, runner)
        case sql.Restore():
            return maintain.restore(statement, session)
        case sql.DropTable():
            return maintain.drop_table(statement, session)
        case sql.RenameColumn() | sql.DropColumn():
            return maintain.alter(statement, session)
        case sql.Vacuum():
            return maintain.vacuum(statement, session)
        case sql.CheckTable():
            return maintain.check(statement, session, runner)
        case sql.CreateLookup():
            return lookups.create(statement, session, runner)
        case sql.DropLookup():
            return lookups.drop(statement, session)
        case sql.Export():
            from msq.statements.export import export

            outcome = export(statement, session, runner)
            record_rejects(session, runner)
            return outcome
        case sql.Repeated(version):
            raise AlreadyCommitted(version)
        case sql.Query() | sql.Explain() | sql.Set():
            raise TypeError(f"{type(statement).__name__} changes no table")
        case _:
            assert_never(statement)


def planned_write(statement: sql.Statement, session: Session) -> tuple[Plan, SegmentSink] | None:
    """The statement's main write. A rewrite is shown over every segment that it might touch."""
    match statement:
        case sql.Ingest():
            write = load.planned(statement, session)
        case sql.Delete() | sql.Update():
            write = delete.planned(statement, session)
        case sql.Merge():
            write = merge.planned(statement, session)
        case sql.Compact():
            write = compact.planned(statement, session)
        case sql.CreateLookup():
            write = lookups.planned(statement, session)
        case _:
            return None
    return write.with_sink(session, prefix="")
