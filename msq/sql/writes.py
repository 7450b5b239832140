"""INSERT and REPLACE, into a table or into files."""

from __future__ import annotations

import re
from dataclasses import replace

from sqlglot import exp

from ingest.chunks import Grain
from msq.functions import cast
from msq.plan.expr import Column, Expr, Literal
from msq.plan.nodes import Project
from msq.sql import statements, syntax
from msq.sql.expressions import bind_expression
from msq.sql.layouts import bind_grain, bind_ranges, check_aligned
from msq.sql.mistakes import Blame, Mistake
from msq.sql.relations import Context, Relation, kept, projected
from msq.sql.rollup import as_stored
from msq.sql.scope import Scope
from msq.sql.select import ordinal
from msq.sql.table_functions import values_of
from msq.sql.trees import Node, function_of
from segments.types import BIGINT, DATE, NULL, TIME_COLUMN, TIMESTAMP


def bind_ingest(parsed: syntax.Ingest, context: Context) -> statements.Ingest:
    session, layout = context.session, parsed.layout
    assert layout.grain is not None
    grain = bind_grain(layout.grain, context)
    overwrite = bind_ranges(parsed.overwrite_where, context) if parsed.replaces else None
    if overwrite and parsed.overwrite_where:
        check_aligned(overwrite, grain, parsed.overwrite_where)
    _check_modifiers(parsed.query, grain)
    query, rollup = as_stored(context.query(parsed.query), session)
    _check_names(query, parsed.query)
    selected = len(query.fields)
    stored = _with_time(query, grain, parsed.query, context)
    if rollup and len(stored.fields) > selected:
        rollup = replace(rollup, dimensions=(TIME_COLUMN, *rollup.dimensions))

    scope = Scope(context, stored, "CLUSTERED BY")
    keys: dict[Column, None] = {}
    hidden = []
    for node in layout.cluster_keys or ():
        at = ordinal(node, selected)
        key = bind_expression(node, scope) if at is None else stored.columns[at - selected]
        if not isinstance(key, Column) or key not in stored.columns:
            hidden.append(session.named("key", key))
            key = hidden[-1].column
        keys[key] = None
    plan = stored.plan
    if hidden:
        plan = scope.needs.supply(plan, *(key.expr for key in hidden))
        plan = Project(plan, (*kept(stored.columns), *hidden))
    table = parsed.table.text
    with Blame(parsed.table):
        snapshot = context.snapshot(table)
    return statements.Ingest(
        table, snapshot, plan, stored.names, grain, tuple(keys), overwrite, rollup
    )


def _check_modifiers(query: Node, grain: Grain) -> None:
    if order := query.args.get("order"):
        raise Mistake(
            order,
            "Stored rows are ordered by CLUSTERED BY, not ORDER BY. To store the first few rows, "
            "put ORDER BY and LIMIT in a subquery.",
        )
    if grain.period and (limit := query.args.get("limit") or query.args.get("offset")):
        raise Mistake(limit, "LIMIT and OFFSET need PARTITIONED BY ALL. Put them in a subquery.")


def _item_place(query: Node, relation: Relation, position: int) -> Node:
    is_listed = isinstance(query, exp.Select) and len(query.expressions) == len(relation.fields)
    place: Node = query.expressions[position] if is_listed else query
    return place


def _check_names(relation: Relation, query: Node, unnamed_allowed: bool = False) -> None:
    seen = set()
    for position, name in enumerate(relation.names):
        place = _item_place(query, relation, position)
        if re.fullmatch(r"EXPR\$[0-9]+", name) and not unnamed_allowed:
            raise Mistake(place, f"Column {position + 1} has no name. Give it one with AS.")
        if name in seen:
            raise Mistake(place, f'Two columns are named "{name}". Rename one with AS.')
        seen.add(name)


def _with_time(relation: Relation, grain: Grain, query: Node, context: Context) -> Relation:
    session, names = context.session, relation.names
    exprs: list[Expr] = list(relation.columns)
    if TIME_COLUMN not in names:
        if grain.period:
            raise Mistake(
                query,
                "PARTITIONED BY needs a column named __time. Select a time AS __time, or use "
                "PARTITIONED BY ALL.",
            )
        epoch = Literal(0, TIMESTAMP)
        return projected(relation.plan, (TIME_COLUMN, *names), [epoch, *exprs], session)
    at = names.index(TIME_COLUMN)
    if exprs[at].type == TIMESTAMP:
        return relation
    if exprs[at].type not in (DATE, BIGINT, NULL):
        raise Mistake(
            _item_place(query, relation, at),
            f"__time must be a TIMESTAMP, not {exprs[at].type}. Use TIME_PARSE for text, or "
            "MILLIS_TO_TIMESTAMP for numbers.",
        )
    exprs[at] = cast(exprs[at], TIMESTAMP, session)
    return projected(relation.plan, names, exprs, session)


def bind_export(parsed: syntax.Export, context: Context) -> statements.Export:
    destination = function_of(parsed.destination).lower()
    if not destination:
        raise Mistake(parsed.destination, "Expected a destination: local(exportPath => '...').")
    arguments = values_of(parsed.destination, context)
    query = context.query(parsed.query)
    _check_names(query, parsed.query, unnamed_allowed=True)
    return statements.Export(destination, arguments, parsed.format, query.plan, query.names)
