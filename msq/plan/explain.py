"""Stages as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msq.functions import describe
from msq.plan import nodes, physical
from msq.plan.expr import TRUE, AggregateCall, Call, Column, Expr, SortKey, conjuncts
from msq.plan.rules.joins import terms_of_join
from msq.plan.rules.predicates import predicate_of
from msq.plan.sinks import TaskSink
from msq.report import StageReport


def title(stage: physical.Stage) -> str:
    """Where the stage's rows come from and go to."""
    work = stage.work[0]
    return f"{work.pipeline.label} -> {_SINK_NAMES.get(type(work.sink)) or _sink(work.sink)}"


def operators(stage: physical.Stage) -> tuple[str, ...]:
    work = stage.work[0]
    names = (_OPERATOR_NAMES.get(type(step)) for step in (*work.pipeline.steps, work.sink))
    return tuple(dict.fromkeys(filter(None, names)))


def stage_lines(stage: physical.Stage, facts: StageReport, measured: bool) -> Iterator[str]:
    summary = f"about {facts.rows:,} rows"
    if measured:
        summary = (
            f"{facts.tasks:,} tasks, {facts.rows:,} rows, {facts.bytes:,} bytes, "
            f"{facts.seconds * 1000:,.1f} ms, skew {facts.skew:.2f}, "
            f"spilled {facts.spilled_bytes:,} bytes"
        )
    yield f"stage {stage.number}: {summary}"
    yield from (f"  {line}" for line in _work(stage))


def _work(stage: physical.Stage) -> Iterator[str]:
    """Each different pipeline, then the sink."""
    # The tasks of one scan share their steps, so most need not be described at all.
    different = {(w.pipeline.label, *map(id, w.pipeline.steps)): w.pipeline for w in stage.work}
    for described in dict.fromkeys(tuple(_pipeline(line)) for line in different.values()):
        yield described[0]
        yield from (f"  {line}" for line in described[1:])
    yield _sink(stage.work[0].sink)


_OPERATOR_NAMES: dict[type, str] = {
    physical.HashJoin: "join",
    physical.PartialAggregate: "aggregate",
    physical.FinalAggregate: "aggregate",
    nodes.Window: "window",
    physical.SortRows: "sort",
    physical.RangeShuffle: "sort",
}
_SINK_NAMES: dict[type, str] = {
    physical.Gather: "gather",
    physical.HashShuffle: "hash shuffle",
    physical.RangeShuffle: "range shuffle",
    physical.WriteSegments: "write segments",
}


def _pipeline(line: physical.Pipeline) -> Iterator[str]:
    yield line.label
    if isinstance(line.input, physical.SegmentInput | physical.FileInput):
        yield f"columns {', '.join(read.source for read in line.input.reads) or 'none'}"
        if line.input.predicate != TRUE:
            yield f"where {_predicate(line.input.predicate)}"
    for step in line.steps:
        if text := _step(step):
            yield text


def _step(step: physical.Step) -> str | None:
    match step:
        case nodes.Filter(_, predicate):
            return f"filter {_predicate(predicate)}"
        case nodes.Project(_, outputs):
            new = [output for output in outputs if not isinstance(output.expr, Column)]
            text = ", ".join(f"{describe(out.expr)} AS {out.column.label}" for out in new)
            return text and f"compute {text}"
        case nodes.Expand(_, _, projections):
            return f"expand each row to {len(projections)}"
        case nodes.Unnest(_, elements):
            return f"unnest {describe(elements)}"
        case nodes.Limit(_, count, offset):
            return f"limit {'all' if count is None else count}" + f" offset {offset}" * bool(offset)
        case nodes.Window(_, partition, _, calls):
            return f"window {_calls(window.call for window in calls)}{_by(partition)}"
        case physical.HashJoin(join, _, _, label):
            tests = _predicate(predicate_of(terms_of_join(join)))
            return f"{join.kind.value} join ({label})" + (tests and f" on {tests}")
        case physical.PartialAggregate(node) | physical.FinalAggregate(node):
            phase = "partial" if isinstance(step, physical.PartialAggregate) else "final"
            computed = _calls(node.calls) or "distinct"
            return f"{phase} aggregate {computed}{_by(key.expr for key in node.keys)}"
        case physical.SortRows(keys, limit):
            return f"{'sort' if limit is None else f'top {limit}'} by {_keys(keys)}"
        case physical.AssignChunks(sink):
            return f"time chunks of {sink.grain}"


def _sink(sink: physical.Sink) -> str:
    match sink:
        case TaskSink(description):
            return description
        case physical.HashShuffle(keys):
            return f"hash shuffle{_by(keys)}"
        case physical.RangeShuffle(keys):
            return f"range shuffle by {_keys(keys)}"
        case physical.WriteSegments(target):
            return (
                f"write segments of about {target.rows_per_segment:,} rows{_by(target.sort_keys)}"
            )
        case physical.Gather():
            return "gather"


def _predicate(predicate: Expr) -> str:
    def term(part: Expr) -> str:
        if found := physical.key_filter_of(part):
            return f"{describe(found[1])} IN the keys of stage {found[0][0]!s}"
        is_loose = isinstance(part, Call) and part.function == "OR" and part != predicate
        return f"({describe(part)})" if is_loose else describe(part)

    return " AND ".join(map(term, conjuncts(predicate)))


def _calls(calls: Iterable[AggregateCall]) -> str:
    def text(call: AggregateCall) -> str:
        args = "DISTINCT " * call.distinct + ", ".join(map(describe, call.args))
        only = "" if call.filter == TRUE else f" FILTER (WHERE {_predicate(call.filter)})"
        return f"{call.function}({args}){only}"

    return ", ".join(map(text, calls))


def _by(exprs: Iterable[Expr]) -> str:
    text = ", ".join(map(describe, exprs))
    return text and f" by {text}"


def _keys(keys: Iterable[SortKey]) -> str:
    return ", ".join(
        "time chunk"
        if key.expr == physical.CHUNK
        else describe(key.expr) + " DESC" * key.descending
        for key in keys
    )
