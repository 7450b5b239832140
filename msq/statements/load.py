"""INSERT and REPLACE."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ingest.chunks import ALL_TIME
from msq.functions import call
from msq.plan.expr import Column, Expr, Literal, columns_in, conjunction
from msq.plan.nodes import Plan, Project
from msq.session import Runner, Session
from msq.sql.statements import Ingest, TimeRanges
from msq.statements.edit import editing, rows_read
from msq.statements.outcome import Outcome
from msq.statements.rewrite import TableRows, remove_rows
from msq.statements.write import Key, Write, names_in, sort_keys_for, storable
from segments import schema
from segments.conditions import ALWAYS, Condition, Range, Within
from segments.errors import Error, counted
from segments.metadata import Definition, Layout
from segments.table.snapshot import Snapshot
from segments.types import TIME_COLUMN, TIMESTAMP


def ingest(statement: Ingest, session: Session, runner: Runner) -> Outcome:
    base, ranges = _base(statement, session), statement.overwrite
    old = TableRows.of(base, session) if ranges is not None and base.exists else None
    plans = [statement.plan, old.plan] if old else [statement.plan]
    operation = "INSERT" if ranges is None else "REPLACE"
    with editing(operation, statement, base, plans, session, runner) as edit:
        write = _write(statement, base, session)
        edit.depend_on(*rows_read(statement.plan, base))
        rows_added, rows_removed = edit.add(write), 0
        if ranges is not None:
            edit.depend_on(time_condition(ranges))
            if old:
                time = old.values[base.time_column]
                rows_removed = remove_rows(edit, old, _within(time, ranges, session))
        if not rows_added:
            _check_empty(statement, rows_removed, session)
        return edit.commit(
            rows_added, rows_removed, write, _replaces_all(statement), _unverified(session)
        )


def planned(statement: Ingest, session: Session) -> Write:
    return _write(statement, _base(statement, session), session)


def time_condition(ranges: TimeRanges) -> Condition:
    if ranges == (ALL_TIME,):
        return ALWAYS
    return Within(TIME_COLUMN, tuple(Range(start, end, True, False) for start, end in ranges))


def _base(statement: Ingest, session: Session) -> Snapshot:
    return statement.snapshot or session.warehouse.log(statement.table).head()


def _replaces_all(statement: Ingest) -> bool:
    return statement.overwrite == (ALL_TIME,)


def _unverified(session: Session) -> tuple[str, ...]:
    return names_in(session.settings.skip_type_verification, "skipTypeVerification")


def _write(statement: Ingest, base: Snapshot, session: Session) -> Write:
    definition = Definition() if _replaces_all(statement) else base.definition
    held = {column.name: column.type for column in definition.columns}
    given = dict(zip(statement.names, statement.plan.fields, strict=False))
    given = {TIME_COLUMN: given[TIME_COLUMN], **given}
    values = {name: storable(name, given[name], held.get(name), session) for name in given}
    stored = schema.with_ids(definition, {name: value.type for name, value in values.items()})
    schema.extended(definition, stored, _unverified(session))  # Refuse before any row is read.

    id_of = {given[column.name]: column.id for column in reversed(stored)}
    cluster_keys = tuple(dict.fromkeys(id_of.get(key, key) for key in statement.cluster_keys))
    sort_keys = sort_keys_for(cluster_keys, stored, session.settings)
    aggregators = None
    if statement.rollup:
        ids = {column.name: column.id for column in stored}
        aggregators = tuple(sorted((ids[name], by) for name, by in statement.rollup.aggregators))

    def remembered(keys: tuple[Key, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(id for key in keys for id in _ids(key, statement.plan, id_of)))

    layout = Layout(
        statement.grain.period,
        statement.grain.zone,
        remembered(cluster_keys),
        remembered(sort_keys),
        session.settings.rows_per_segment,
        aggregators,
    )
    return Write(
        statement.plan,
        {column: values[column.name] for column in stored},
        layout,
        cluster_keys,
        sort_keys,
        None if _replaces_all(statement) else statement.overwrite,
        is_merged=aggregators is not None,
    )


def _ids(key: Key, plan: Plan, id_of: Mapping[Column, int]) -> Iterator[int]:
    """A key that is not stored is remembered as the stored columns that it is computed from."""
    if isinstance(key, int):
        yield key
    elif isinstance(plan, Project):
        inputs = columns_in(*(each.expr for each in plan.outputs if each.column == key))
        for each in plan.outputs:
            if isinstance(each.expr, Column) and each.expr.name in inputs and each.column in id_of:
                yield id_of[each.column]


def _within(time: Expr, ranges: TimeRanges, session: Session) -> Expr:
    def between(start: int, end: int) -> Expr:
        ends = ((">=", start), ("<", end))
        return conjunction(
            call(operator, [time, Literal(instant, TIMESTAMP)], session)
            for operator, instant in ends
            if instant not in ALL_TIME
        )

    tests = [between(*each) for each in ranges]
    return tests[0] if len(tests) == 1 else call("OR", tests, session)


def _check_empty(statement: Ingest, rows_removed: int, session: Session) -> None:
    fails = session.settings.fail_on_empty_insert
    if fails:
        cause = "failOnEmptyInsert is true"
    elif fails is None and rows_removed:
        cause = (
            f"REPLACE would only remove {counted(rows_removed, 'row')}. "
            "If that is meant, use DELETE or set failOnEmptyInsert to false"
        )
    else:
        return
    raise Error(
        "InsertCannotBeEmpty", f'The query gave no rows for table "{statement.table}", and {cause}.'
    )
