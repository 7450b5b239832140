"""Columns widen from BIGINT to DOUBLE only where no integer changes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from msq.functions import call, cast
from msq.functions.aggregates import aggregate_call
from msq.plan.expr import Expr, Literal
from msq.plan.nodes import Aggregate, Read, Scan
from msq.session import Runner, Session
from segments.metadata import ColumnStats, Definition, Entry, StoredColumn
from segments.table.snapshot import Snapshot
from segments.types import BIGINT, DOUBLE, VARCHAR, SqlType, array_of

_INTEGERS_OF = {DOUBLE: BIGINT, array_of(DOUBLE): array_of(BIGINT)}
_ALWAYS_EXACT = 2**53


def widened(name: str, value: Expr, kind: SqlType, session: Session) -> Expr:
    """A cast for the named column, which fails rather than round an integer."""
    if value.type == _INTEGERS_OF.get(kind):
        value = _checked(name, value, session)
    return cast(value, kind, session)


def check_integers(
    table: Snapshot,
    column: StoredColumn,
    entries: Iterable[Entry],
    session: Session,
    runner: Runner,
) -> None:
    """Fail if reading the segments in the column's type would round an integer. Only those whose
    bounds leave a doubt are read."""
    integers = _INTEGERS_OF.get(column.type)
    if not integers:
        return
    doubtful = [entry for entry in entries if _may_round(entry.file.stats.get(column.id), integers)]
    if not doubtful:
        return
    as_written = Definition(1, (StoredColumn(column.id, column.name, integers),))
    field = session.column(column.name, integers)
    origin = replace(table, definition=as_written).holding(doubtful)
    scan = Scan(origin, (Read(field, column.name),), (field,))
    checked = [_checked(column.name, field, session)]
    count = aggregate_call(session.column("rows", BIGINT).name, "COUNT", checked, session)
    runner.collect(Aggregate(scan, (), (count,)))


def _may_round(stats: ColumnStats | None, integers: SqlType) -> bool:
    if stats is None or stats.type != integers:
        return False
    return stats.type.is_array or max(-(stats.low or 0), stats.high or 0) > _ALWAYS_EXACT


def _checked(name: str, value: Expr, session: Session) -> Expr:
    return call("EXACT_IN_DOUBLE", [value, Literal(name, VARCHAR)], session)
