"""What is stored for the aggregates of an ingestion: their results, or their mergeable states."""

from __future__ import annotations

from msgspec.structs import replace

from msq.functions.aggregates import finalized, merge_rule, unfinalized
from msq.plan.expr import AggregateCall, Column, Expr, columns_in
from msq.plan.nodes import Aggregate, Filter, Limit, Plan, Project, Shared, Sort
from msq.session import Session
from msq.sql.relations import Relation, kept, projected
from msq.sql.statements import Rollup


def as_stored(query: Relation, session: Session) -> tuple[Relation, Rollup | None]:
    plan, projects = query.plan, []
    while isinstance(plan, Project | Filter | Sort | Limit | Shared):
        if isinstance(plan, Project):
            projects.append(plan)
        plan = plan.source
    if not isinstance(plan, Aggregate):
        return query, None
    # The columns that are an aggregate under another name, and those computed from keys alone.
    calls: dict[Expr, AggregateCall] = {call.column: call for call in plan.calls}
    of_keys = {key.name for key in plan.keys}
    for output in (output for project in reversed(projects) for output in project.outputs):
        if output.expr in calls:
            calls[output.column] = calls[output.expr]
        elif columns_in(output.expr) <= of_keys:
            of_keys.add(output.name)
    outputs: list[Expr] = list(query.columns)
    if session.settings.finalize_aggregations:
        outputs = [finalized(each, session) if each in calls else each for each in outputs]
        return projected(query.plan, query.names, outputs, session), None

    states, dimensions, aggregators = [], [], []
    for at, (name, source) in enumerate(zip(query.names, query.columns, strict=True)):
        if source in calls:
            state = unfinalized(calls[source])
            if state != calls[source]:
                states.append(replace(state, name=session.column(name, state.type).name))
                outputs[at] = states[-1].column
            if (rule := merge_rule(state)) is not None:
                aggregators.append((name, rule))
        elif source.name in of_keys:
            dimensions.append(name)
    stored = projected(_with_calls(query.plan, tuple(states)), query.names, outputs, session)
    is_rollup = len(dimensions) + len(aggregators) == len(outputs)
    return stored, Rollup(tuple(dimensions), tuple(aggregators)) if is_rollup else None


def _with_calls(plan: Plan, calls: tuple[AggregateCall, ...]) -> Plan:
    """The plan, with more calls in its Aggregate and their columns passed up."""
    if isinstance(plan, Aggregate):
        return replace(plan, calls=plan.calls + calls)
    assert isinstance(plan, Project | Filter | Sort | Limit | Shared)
    source = _with_calls(plan.source, calls)
    if isinstance(plan, Project):
        added: list[Column] = [call.column for call in calls]
        return Project(source, plan.outputs + kept(added))
    return replace(plan, source=source)
