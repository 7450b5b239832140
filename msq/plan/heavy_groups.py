"""The few groups with the greatest COUNT or SUM, of very many, without making the others.

A first pass adds rows up by the hash of their keys. No group outweighs its bucket, so only the rows
of the heaviest buckets are then grouped. The answer is exact if its last group outweighs every
bucket that was left out; if not, all the rows are grouped after all.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from msq.operators.bucket_weights import bucket_weights, heaviest
from msq.plan.expr import TRUE, AggregateCall, Call, Column, Expr, Literal, Named, walk
from msq.plan.flow import Flow, reading
from msq.plan.nodes import Aggregate, Filter, Plan, Project, Scan, Sort
from msq.plan.physical import Gather
from msq.plan.rules import push_filter
from msq.plan.rules.columns import prune_columns
from msq.plan.sinks import TaskSink
from msq.plan.stages import Stages
from segments.table.snapshot import Snapshot
from segments.types import BIGINT, BOOLEAN, JSON, VARCHAR

_MAX_WANTED = 1000
_MIN_ROWS = 1 << 19
_MIN_GROUPS = 1 << 19  # Fewer are all made in about the time of the first pass.
_ROWS_PER_BUCKET_BITS, _MAX_BITS = 7, 18
_QUICK_ON_TEXT = {"=", "<>", "<", "<=", ">", ">=", "IN", "IS NULL"}


def heavy_groups(
    sort: Sort,
    wanted: int,
    stages: Stages,
    flow_of: Callable[[Plan], Flow],
    top_of: Callable[[Sort, int], Flow],
) -> Flow | None:
    """The sort's first rows, if they can be found in this way."""
    first = sort.keys[0]
    found = _ranked(sort.source, first.expr) if first.descending else None
    if found is None or not 0 < wanted <= _MAX_WANTED:
        return None
    node, call = found
    if not _is_quick_to_repeat(node) or (call.function == "SUM" and first.nulls_first):
        return None
    rows = stages.estimate(node.source).rows
    # Text is dearer to group, as each segment has codes of its own.
    is_text = any(key.expr.type == VARCHAR for key in node.keys)
    if rows < _MIN_ROWS or stages.estimate(node).rows * (16 if is_text else 1) < _MIN_GROUPS:
        return None

    bits = min(rows.bit_length() - _ROWS_PER_BUCKET_BITS, _MAX_BITS)
    bucket = Call("HASH BUCKET", (Literal(bits, BIGINT), *(key.expr for key in node.keys)), BIGINT)
    weights = [Named("#weight", call.args[0])] if call.function == "SUM" else []
    hashed = prune_columns(Project(node.source, (Named("#bucket", bucket), *weights)))
    sink = TaskSink("add up by hash", partial(bucket_weights, bits, wanted))
    results = [task.result for task in stages.run(flow_of(hashed), sink, hashed).tasks]
    if not results or any(result is None for result in results):
        return None

    if (found_heavy := heaviest(np.sum(results, axis=0), wanted)) is None:
        return None
    heavy, bound = found_heavy
    is_heavy = Call("IN", (bucket, *(Literal(each, BIGINT) for each in heavy)), BOOLEAN)
    fewer = replace(node, source=push_filter(node.source, is_heavy))
    top = top_of(replace(sort, source=_replaced(sort.source, fewer)), wanted)
    # A SUM of only NULLs is below every bucket, but is not among a summary's values.
    lowest = Call("COALESCE", (first.expr, Literal(0, BIGINT)), BIGINT)
    output = stages.run(top, Gather((lowest,)), sort)
    values = output.tasks[0].key_summaries[0].values if output.rows == wanted else [0]
    return reading(output) if all(isinstance(v, int) and v > bound for v in values) else None


def _ranked(plan: Plan, key: Expr) -> tuple[Aggregate, AggregateCall] | None:
    """The GROUP BY, and its COUNT or SUM of integers, that a column comes from."""
    name = key.name if isinstance(key, Column) else None
    match plan:
        case Project(source, outputs):
            return next((_ranked(source, out.expr) for out in outputs if out.name == name), None)
        case Filter(source):
            return _ranked(source, key)
        case Aggregate(_, keys, calls) if keys:
            for call in calls:
                is_total = call.function == "SUM" and call.filter == TRUE and call.type == BIGINT
                if call.name == name and (is_total or call.function == "COUNT"):
                    return plan, call
    return None


def _is_quick_to_repeat(node: Aggregate) -> bool:
    """Whether its keys come from a table's rows with no work on text."""
    source, exprs = node.source, [key.expr for key in node.keys]
    while isinstance(source, Project):
        exprs += [output.expr for output in source.outputs]
        source = source.source
    if not isinstance(source, Scan) or not isinstance(source.origin, Snapshot):
        return False
    parts = [part for expr in (*exprs, source.predicate) for part in walk(expr)]
    calls = (part for part in parts if isinstance(part, Call))
    inputs = (arg for call in calls if call.function not in _QUICK_ON_TEXT for arg in call.args)
    return not any(part.type.element for part in parts) and not any(
        isinstance(arg, Column) and arg.type in (VARCHAR, JSON) for arg in inputs
    )


def _replaced(plan: Plan, node: Aggregate) -> Plan:
    if isinstance(plan, Project | Filter):
        return replace(plan, source=_replaced(plan.source, node))
    return node
