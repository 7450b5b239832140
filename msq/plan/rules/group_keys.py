"""Group by fewer keys, where the others follow from them."""

from __future__ import annotations

from msq.plan.expr import Column, Expr, Named, columns_in, substitute
from msq.plan.nodes import Aggregate, Plan, Project
from msq.plan.rules.predicates import has_equal_twins
from msq.plan.rules.sharing import transform_up


def drop_derived_keys(plan: Plan) -> Plan:
    return transform_up(plan, _rule)


def _rule(plan: Plan) -> Plan:
    if not isinstance(plan, Aggregate) or len(plan.keys) < 2:
        return plan
    plain: dict[str, Expr] = {}
    for key in plan.keys:
        if isinstance(key.expr, Column) and not has_equal_twins(key.expr.type):
            plain.setdefault(key.expr.name, key.column)
    derived = {
        key.name: substitute(key.expr, plain)
        for key in plan.keys
        if columns_in(key.expr) <= plain.keys() and key.column not in plain.values()
    }
    kept = tuple(key for key in plan.keys if key.name not in derived)
    if not derived or not kept:  # Without any key there would be a row even for no input.
        return plan
    outputs = (Named(column.name, derived.get(column.name, column)) for column in plan.fields)
    return Project(Aggregate(plan.source, kept, plan.calls), tuple(outputs))
