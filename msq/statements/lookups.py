"""CREATE LOOKUP and DROP LOOKUP. A lookup is a small table with a log like any other."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from msq.functions import call
from msq.functions.aggregates import aggregate_call
from msq.plan.expr import Literal
from msq.plan.nodes import Aggregate, Filter, Limit
from msq.session import Runner, Session
from msq.sql.statements import CreateLookup, DropLookup
from msq.statements import maintain
from msq.statements.edit import Edit, editing
from msq.statements.outcome import Outcome
from msq.statements.rewrite import TableRows
from msq.statements.write import Write, unpartitioned
from segments import columns
from segments.conditions import ALWAYS
from segments.errors import Error, suggestion
from segments.metadata import Definition
from segments.table.log import TableLog
from segments.table.transaction import VACUUM, Request, check_not_executed
from segments.table.vacuum import DEFAULT_HOURS, vacuum
from segments.table.warehouse import LOOKUP_KEY, LOOKUP_VALUE, LOOKUPS
from segments.types import BIGINT


def create(statement: CreateLookup, session: Session, runner: Runner) -> Outcome:
    log = session.warehouse.log(statement.name, LOOKUPS)
    base = log.head()
    with editing("CREATE LOOKUP", statement, base, [statement.plan], session, runner) as edit:
        if base.exists and not statement.replace:
            raise Error(
                "InvalidInput",
                f'There is already a lookup "{statement.name}". Use CREATE OR REPLACE LOOKUP.',
            )
        write = planned(statement, session)
        rows = edit.add(write)
        _check_keys(edit)
        edit.removed += base.segments()
        edit.depend_on(ALWAYS)
        outcome = edit.commit(rows, base.rows, write, replaces_columns=True)
    _tidy(log, session)
    return outcome


def planned(statement: CreateLookup, session: Session) -> Write:
    key, value = statement.plan.fields
    return unpartitioned(statement.plan, {LOOKUP_KEY: key, LOOKUP_VALUE: value}, session)


def drop(statement: DropLookup, session: Session) -> Outcome:
    lookup = session.warehouse.lookup(statement.name)
    if lookup is None:
        log = session.warehouse.log(statement.name, LOOKUPS)
        check_not_executed(log, log.head(), session.statement_id, session.now)
        message = f'There is no lookup "{statement.name}".'
        if statement.if_exists:
            return Outcome(message=message)
        hint = suggestion(statement.name, session.warehouse.lookup_names())
        raise Error("InvalidInput", message + hint)
    outcome = maintain.drop("DROP LOOKUP", statement, lookup, session)
    _tidy(session.warehouse.log_of(lookup), session)
    return outcome


def _check_keys(edit: Edit) -> None:
    session = edit.session
    staged = replace(edit.base, definition=Definition(1, (LOOKUP_KEY,))).holding(edit.added)
    scan = TableRows.of(staged, session).scan
    key, rows = session.named("k", scan.fields[0]), session.column("rows", BIGINT)
    groups = Aggregate(scan, (key,), (aggregate_call(rows.name, "COUNT", (), session),))
    is_repeated = call(">", [rows, Literal(1, BIGINT)], session)
    is_unfit = call("OR", [is_repeated, call("IS NULL", [key.column], session)], session)
    for unfit in columns.to_values(
        edit.runner.collect(Limit(Filter(groups, is_unfit), 1))[key.name]
    ):
        fault = (
            "a NULL key. Filter it out"
            if unfit is None
            else f"the key {unfit!r} twice. Group by it"
        )
        raise Error("InvalidInput", f'The query gives lookup "{edit.base.name}" {fault}.')


def _tidy(log: TableLog, session: Session) -> None:
    """No VACUUM names a lookup, so each change frees what has been replaced long enough."""
    if not session.settings.dry_run:
        with suppress(Error):
            vacuum(log, Request(VACUUM), DEFAULT_HOURS, dry_run=False)
