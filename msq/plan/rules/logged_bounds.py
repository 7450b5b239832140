"""A whole table's least and greatest times and integers, which its log holds exactly."""

from __future__ import annotations

from msq.plan.expr import TRUE, AggregateCall, Expr, Literal, Named
from msq.plan.nodes import Aggregate, Plan, Project, Scan, Values
from msq.plan.rules.sharing import transform_up
from segments.batch import Batch
from segments.metadata import StoredColumn
from segments.table.snapshot import Snapshot
from segments.types import BIGINT, DATE, TIMESTAMP

_EXACTLY_BOUNDED = (BIGINT, DATE, TIMESTAMP)


def read_logged_bounds(plan: Plan) -> Plan:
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
    if call.function not in ("MIN", "MAX") or call.filter != TRUE:
        return None
    name = next((read.source for read in scan.reads if (read.column,) == call.args), "")
    # The statistics of a JSON path are only estimates.
    if call.type not in _EXACTLY_BOUNDED or type(table.by_name.get(name)) is not StoredColumn:
        return None
    stats = table.stats(name)
    end = stats.low if call.function == "MIN" else stats.high
    return None if end is None else Literal(end, call.type)
