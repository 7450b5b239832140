"""PIVOT and UNPIVOT."""

from __future__ import annotations

from msgspec.structs import replace
from sqlglot import exp

from msq.functions import call, cast, common_type
from msq.functions.aggregates import aggregate_call, is_aggregate
from msq.plan.expr import Expr, columns_in, conjunction, inputs_of
from msq.plan.nodes import Aggregate, Expand, Filter
from msq.sql.calls import written_call
from msq.sql.expressions import bind_expression
from msq.sql.mistakes import Blame, Mistake
from msq.sql.relations import Context, Field, Relation, relation_of
from msq.sql.scope import Scope
from msq.sql.trees import Node, allow, bare_name, name_of, row_of

# sqlglot's own notes on how other dialects name the columns.
_NAMING = ("columns", "pivot_column_naming")


def bind_pivot(node: Node, source: Relation, context: Context) -> Relation:
    allow(node, "expressions", "fields", "unpivot", "include_nulls", "alias", *_NAMING)
    fields = node.args.get("fields") or []
    if len(fields) != 1 or not fields[0].expressions:
        raise Mistake(node, "Expected one FOR column IN (...).")
    unpivot = node.args.get("unpivot")
    scope = Scope(context, source, "UNPIVOT" if unpivot else "PIVOT")
    with Blame(node):
        relation = (_unpivot if unpivot else _pivot)(node, fields[0], scope)
    return relation.aliased(node.args.get("alias"))


def _row(node: Node, width: int) -> list[Node]:
    row = row_of(node.this if isinstance(node, exp.PivotAlias) else node)
    if len(row) != width:
        raise Mistake(node, f"Expected {width} values here, but found {len(row)}.")
    return row


def _others(source: Relation, used: set[str]) -> list[Field]:
    return [each for each in source.fields if not (each.needs_table or each.column.name in used)]


def _label(entry: Node, row: list[Node]) -> str:
    if isinstance(entry, exp.PivotAlias):
        return str(entry.args["alias"].name)
    return "_".join(
        bare_name(item) or (item.name if item.is_string else item.sql()) for item in row
    )


def _pivot(node: Node, choices: Node, scope: Scope) -> Relation:
    session = scope.session
    keys = [bind_expression(key, scope) for key in row_of(choices.this)]
    measures = []
    for measure in node.expressions:
        suffix = f"_{name_of(measure.args['alias'])}" if isinstance(measure, exp.Alias) else ""
        written = written_call(measure.unalias(), scope, bind_expression)
        if not is_aggregate(written.function):
            raise Mistake(measure, "PIVOT needs an aggregate here.")
        bound = aggregate_call(
            "", written.function, written.args, session, written.distinct, written.filter
        )
        measures.append((suffix, bound))
    names, calls = [], []
    for entry in choices.expressions:
        row = _row(entry, len(keys))
        pairs = zip(keys, (bind_expression(value, scope) for value in row), strict=True)
        chosen = [call("=", pair, session) for pair in pairs]
        for suffix, bound in measures:
            names.append(_label(entry, row) + suffix)
            name = session.column(names[-1], bound.type).name
            calls.append(replace(bound, name=name, filter=conjunction([*chosen, bound.filter])))
    inputs = [*keys, *inputs_of(calls)]
    others = _others(scope.relation, columns_in(*inputs))
    groups = tuple(session.named(each.name, each.column) for each in others)
    plan = Aggregate(scope.needs.supply(scope.relation.plan, *inputs), groups, tuple(calls))
    return relation_of(plan, [*(each.name for each in others), *names])


def _names(node: Node) -> list[str]:
    return [bare_name(item) or name_of(item) for item in row_of(node)]


def _unpivot(node: Node, choices: Node, scope: Scope) -> Relation:
    session = scope.session
    if len(node.expressions) != 1:
        raise Mistake(node, "Put several value columns in brackets: UNPIVOT ((a, b) FOR ...).")
    label_names, value_names = _names(choices.this), _names(node.expressions[0])
    rows: list[list[Expr]] = []
    for entry in choices.expressions:
        row = _row(entry, len(value_names))
        alias = entry.args["alias"] if isinstance(entry, exp.PivotAlias) else None
        if alias is None or isinstance(alias, exp.Identifier):
            alias = exp.Literal.string(_label(entry, row))
        rows.append([bind_expression(each, scope) for each in _row(alias, len(label_names)) + row])
    types = [common_type(each.type for each in column) for column in zip(*rows, strict=True)]
    inputs = [expr for row in rows for expr in row]
    others = _others(scope.relation, columns_in(*inputs))
    names = [*(each.name for each in others), *label_names, *value_names]
    all_types = [*(each.column.type for each in others), *types]
    fields = tuple(session.column(name, kind) for name, kind in zip(names, all_types, strict=True))
    projections = tuple(
        (
            *(each.column for each in others),
            *(cast(expr, kind, session) for expr, kind in zip(row, types, strict=True)),
        )
        for row in rows
    )
    plan = Expand(scope.needs.supply(scope.relation.plan, *inputs), fields, projections)
    if node.args.get("include_nulls"):
        return relation_of(plan, names)
    nulls = [call("IS NULL", [column], session) for column in fields[-len(value_names) :]]
    return relation_of(Filter(plan, call("NOT", [call("AND", nulls, session)], session)), names)
