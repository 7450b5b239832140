"""Walks that visit a shared plan once, however often it is used, and keep its uses equal."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TypeVar

from msq.plan.nodes import Plan, Shared, children, map_children

Demand = TypeVar("Demand")


def distinct_nodes(plan: Plan) -> Iterator[Plan]:
    """Every node, with the inside of each shared plan once."""
    seen = set()
    pending = [plan]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Shared):
            if node.id in seen:
                continue
            seen.add(node.id)
        pending += children(node)


def transform_up(plan: Plan, rule: Callable[[Plan], Plan]) -> Plan:
    """Apply a rule to every node, from the leaves up."""
    done: dict[int, Plan] = {}

    def visit(node: Plan) -> Plan:
        if not isinstance(node, Shared):
            return rule(map_children(node, visit))
        if node.id not in done:
            done[node.id] = rule(map_children(node, visit))
        return done[node.id]

    return visit(plan)


def inline_single_uses(plan: Plan) -> Plan:
    uses = Counter(node.id for node in distinct_nodes(plan) if isinstance(node, Shared))

    def inline(node: Plan) -> Plan:
        return node.source if isinstance(node, Shared) and uses[node.id] == 1 else node

    return transform_up(plan, inline) if 1 in uses.values() else plan


def rewrite_on_demand(
    plan: Plan,
    demand: Demand,
    rewrite: Callable[[Plan, list[Demand], dict[int, list[Demand]]], Plan],
) -> Plan:
    """Rewrite the plan, then each shared plan to suit what all of its uses demand.

    `rewrite(plan, demands, asked)` stops at each Shared node, and adds to `asked[node.id]`.
    """
    asked: dict[int, list[Demand]] = defaultdict(list)
    result = rewrite(plan, [demand], asked)
    if not asked:
        return result
    sources = {
        shared.id: rewrite(shared.source, asked[shared.id], asked)
        for shared in reversed(_inputs_first(plan))
        if shared.id in asked
    }
    linked: dict[int, Plan] = {}

    def link(node: Plan) -> Plan:
        return linked[node.id] if isinstance(node, Shared) else map_children(node, link)

    for number, source in reversed(sources.items()):
        linked[number] = Shared(link(source), number)
    return link(result)


def _inputs_first(plan: Plan) -> list[Shared]:
    ordered: dict[int, Shared] = {}

    def visit(node: Plan) -> None:
        if isinstance(node, Shared) and node.id in ordered:
            return
        for child in children(node):
            visit(child)
        if isinstance(node, Shared):
            ordered[node.id] = node

    visit(plan)
    return list(ordered.values())
