"""Group one input of a join before the join, when that leaves far fewer rows to match."""

from __future__ import annotations

from msgspec.structs import replace

from msq.functions import can_fail
from msq.plan.estimates import Profiler
from msq.plan.expr import AggregateCall, Call, Column, Literal, Named, columns_in
from msq.plan.nodes import Aggregate, Join, JoinKind, Plan, Project
from msq.plan.rules.joins import terms_of_join
from msq.plan.rules.predicates import has_equal_twins, is_null_without
from msq.plan.rules.properties import names_of, passes_on
from msq.plan.rules.sharing import transform_up
from msq.session import Session
from segments.types import BIGINT, DOUBLE

_LEAST_SHRINKAGE = 4
# Looking a row up in a smaller hash table than this is as quick as grouping it.
_LEAST_BUILD_ROWS = 100_000


def group_before_joins(plan: Plan, session: Session) -> Plan:
    profiler = Profiler()

    def rule(node: Plan) -> Plan:
        if not isinstance(node, Aggregate):
            return node
        join = node.source
        if isinstance(join, Project) and all(map(passes_on, join.outputs)):
            join = join.source
        if not isinstance(join, Join) or join.kind not in (JoinKind.INNER, JoinKind.LEFT):
            return node
        if profiler.profile(join.right).rows < _LEAST_BUILD_ROWS:
            return node
        for side in (join.right, join.left):
            early = _early(node, join, side, session)
            if early:
                rows = min(profiler.profile(side).rows, profiler.profile(join).rows)
                if profiler.profile(early).rows * _LEAST_SHRINKAGE <= rows:
                    return _finish(node, _with_input(join, early), early, session)
        return node

    return transform_up(plan, rule)


def _early(node: Aggregate, join: Join, side: Plan, session: Session) -> Aggregate | None:
    """The calls over one input, grouped by each of its columns that is used in another way."""
    names = names_of(side)
    padded = join.kind is JoinKind.LEFT and side is join.right
    if not all(_can_go_first(call, names, padded) for call in node.calls):
        return None
    used = columns_in(*(key.expr for key in node.keys), *(t.expr for t in terms_of_join(join)))
    keys = tuple(Named(column.name, column) for column in side.fields if column.name in used)
    if not keys or any(has_equal_twins(key.expr.type) for key in keys):
        return None
    calls = (replace(call, name=session.column("partial", call.type).name) for call in node.calls)
    return Aggregate(side, keys, tuple(calls))


def _can_go_first(call: AggregateCall, names: set[str], padded: bool) -> bool:
    # A sum of integers could overflow on rows that the join drops.
    splits = call.function in ("COUNT", "MIN", "MAX") or (call.function, call.type) == (
        "SUM",
        DOUBLE,
    )
    inputs = (*call.args, call.filter)
    if not splits or call.distinct or not columns_in(*inputs) <= names:
        return False
    ignores_padding = any(is_null_without(arg, names) for arg in call.args)
    return not any(map(can_fail, inputs)) and (ignores_padding or not padded)


def _with_input(join: Join, early: Aggregate) -> Join:
    return replace(join, left=early) if early.source is join.left else replace(join, right=early)


def _finish(node: Aggregate, join: Join, early: Aggregate, session: Session) -> Plan:
    calls = []
    outputs = [Named(key.name, key.column) for key in node.keys]
    for call, partial in zip(node.calls, early.calls, strict=True):
        total = session.column("total", call.type)
        counts = call.function == "COUNT"
        function = "SUM" if counts else call.function
        calls.append(AggregateCall(total.name, function, (partial.column,), call.type))
        outputs.append(Named(call.name, _or_zero(total) if counts else total))
    return Project(Aggregate(join, node.keys, tuple(calls)), tuple(outputs))


def _or_zero(count: Column) -> Call:
    return Call("COALESCE", (count, Literal(0, BIGINT)), BIGINT)
