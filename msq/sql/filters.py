"""WHERE, HAVING and the like."""

from __future__ import annotations

from msq.plan.expr import Call, Expr, conjunction, conjuncts
from msq.plan.nodes import Plan
from msq.sql.relations import filtered
from msq.sql.scope import Needs
from segments.types import BOOLEAN


def with_filter(plan: Plan, condition: Expr, needs: Needs) -> Plan:
    """Each part of a condition is tested as soon as the subqueries that it needs are joined."""
    if not needs.waiting(condition):
        return filtered(plan, condition)
    parts = [part for whole in conjuncts(condition) for part in _without_not_or(whole)]
    ready: list[Expr] = []
    for part in sorted(parts, key=lambda part: bool(needs.waiting(part))):
        if needs.waiting(part):
            plan, ready = needs.supply(filtered(plan, conjunction(ready)), part), []
        ready.append(part)
    return filtered(plan, conjunction(ready))


def _without_not_or(condition: Expr) -> list[Expr]:
    match condition:
        case Call("NOT", (Call("OR", parts),)):
            return [Call("NOT", (part,), BOOLEAN) for part in parts]
    return [condition]
