"""What is stored for the aggregates of an ingestion: their results, or their mergeable states."""

from __future__ import annotations

from dataclasses import replace

from msq.functions.aggregates import finalized, merge_rule, unfinalized
from msq.plan.expr import AggregateCall, Column, Expr, columns_in, substitute
from msq.plan.nodes import Aggregate, Filter, Limit, Plan, Project, Sort
from msq.session import Session
from msq.sql.relations import Relation, kept, projected
from msq.sql.statements import Rollup


def as_stored(query: Relation, session: Session) -> tuple[Relation, Rollup | None]:
    plan = query.plan
    sources: list[Expr] = list(query.columns)
    while isinstance(plan, Project | Filter | Sort | Limit):
        if isinstance(plan, Project):
            by_name = {output.name: output.expr for output in plan.outputs}
            sources = [substitute(source, by_name) for source in sources]
        plan = plan.source
    if not isinstance(plan, Aggregate) or not (plan.calls or plan.keys):
        return query, None
    calls: dict[Expr, AggregateCall] = {call.column: call for call in plan.calls}
    outputs: list[Expr] = list(query.columns)
    if session.settings.finalize_aggregations:
        pairs = zip(outputs, sources, strict=True)
        outputs = [finalized(each, session) if source in calls else each for each, source in pairs]
        return projected(query.plan, query.names, outputs, session), None

    keys = {key.name for key in plan.keys}
    states, dimensions, aggregators = [], [], []
    for at, (name, source) in enumerate(zip(query.names, sources, strict=True)):
        if source in calls:
            state = unfinalized(calls[source])
            if state != calls[source]:
                states.append(replace(state, name=session.column(name, state.type).name))
                outputs[at] = states[-1].column
            if (rule := merge_rule(state)) is not None:
                aggregators.append((name, rule))
        elif columns_in(source) <= keys:
            dimensions.append(name)
    stored = projected(_with_calls(query.plan, tuple(states)), query.names, outputs, session)
    is_rollup = len(dimensions) + len(aggregators) == len(sources)
    return stored, Rollup(tuple(dimensions), tuple(aggregators)) if is_rollup else None


def _with_calls(plan: Plan, calls: tuple[AggregateCall, ...]) -> Plan:
    """The plan, with more calls in its Aggregate and their columns passed up."""
    if isinstance(plan, Aggregate):
        return replace(plan, calls=plan.calls + calls)
    assert isinstance(plan, Project | Filter | Sort | Limit)
    source = _with_calls(plan.source, calls)
    if isinstance(plan, Project):
        added: list[Column] = [call.column for call in calls]
        return Project(source, plan.outputs + kept(added))
    return replace(plan, source=source)
