"""A whole table's first and last time, which its log holds exactly."""

from __future__ import annotations

from msq.plan.expr import TRUE, AggregateCall, Expr, Literal, Named
from msq.plan.nodes import Aggregate, Plan, Project, Scan, Values
from msq.plan.rules.sharing import transform_up
from segments.batch import Batch
from segments.snapshot import Snapshot
from segments.types import TIME_COLUMN, TIMESTAMP


def read_time_boundary(plan: Plan) -> Plan:
    return transform_up(plan, _rule)


def _rule(plan: Plan) -> Plan:
    match plan:
        case Aggregate(Scan(Snapshot() as table) as scan, (), calls) if scan.predicate == TRUE:
            ends = {call.name: end for call in calls if (end := _end(call, scan, table))}
            if ends:
                others = tuple(call for call in calls if call.name not in ends)
                source = Aggregate(scan, (), others) if others else Values((), Batch({}, 1))
                outputs = (Named(field.name, ends.get(field.name, field)) for field in plan.fields)
                return Project(source, tuple(outputs))
    return plan


def _end(call: AggregateCall, scan: Scan, table: Snapshot) -> Expr | None:
    times = [(read.column,) for read in scan.reads if read.source == TIME_COLUMN]
    if call.function not in ("MIN", "MAX") or call.args not in times or call.filter != TRUE:
        return None
    stats = table.stats(TIME_COLUMN)
    end = stats.low if call.function == "MIN" else stats.high
    return None if end is None else Literal(end, TIMESTAMP)
