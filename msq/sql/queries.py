"""Queries of every form: WITH, set operations and VALUES."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from msq.functions import cast, common_type
from msq.plan.expr import Expr, Literal
from msq.plan.nodes import Aggregate, Join, JoinKind, Plan, Project, Shared, Union, Values
from msq.session import Session
from msq.sql.domains import all_alike, numbered
from msq.sql.expressions import bind_expression
from msq.sql.mistakes import Blame, Mistake, Place
from msq.sql.relations import NO_RELATION, ONE_ROW, Context, Relation, kept, projected, relation_of
from msq.sql.scope import Scope
from msq.sql.select import MODIFIERS, bind_select, with_modifiers
from msq.sql.trees import Node, allow, function_of, name_of, unbracketed
from segments import columns
from segments.batch import Batch
from segments.types import SqlType


def bind_query(node: Node, context: Context) -> Relation:
    node = unbracketed(node)
    if clause := node.args.get("with_"):
        context = _with_ctes(clause, context)
    match node:
        case exp.Select():
            return bind_select(node, context)
        case exp.Subquery():
            allow(node, "this", *MODIFIERS)
            relation = bind_query(node.this, context)
        case exp.Values():
            allow(node, "expressions", "alias", *MODIFIERS)
            relation = bind_values(node, context).aliased(node.args.get("alias"))
        case exp.SetOperation():
            relation = _set_operations(node, context)
        case _:
            raise Mistake(node, "Expected a query.")
    return with_modifiers(node, relation, context)


def _with_ctes(clause: Node, context: Context) -> Context:
    allow(clause, "expressions")
    own: dict[str, Relation] = {}
    context = replace(context, ctes=ChainMap(own, dict(context.ctes)))
    for cte in clause.expressions:
        allow(cte, "this", "alias")
        name = name_of(cte.args["alias"].this)
        if name in own:
            raise Mistake(cte.args["alias"], f'WITH defines "{name}" twice.')
        relation = bind_query(cte.this, context).aliased(cte.args["alias"])
        own[name] = replace(relation, plan=Shared(relation.plan, context.session.number()))
    return context


def bind_values(node: Node, context: Context) -> Relation:
    session, scope = context.session, Scope(context, NO_RELATION, "VALUES")
    rows: list[list[Expr]] = []
    for row in node.expressions:
        cells = row.expressions
        if len(cells) == 1 and function_of(cells[0]) == "ROW":
            cells = cells[0].expressions
        if not cells or (rows and len(cells) != len(rows[0])):
            raise Mistake(row, "The rows of VALUES must all have the same number of values.")
        rows.append([bind_expression(cell, scope) for cell in cells])
    names = [f"EXPR${position}" for position in range(len(rows[0]))]
    types = _common_types([[cell.type for cell in row] for row in rows], node)
    with Blame(node):
        rows = [_cast_all(row, types, session) for row in rows]
    fields = tuple(session.column(name, kind) for name, kind in zip(names, types, strict=True))
    constants = [[cell.value for cell in row if isinstance(cell, Literal)] for row in rows]
    if all(len(row) == len(fields) for row in constants):
        by_column = zip(fields, zip(*constants, strict=True), strict=True)
        arrays = {each.name: columns.from_values(values, each.type) for each, values in by_column}
        return relation_of(Values(fields, Batch(arrays, len(rows))), names)
    branches = (projected(scope.needs.supply(ONE_ROW, *row), names, row, session) for row in rows)
    return relation_of(Union(tuple(branch.plan for branch in branches), fields), names)


def _common_types(rows: Sequence[Sequence[SqlType]], place: Place) -> list[SqlType]:
    with Blame(place):
        return [common_type(dict.fromkeys(types)) for types in zip(*rows, strict=True)]


def _cast_all(exprs: Sequence[Expr], types: Sequence[SqlType], session: Session) -> list[Expr]:
    return [cast(expr, kind, session) for expr, kind in zip(exprs, types, strict=True)]


def _set_operations(node: Node, context: Context) -> Relation:
    """A chain of them is bound in a loop, and each run of UNIONs becomes one."""
    steps = [node]
    while isinstance(first := steps[-1].this, exp.SetOperation) and not any(
        first.args.get(key) for key in MODIFIERS
    ):
        steps.append(first)
    session = context.session
    run = [bind_query(first, context)]
    distinct = 0  # How many of the run are under a UNION without ALL.

    def finish_run(place: Node) -> Relation:
        unique = [_distinct(union_all(run[:distinct], session, place), session)] if distinct else []
        return union_all(unique + run[distinct:], session, place)

    for step in reversed(steps):
        allow(step, "this", "expression", "distinct", *MODIFIERS)
        right = bind_query(step.expression, context)
        if len(right.fields) != len(run[0].fields):
            raise Mistake(
                step.expression,
                f"Both sides of {step.key.upper()} need the same number of columns, but the first "
                f"has {len(run[0].fields)} and this one {len(right.fields)}.",
            )
        if isinstance(step, exp.Union):
            run.append(right)
            distinct = len(run) if step.args.get("distinct") else distinct
        else:
            run, distinct = [_intersect_or_except(step, finish_run(step), right, session)], 0
    return finish_run(steps[0].expression)


def _aligned(relations: Sequence[Relation], session: Session, place: Place) -> list[Relation]:
    types = _common_types([[c.type for c in relation.columns] for relation in relations], place)
    with Blame(place):
        return [
            projected(each.plan, each.names, _cast_all(each.columns, types, session), session)
            for each in relations
        ]


def union_all(relations: Sequence[Relation], session: Session, place: Place) -> Relation:
    if len(relations) == 1:
        return relations[0]
    aligned = _aligned(relations, session, place)
    fields = tuple(session.column(each.name, each.column.type) for each in aligned[0].fields)
    return relation_of(Union(tuple(each.plan for each in aligned), fields), aligned[0].names)


def _distinct(relation: Relation, session: Session) -> Relation:
    keys = tuple(session.named(each.name, each.column) for each in relation.fields)
    return relation_of(Aggregate(relation.plan, keys, ()), relation.names)


def _intersect_or_except(node: Node, left: Relation, right: Relation, session: Session) -> Relation:
    kind = JoinKind.SEMI if isinstance(node, exp.Intersect) else JoinKind.ANTI
    left, right = _aligned([left, right], session, node.expression)
    plan: Plan
    if node.args.get("distinct"):
        plan = Join(kind, left.plan, right.plan, all_alike(left.columns, right.columns))
        return _distinct(replace(left, plan=plan), session)
    # With ALL, the nth copy of a row on the left is matched with the nth on the right.
    lefts, left_copy = numbered(left.plan, left.columns, (), session)
    rights, right_copy = numbered(right.plan, right.columns, (), session)
    alike = all_alike((*left.columns, left_copy), (*right.columns, right_copy))
    return replace(left, plan=Project(Join(kind, lefts, rights, alike), kept(left.columns)))
