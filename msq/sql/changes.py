"""DELETE, UPDATE, MERGE and COMPACT."""

from __future__ import annotations

from collections.abc import Iterable

from sqlglot import Token

from msq.plan.expr import TRUE, Expr
from msq.sql import statements, syntax
from msq.sql.expressions import bind_condition, bind_expression
from msq.sql.joins import bind_item
from msq.sql.layouts import bind_grain, bind_ranges
from msq.sql.mistakes import Mistake, Place, unsupported
from msq.sql.relations import Context, Field, Relation, scan_of
from msq.sql.scope import Scope
from msq.sql.trees import Node, bare_name
from segments.errors import suggestion
from segments.table.snapshot import Snapshot


def check_column(snapshot: Snapshot, name: str, place: Place) -> str:
    if name not in snapshot.by_name:
        hint = suggestion(name, snapshot.by_name)
        raise Mistake(place, f'"{snapshot.name}" has no column "{name}".{hint}')
    return name


def _target(parsed: syntax.Target, context: Context) -> tuple[statements.Target, Relation]:
    snapshot = context.existing(parsed.table.text, parsed.table)
    scan = scan_of(snapshot, context.session)
    fields = tuple(Field(read.source, read.column, parsed.alias) for read in scan.reads)
    return statements.Target(snapshot, scan), Relation(scan, fields)


def _assignments(
    pairs: Iterable[tuple[Token, Node]], snapshot: Snapshot, scope: Scope
) -> statements.Assignments:
    values: dict[str, Expr] = {}
    for column, value in pairs:
        if check_column(snapshot, column.text, column) in values:
            raise Mistake(column, f'"{column.text}" is given two values.')
        values[column.text] = bind_expression(value, scope)
    return tuple(values.items())


def bind_change(parsed: syntax.Change, context: Context) -> statements.Delete | statements.Update:
    target, relation = _target(parsed.target, context)
    scope = Scope(context, relation, "UPDATE" if parsed.assignments else "DELETE")
    condition = bind_condition(parsed.where, scope) if parsed.where else TRUE
    assignments = _assignments(parsed.assignments, target.snapshot, scope)
    rows = scope.needs.supply(target.scan, condition, *(value for _, value in assignments))
    if assignments:
        return statements.Update(target, rows, condition, assignments)
    return statements.Delete(target, rows, condition)


def bind_merge(parsed: syntax.Merge, context: Context) -> statements.Merge:
    target, relation = _target(parsed.target, context)
    source = bind_item(parsed.source, context)
    if any(each.table == parsed.target.alias for each in source.fields):
        raise Mistake(parsed.source, "The source has the target's name. Give it another, with AS.")
    visible = {
        "matched": Relation(relation.plan, relation.fields + source.fields),
        "not matched": source,
        "not matched by source": relation,
    }

    def without_subqueries(scope: Scope, place: Place, *exprs: Expr) -> None:
        if any(map(scope.needs.waiting, exprs)):
            raise unsupported(place, "A subquery in MERGE's ON or WHEN", "Put it in USING.")

    scope = Scope(context, visible["matched"], "ON")
    on = bind_condition(parsed.on, scope)
    without_subqueries(scope, parsed.on, on)
    clauses = []
    for clause in parsed.clauses:
        scope = Scope(context, visible[clause.when], "MERGE")
        condition = bind_condition(clause.condition, scope) if clause.condition else TRUE
        assignments = _clause_assignments(clause, target.snapshot, scope)
        without_subqueries(scope, clause.place, condition, *(value for _, value in assignments))
        clauses.append(statements.MergeClause(clause.when, condition, clause.action, assignments))
    return statements.Merge(target, source.plan, on, tuple(clauses))


def _clause_assignments(
    clause: syntax.MergeClause, snapshot: Snapshot, scope: Scope
) -> statements.Assignments:
    columns = clause.columns
    if clause.action == "insert" and not columns:
        columns = [Token.identifier(column.name) for column in snapshot.columns]
    if len(columns) != len(clause.values):
        names = ", ".join(column.text for column in columns)
        raise Mistake(clause.place, f"INSERT needs one value for each of {names}.")
    return _assignments(zip(columns, clause.values, strict=True), snapshot, scope)


def bind_compact(parsed: syntax.Compact, context: Context) -> statements.Compact:
    snapshot, layout = context.existing(parsed.table.text, parsed.table), parsed.layout

    def key(node: Node) -> str:
        if (name := bare_name(node)) is None:
            raise Mistake(node, "COMPACT clusters by the table's columns. Give a column's name.")
        return check_column(snapshot, name, node)

    return statements.Compact(
        snapshot,
        bind_ranges(parsed.where, context),
        None if layout.grain is None else bind_grain(layout.grain, context),
        None
        if layout.cluster_keys is None
        else tuple(dict.fromkeys(map(key, layout.cluster_keys))),
    )
