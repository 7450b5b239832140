"""Exact distinct aggregates as two GROUP BYs, which shuffle and spill like any other.

The calls on one argument share a first GROUP BY that adds it to the keys. If there are several
arguments, or plain calls too, each set is aggregated apart and the results are joined on the keys.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ingest.external import External
from msq.functions.per_value import is_multi, value_type
from msq.plan.expr import TRUE, AggregateCall, Call, Expr, Literal, Named
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Join,
    JoinKey,
    JoinKind,
    Plan,
    Project,
    Scan,
    Series,
    Shared,
    Unnest,
    Values,
)
from msq.plan.rules.properties import selection
from msq.plan.rules.sharing import transform_up
from msq.session import Session


def group_distinct_arguments(plan: Plan, session: Session) -> Plan:
    def rule(node: Plan) -> Plan:
        if isinstance(node, Aggregate) and any(map(_can_group, node.calls)):
            return _grouped(node, session)
        return node

    return transform_up(plan, rule)


def _can_group(call: AggregateCall) -> bool:
    """Calls that make lists or text hold every value anyway, and sort them."""
    return call.distinct and call.type.is_number


def _counted(call: AggregateCall) -> tuple[Expr, ...]:
    """The arguments that DISTINCT applies to, NULL where the call's filter rejects the row."""
    first, *others = call.args
    values = (first, *(arg for arg in others if not isinstance(arg, Literal)))
    if call.filter == TRUE:
        return values
    return tuple(Call("CASE", (call.filter, v, Literal(None, v.type)), v.type) for v in values)


def _grouped(node: Aggregate, session: Session) -> Plan:
    sets: dict[tuple[Expr, ...], list[AggregateCall]] = {}
    for call in node.calls:
        sets.setdefault(_counted(call) if _can_group(call) else (), []).append(call)
    source = node.source
    if len(sets) > 1 and not _is_cheap_to_repeat(source):
        source = Shared(source, session.number())
    parts: list[Plan] = []
    for values, calls in sets.items():
        keys = (
            tuple(session.named("distinct", key.expr) for key in node.keys) if parts else node.keys
        )
        part = Aggregate(source, keys, tuple(calls))
        parts.append(_twice(part, values, session) if values else part)
    return selection(_joined(parts, len(node.keys)), node.fields)


def _is_cheap_to_repeat(plan: Plan) -> bool:
    """Reading a few stored columns again beats keeping them; files are parsed only once."""
    match plan:
        case Scan(origin):
            return not isinstance(origin, External)
        case Project(source) | Expand(source):
            return _is_cheap_to_repeat(source)
    return isinstance(plan, Values | Series | Shared)


def _twice(node: Aggregate, values: Sequence[Expr], session: Session) -> Plan:
    source = node.source
    arguments = []
    for value in values:
        if is_multi(value.type):
            element = session.column("value", value_type(value.type))
            source, value = Unnest(source, value, element, keep_empty=True), element
        arguments.append(session.named("distinct", value))
    calls = []
    for call in node.calls:
        columns = (argument.column for argument in arguments)
        first = next(columns)
        others = (arg if isinstance(arg, Literal) else next(columns) for arg in call.args[1:])
        calls.append(replace(call, args=(first, *others), distinct=False, filter=TRUE))
    keys = tuple(Named(key.name, key.column) for key in node.keys)
    return Aggregate(Aggregate(source, (*node.keys, *arguments), ()), keys, tuple(calls))


def _joined(parts: Sequence[Plan], key_count: int) -> Plan:
    """A balanced tree of joins. Every part has the same groups, with its keys first."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    left, right = _joined(parts[:half], key_count), _joined(parts[half:], key_count)
    pairs = zip(left.fields[:key_count], right.fields[:key_count], strict=True)
    keys = tuple(JoinKey(*pair, nulls_equal=True) for pair in pairs)
    return Join(JoinKind.INNER, left, right, keys=keys)
