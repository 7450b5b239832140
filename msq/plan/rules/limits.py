"""Move limits down to the sorts that they cut short, and drop the sorts that nothing needs."""

from __future__ import annotations

from msgspec.structs import replace

from msq.plan.expr import AggregateCall, Expr, Literal, SortKey
from msq.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Project,
    Sort,
    Union,
    Window,
    map_children,
)
from msq.plan.rules.properties import has_one_row, no_rows
from msq.plan.rules.sharing import transform_up
from segments.types import VARCHAR

# A limit gathers its rows in one task, so an extra one pays only if they are few.
_MOST_EARLY_ROWS = 100_000


def push_limits(plan: Plan) -> Plan:
    return transform_up(plan, _rule)


def _rule(plan: Plan) -> Plan:
    match plan:
        case Limit(source, count, offset):
            return _limited(source, count, offset)
        case Sort(source, keys):
            deciding = _deciding(keys)
            needed = deciding and not has_one_row(source)
            return Sort(_unordered(source), deciding) if needed else source
        case Aggregate(_, _, calls) if not any(map(_may_list_rows, calls)):
            return map_children(plan, _unordered)
        case Window(_, _, order) if order:
            return map_children(plan, _unordered)
        case Join():
            return map_children(plan, _unordered)
    return plan


def _may_list_rows(call: AggregateCall) -> bool:
    return call.type.is_array or call.type == VARCHAR


def _deciding(keys: tuple[SortKey, ...]) -> tuple[SortKey, ...]:
    first_uses: dict[Expr, SortKey] = {}
    for key in keys:
        if not isinstance(key.expr, Literal):
            first_uses.setdefault(key.expr, key)
    return tuple(first_uses.values())


def _unordered(plan: Plan) -> Plan:
    match plan:
        case Sort(source):
            return source
        case Project() | Filter() | Union():
            return map_children(plan, _unordered)
    return plan


def _limited(plan: Plan, count: int | None, offset: int) -> Plan:
    if count == 0:
        return no_rows(plan.fields)
    if count is None and not offset:
        return plan
    match plan:
        case Project(source, outputs):
            return Project(_limited(source, count, offset), outputs)
        case Limit(source, inner_count, inner_offset):
            if inner_count is not None:
                left = max(inner_count - offset, 0)
                count = left if count is None else min(count, left)
            return _limited(source, count, inner_offset + offset)
        case Join(JoinKind.LEFT | JoinKind.SINGLE | JoinKind.MARK, source):
            if count is not None and count + offset <= _MOST_EARLY_ROWS:
                plan = replace(plan, left=_limited(source, count + offset, 0))
        case Union(branches, fields) if count is not None:
            plan = Union(tuple(_cut_sort(branch, count + offset) for branch in branches), fields)
    return Limit(plan, count, offset)


def _cut_sort(plan: Plan, count: int) -> Plan:
    """Any other branch streams, and stops when the limit above it is reached."""
    match plan:
        case Project(source, outputs):
            return Project(_cut_sort(source, count), outputs)
        case Sort():
            return Limit(plan, count)
    return plan
