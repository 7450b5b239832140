"""DELETE and UPDATE."""

from __future__ import annotations

import dataclasses

from msgspec.structs import replace

from msq.plan.conditions import condition_of
from msq.plan.expr import Expr
from msq.plan.nodes import Filter, Join, Plan, Shared, map_children
from msq.session import Runner, Session
from msq.sql.statements import Delete, Update
from msq.statements.edit import Edit, editing, rows_read
from msq.statements.outcome import Outcome
from msq.statements.rewrite import (
    TableRows,
    assigned,
    chosen_values,
    matching_rows,
    not_true,
    remove_rows,
    repeatable,
    rewrite,
)
from msq.statements.write import Write, usual_layout
from segments.metadata import StoredColumn


def delete_or_update(statement: Delete | Update, session: Session, runner: Runner) -> Outcome:
    rows, condition = _rows(statement), statement.condition
    operation = "DELETE" if isinstance(statement, Delete) else "UPDATE"
    with editing(operation, statement, rows.table, [rows.plan], session, runner) as edit:
        edit.depend_on(condition_of(condition, rows.scan.reads))
        rows = dataclasses.replace(rows, plan=_with_settled_subqueries(rows.plan, edit))
        if isinstance(statement, Delete):
            return edit.commit(0, remove_rows(edit, rows, condition))
        values = _updated(statement, session)
        found = matching_rows(edit, rows, condition)
        rewrite(edit, [entry for entry, _ in found], rows.within, values)
        updated = sum(count for _, count in found)
        return edit.commit(updated, updated)


def planned(statement: Delete | Update, session: Session) -> Write:
    rows = _rows(statement)
    plan = rows.within(rows.table.entries(condition_of(statement.condition, rows.scan.reads)))
    layout = usual_layout(rows.table)
    if isinstance(statement, Delete):
        return Write(Filter(plan, not_true(statement.condition, session)), rows.values, layout)
    return Write(plan, _updated(statement, session), layout)


def _rows(statement: Delete | Update) -> TableRows:
    return TableRows(statement.target.snapshot, statement.target.scan, statement.rows)


def _updated(statement: Update, session: Session) -> dict[StoredColumn, Expr]:
    rows = _rows(statement)
    branch = (statement.condition, assigned(rows.table, statement.assignments, session))
    return chosen_values(rows.table, [branch], rows.values, session)


def _with_settled_subqueries(rows: Plan, edit: Edit) -> Plan:
    """They are read to find the segments and again to rewrite them, and must not differ."""
    settled: dict[int, Plan] = {}  # The shared plans, by id.

    def target(node: Plan) -> Plan:
        if isinstance(node, Join):
            edit.depend_on(*rows_read(node.right, edit.base))
            left = target(node.left)
            return replace(node, left=left, right=repeatable(subquery(node.right), edit))
        changed = map_children(node, target)
        if isinstance(node, Shared):
            settled[node.id] = changed
        return changed

    def subquery(node: Plan) -> Plan:
        if not isinstance(node, Shared):
            return map_children(node, subquery)
        if node.id not in settled:
            settled[node.id] = repeatable(map_children(node, subquery), edit)
        return settled[node.id]

    return target(rows)
