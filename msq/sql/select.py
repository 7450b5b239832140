"""SELECT: its clauses, in the order in which they take effect."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from sqlglot import exp

from msq.plan.expr import TRUE, Column, Expr, Named, SortKey
from msq.plan.nodes import Limit, Plan, Project, Sort
from msq.sql.calls import has_aggregate
from msq.sql.expressions import bind_condition, bind_expression, whole_number
from msq.sql.filters import with_filter
from msq.sql.grouping import GroupBy
from msq.sql.joins import bind_from
from msq.sql.mistakes import Mistake
from msq.sql.relations import Context, Field, Relation, kept, relation_of
from msq.sql.scope import Keys, Scope, no_such_alias
from msq.sql.trees import Node, allow, bare_name, name_of, unbracketed
from msq.sql.windows import sort_key

MODIFIERS = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "distinct", "from_", "joins", "where", "group", "having")
_UNGROUPED = "is neither in GROUP BY nor inside an aggregate. Group by it, or use ANY_VALUE."
_UNSELECTED = "is not selected. With DISTINCT, ORDER BY can only use what is."


@dataclass(frozen=True, slots=True)
class _Item:
    name: str
    source: Node | Field
    place: Node


def bind_select(node: Node, context: Context) -> Relation:
    allow(node, *_CLAUSES, "windows", "qualify", *MODIFIERS)
    source = bind_from(node, context)
    plan = source.plan
    if where := node.args.get("where"):
        rows = Scope(context, source, "WHERE")
        plan = with_filter(plan, bind_condition(where.this, rows), rows.needs)
    items = _items(node, source)
    group_by = _group_by(node, items, Scope(context, source, "GROUP BY"))
    scope = group_by.scope if group_by else Scope(context, source, "SELECT")
    scope = replace(scope, windows=_named_windows(node))
    exprs = [_bind_item(item, scope) for item in items]

    scope = replace(scope, aliases=_aliases(items, exprs))
    having: Expr = TRUE
    qualify: Expr = TRUE
    if clause := node.args.get("having"):
        inner = replace(scope, clause="HAVING", windows=None, aliases_first=True)
        having = bind_condition(clause.this, inner)
    if clause := node.args.get("qualify"):
        qualify = bind_condition(clause.this, replace(scope, clause="QUALIFY"))
    distinct = node.args.get("distinct")
    order = [] if distinct else _order(node, items, exprs, scope)

    plan = with_filter(group_by.plan(plan) if group_by else plan, having, scope.needs)
    plan = scope.needs.supply_columns(plan, scope.needs.window_columns)
    plan = with_filter(plan, qualify, scope.needs)
    if distinct:
        allow(distinct)
        unique = GroupBy(Scope(context, source, "DISTINCT", scope.needs), _UNSELECTED)
        pairs = zip(items, exprs, strict=True)
        exprs = [unique.add_key(item.source, expr, item.place) for item, expr in pairs]
        plan = unique.plan(plan)
        scope = replace(unique.scope, aggregation=None, aliases=_aliases(items, exprs))
        order = _order(node, items, exprs, scope)
    return _finished(node, plan, items, exprs, order, scope)


def with_modifiers(node: Node, relation: Relation, context: Context) -> Relation:
    """ORDER BY, LIMIT and OFFSET on a query other than a SELECT."""
    if not any(node.args.get(key) for key in ("order", "limit", "offset")):
        return relation
    items = [_Item(each.name, each, node) for each in relation.fields]
    exprs = relation.columns
    scope = Scope(context, relation, "ORDER BY", aliases=_aliases(items, exprs))
    return _finished(node, relation.plan, items, exprs, _order(node, items, exprs, scope), scope)


def _items(node: Node, source: Relation) -> list[_Item]:
    items: list[_Item] = []
    for position, item in enumerate(node.expressions):
        inner = unbracketed(item)
        if isinstance(item, exp.Alias):
            items.append(_Item(name_of(item.args["alias"]), item.this, item))
        elif isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            taken = {earlier.name for earlier in items}
            items += (_Item(_unused(f.name, taken), f, item) for f in _starred(item, source))
        elif isinstance(inner, exp.Column):
            items.append(_Item(name_of(inner.this), inner, item))
        else:
            items.append(_Item(f"EXPR${position}", item, item))
    if not items:
        raise Mistake(node, "There is nothing to select: * needs a FROM with columns.")
    return items


def _unused(name: str, taken: set[str]) -> str:
    """As in Druid, `*` gives a name that is taken a number: id, id0, id1."""
    numbered = (f"{name}{number}" for number in itertools.count())
    unused = next(each for each in numbered if each not in taken) if name in taken else name
    taken.add(unused)
    return unused


def _starred(node: Node, source: Relation) -> Iterator[Field]:
    if isinstance(node, exp.Star):
        allow(node)
        return (each for each in source.fields if not each.needs_table)
    allow(node.this)
    table = name_of(node.args["table"])
    if all(each.table != table for each in source.fields):
        raise no_such_alias(table, source.fields, node)
    return (each for each in source.fields if each.table == table)


def _bind_item(item: _Item, scope: Scope) -> Expr:
    if isinstance(item.source, Field):
        return scope.value_of(item.source, item.place)
    return bind_expression(item.source, scope)


def _aliases(items: list[_Item], exprs: Sequence[Expr]) -> dict[str, Expr | None]:
    aliases: dict[str, Expr | None] = {}
    for item, expr in zip(items, exprs, strict=True):
        aliases[item.name] = expr if aliases.get(item.name, expr) == expr else None
    return aliases


def _named_windows(node: Node) -> dict[str, Node]:
    windows: dict[str, Node] = {}
    for window in node.args.get("windows") or ():
        if windows.setdefault(name_of(window.this), window) is not window:
            raise Mistake(window, f'There are two windows named "{name_of(window.this)}".')
    return windows


def ordinal(node: Node, count: int) -> int | None:
    """The index of the column that a whole number stands for."""
    if not isinstance(node, exp.Literal) or node.is_string or not node.this.isdigit():
        return None
    if len(node.this) > 9 or not 1 <= int(node.this) <= count:
        raise Mistake(node, f"There is no such column: they are numbered from 1 to {count}.")
    return int(node.this) - 1


def _group_by(node: Node, items: list[_Item], rows: Scope) -> GroupBy | None:
    group = node.args.get("group")
    later = [node.args[key] for key in ("order", "qualify") if node.args.get(key)]
    parts = [*node.expressions, *later, *(node.args.get("windows") or ())]
    if not (group or node.args.get("having") or any(map(has_aggregate, parts))):
        return None
    by_name = {item.name: item for item in reversed(items)}

    def selected(key: Node) -> Node | Field:
        if (at := ordinal(key, len(items))) is not None:
            return items[at].source
        name = bare_name(key)
        if name in by_name and rows.relation.find(None, name, key) is None:
            return by_name[name].source
        return key

    group_by = GroupBy(rows, _UNGROUPED)
    if group:
        group_by.add_clause(group, selected)
    return group_by


def _order(node: Node, items: list[_Item], exprs: Sequence[Expr], scope: Scope) -> list[SortKey]:
    if not (order := node.args.get("order")):
        return []
    allow(order, "expressions")
    scope = replace(scope, clause="ORDER BY", aliases_first=True)
    selected = Keys("", scope.session)
    for item, expr in zip(items, exprs, strict=True):
        selected.add(item.source, expr, scope.relation)

    def key(of: Node) -> Expr:
        if (at := ordinal(of, len(items))) is not None:
            return exprs[at]
        return selected.find(unbracketed(of), scope.relation) or bind_expression(of, scope)

    return [sort_key(ordered, key(ordered.this)) for ordered in order.expressions]


def _finished(
    node: Node,
    plan: Plan,
    items: list[_Item],
    exprs: Sequence[Expr],
    order: list[SortKey],
    scope: Scope,
) -> Relation:
    session = scope.session
    outputs = [session.named(item.name, expr) for item, expr in zip(items, exprs, strict=True)]
    by_expr: dict[Expr, Column] = {each.expr: each.column for each in outputs} if order else {}
    hidden: list[Named] = []
    for key in order:
        if key.expr not in by_expr:
            hidden.append(session.named("order", key.expr))
            by_expr[key.expr] = hidden[-1].column
    plan = scope.needs.supply(plan, *exprs, *(each.expr for each in hidden))
    plan = Project(plan, (*outputs, *hidden))
    if order:
        plan = Sort(plan, tuple(replace(key, expr=by_expr[key.expr]) for key in order))
    plan = _limited(node, plan, scope.context)
    if hidden:
        plan = Project(plan, kept(output.column for output in outputs))
    return relation_of(plan, (item.name for item in items))


def _limited(node: Node, plan: Plan, context: Context) -> Plan:
    def amount(part: Node, what: str) -> int:
        if (value := whole_number(part, context, what)) < 0:
            raise Mistake(part, f"{what} cannot be negative.")
        return value

    count, skipped = None, 0
    if isinstance(limit := node.args.get("limit"), exp.Fetch):
        allow(limit, "direction", "count", "limit_options")
        if options := limit.args.get("limit_options"):
            allow(options, "rows")
        count = amount(limit.args["count"], "FETCH") if limit.args.get("count") else 1
    elif limit:
        allow(limit, "expression")
        count = amount(limit.expression, "LIMIT")
    if offset := node.args.get("offset"):
        allow(offset, "expression")
        skipped = amount(offset.expression, "OFFSET")
    return plan if count is None and not skipped else Limit(plan, count, skipped)
