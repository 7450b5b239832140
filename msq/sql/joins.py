"""FROM: its items, and the joins between them."""

from __future__ import annotations

from msgspec.structs import replace
from sqlglot import exp

from msq.functions import call
from msq.functions.per_value import is_multi, typed_values
from msq.plan.expr import TRUE, Expr, Literal, conjunction
from msq.plan.nodes import Join, JoinKind, Plan, Project, Unnest
from msq.sql.expressions import bind_condition, bind_expression
from msq.sql.filters import with_filter
from msq.sql.mistakes import Blame, Mistake, unsupported
from msq.sql.pivots import bind_pivot
from msq.sql.relations import MAX_JOINS, NO_RELATION, Context, Field, Relation, kept
from msq.sql.scope import Scope
from msq.sql.tables import bind_table
from msq.sql.trees import Node, allow, function_of, name_of, unbracketed, unknown
from segments.errors import suggestion
from segments.types import NULL, VARCHAR, array_of

_ITEM = ("alias", "joins", "pivots")
_KINDS = {
    **dict.fromkeys(("", "INNER", "CROSS"), JoinKind.INNER),
    **dict.fromkeys(("LEFT", "LEFT OUTER"), JoinKind.LEFT),
    **dict.fromkeys(("RIGHT", "RIGHT OUTER"), JoinKind.RIGHT),
    **dict.fromkeys(("FULL", "FULL OUTER"), JoinKind.FULL),
    "LEFT SEMI": JoinKind.SEMI,
    "LEFT ANTI": JoinKind.ANTI,
}


def bind_from(select: Node, context: Context) -> Relation:
    if not (clause := select.args.get("from_")):
        if select.args.get("joins"):
            raise Mistake(select.args["joins"][0], "A join needs a FROM before it.")
        return NO_RELATION
    return _with_joins(bind_item(clause.this, context), select, context)


def bind_item(node: Node, context: Context) -> Relation:
    alias = node.args.get("alias")
    if _is_unnest(node):
        relation = _unnest(NO_RELATION, node, False, context)
    elif isinstance(node, exp.Table) and not isinstance(node.this, exp.Values):
        allow(node, "this", "db", "version", *_ITEM)
        relation = bind_table(node, context)
    elif isinstance(node, exp.Values):
        bare = exp.Values()
        bare.args = {key: value for key, value in node.args.items() if key not in _ITEM}
        relation = context.query(bare).aliased(alias)
    elif isinstance(node, exp.Subquery | exp.Table):
        allow(node, "this", *_ITEM)
        inner = node.this
        is_item = isinstance(inner, exp.Table) or (
            isinstance(inner, exp.Subquery | exp.Values) and any(map(inner.args.get, _ITEM))
        )
        relation = bind_item(inner, context) if is_item else context.query(inner)
        relation = relation.aliased(alias) if alias or not is_item else relation
    else:
        raise unknown(node)
    for pivot in node.args.get("pivots") or ():
        relation = bind_pivot(pivot, relation, context)
    return _with_joins(relation, node, context)


def _with_joins(relation: Relation, node: Node, context: Context) -> Relation:
    for count, join in enumerate(node.args.get("joins") or ()):
        if count == MAX_JOINS:
            raise Mistake(join, f"FROM can have {MAX_JOINS} joins at most.")
        relation = _join(relation, join, context)
        for pivot in join.args.get("pivots") or ():
            relation = bind_pivot(pivot, relation, context)
    return relation


def _join(left: Relation, node: Node, context: Context) -> Relation:
    allow(node, "this", "side", "kind", "method", "on", "using", "pivots")
    words = " ".join(node.args[key] for key in ("side", "kind") if node.args.get(key))
    if words not in _KINDS:
        raise unsupported(node, f"{words} JOIN")
    kind = _KINDS[words]
    if words == "CROSS" and (node.args.get("on") or node.args.get("using")):
        raise Mistake(node, "A comma or a CROSS JOIN takes no condition. Use JOIN.")
    if _is_unnest(node.this):
        return _join_unnest(left, node, kind, context)
    right = bind_item(node.this, context)
    if twice := {each.table for each in left.fields if each.table} & {
        each.table for each in right.fields
    }:
        raise Mistake(node, f'FROM has "{min(twice)}" twice. Give one another name, with AS.')
    if node.args.get("using") or node.args.get("method"):
        return _join_using(left, right, node, kind, context)
    both = Relation(left.plan, left.fields + right.fields)
    scope = Scope(context, both, "ON")
    condition = bind_condition(node.args["on"], scope) if node.args.get("on") else TRUE
    plan: Plan
    if not scope.needs.waiting(condition):
        plan = Join(kind, left.plan, right.plan, condition)
    elif kind is JoinKind.INNER:
        plan = with_filter(Join(kind, left.plan, right.plan), condition, scope.needs)
    else:
        sides = _with_subqueries([left.plan, right.plan], condition, scope, node.args["on"])
        plan = Join(kind, sides[0], sides[1], condition)
    return Relation(plan, left.fields if kind in (JoinKind.SEMI, JoinKind.ANTI) else both.fields)


def _with_subqueries(sides: list[Plan], condition: Expr, scope: Scope, place: Node) -> list[Plan]:
    """Join each subquery of a condition to the side whose columns it uses."""
    for name in sorted(scope.needs.waiting(condition)):
        used = scope.needs.columns_behind({name})
        uses = [any(column.name in used for column in side.fields) for side in sides]
        if all(uses):
            raise unsupported(place, "In the ON of an outer join, a subquery that uses both sides")
        sides[uses[1]] = scope.needs.supply_columns(sides[uses[1]], {name})
    return sides


def _join_using(
    left: Relation, right: Relation, node: Node, kind: JoinKind, context: Context
) -> Relation:
    session = context.session
    if node.args.get("method"):
        if node.args.get("on") or node.args.get("using"):
            raise Mistake(node, "A NATURAL JOIN takes neither ON nor USING.")
        shared = {each.name for each in right.fields if not each.needs_table}
        places = {f.name: node for f in left.fields if f.name in shared and not f.needs_table}
    else:
        places = {name_of(name): name for name in node.args["using"]}
    equalities, merged, matched = [], [], set()
    for name, place in places.items():
        ours, theirs = (_using_field(side, name, place) for side in (left, right))
        pair = [ours.column, theirs.column]
        with Blame(place):
            equalities.append(call("=", pair, session))
            either = call("COALESCE", pair, session) if kind is JoinKind.FULL else None
        merged.append(session.named(name, either or pair[kind is JoinKind.RIGHT]))
        matched |= {ours, theirs}
    plan = Join(kind, left.plan, right.plan, conjunction(equalities))
    if kind in (JoinKind.SEMI, JoinKind.ANTI):
        return Relation(plan, left.fields)
    first = (Field(name, output.column) for name, output in zip(places, merged, strict=True))
    rest = (replace(f, needs_table=True) if f in matched else f for f in left.fields + right.fields)
    return Relation(Project(plan, (*kept(plan.fields), *merged)), (*first, *rest))


def _using_field(side: Relation, name: str, place: Node) -> Field:
    found = side.find(None, name, place)
    if found is None:
        hint = suggestion(name, side.names)
        raise Mistake(place, f'USING needs a column "{name}" on both sides.{hint}')
    return found


def _is_unnest(node: Node) -> bool:
    return isinstance(node, exp.Table) and function_of(node.this) == "UNNEST"


def _join_unnest(left: Relation, node: Node, kind: JoinKind, context: Context) -> Relation:
    allow(node, "this", "side", "kind", "on")
    allow(node.this, "this", "alias")
    relation = _unnest(left, node.this, kind is JoinKind.LEFT, context)
    scope = Scope(context, relation, "ON")
    condition = bind_condition(node.args["on"], scope) if node.args.get("on") else TRUE
    if kind is not JoinKind.INNER and (kind, condition) != (JoinKind.LEFT, TRUE):
        advice = "Use CROSS JOIN UNNEST(...), or LEFT JOIN UNNEST(...) ON TRUE."
        raise unsupported(node, "This join with UNNEST", advice)
    return replace(relation, plan=with_filter(relation.plan, condition, scope.needs))


def _unnest(left: Relation, node: Node, keep_empty: bool, context: Context) -> Relation:
    allow(node, "this", *_ITEM)
    if len(node.this.expressions) != 1:
        raise Mistake(node, "UNNEST takes one array.")
    scope, [argument] = Scope(context, left, "UNNEST"), node.this.expressions
    elements = typed_values(bind_expression(argument, scope))
    # A multi-value string with no value is one NULL, here as in GROUP BY.
    keep_empty |= is_multi(elements.type) or function_of(unbracketed(argument)) == "MV_TO_ARRAY"
    if elements.type == NULL:
        elements = Literal(None, array_of(VARCHAR))
    if elements.type.element is None:
        raise Mistake(node, f"UNNEST takes an array, not {elements.type}.")
    alias = node.args.get("alias")
    name = name_of(alias.this) if alias and alias.this else "EXPR$0"
    column = context.session.column(name, elements.type.element)
    plan = Unnest(scope.needs.supply(left.plan, elements), elements, column, keep_empty)
    added = Relation(plan, (Field(name, column),)).aliased(alias)
    return Relation(plan, left.fields + added.fields)
