"""Cuts a plan into stages and has each one run, so that later ones are shaped by measurements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from msq.operators.aggregate import state_fields
from msq.plan import nodes
from msq.plan.estimates import Estimate
from msq.plan.expr import Column, Expr, Named, SortKey, columns_in
from msq.plan.flow import Flow, Sizing, detached, reader, reading, stand_in
from msq.plan.heavy_groups import heavy_groups
from msq.plan.join_stages import JoinStager
from msq.plan.key_samples import key_ranges
from msq.plan.load_stages import write_segments
from msq.plan.local_keys import by_local_key
from msq.plan.nodes import Fields, Plan, Project
from msq.plan.partitions import bucket_bytes, even_spans
from msq.plan.physical import (
    BUCKET,
    FinalAggregate,
    Gather,
    HashShuffle,
    PartialAggregate,
    RangeShuffle,
    RunInput,
    SortRows,
    Stage,
)
from msq.plan.runs import StageOutput
from msq.plan.scan_tasks import ScanLog, constant_flow, scan_flow
from msq.plan.sinks import SegmentSink, TaskSink
from msq.plan.stages import Stages
from msq.plan.ties import tie_breakers
from msq.session import Session
from segments.metadata import SegmentFile
from segments.types import BIGINT

T = TypeVar("T")


_MAX_TOP_ROWS = 1 << 18  # A LIMIT up to this is applied by each task, ahead of one last sort.


class Stager:
    def __init__(
        self, session: Session, sizing: Sizing, run_stage: Callable[[Stage, Plan], StageOutput]
    ) -> None:
        self.session = session
        self.sizing = sizing
        self.scans = ScanLog()
        self._stages = Stages(sizing, run_stage)
        self._joins = JoinStager(self._stages, self.flow, session.settings.sql_join_algorithm)
        self._shared: dict[int, StageOutput] = {}

    def close(self) -> None:
        del self._joins  # It refers back to this.

    def query(self, plan: Plan) -> StageOutput:
        self._shared.clear()
        return self._stages.run(self.flow(plan), Gather(), plan)

    def consume(self, plan: Plan, sink: TaskSink[T]) -> list[T]:
        self._shared.clear()
        return [task.result for task in self._stages.run(self.flow(plan), sink, plan).tasks]

    def write(self, plan: Plan, sink: SegmentSink) -> list[SegmentFile]:
        self._shared.clear()
        return write_segments(self._stages, self.flow(plan), plan, sink)

    def flow(self, plan: Plan) -> Flow:
        match plan:
            case nodes.Scan():
                settings, summaries = self.session.settings, self._stages.key_summaries
                return scan_flow(plan, summaries, self.sizing, settings, self.scans)
            case nodes.Values() | nodes.Series():
                return constant_flow(plan, self.sizing)
            case nodes.Project(nodes.Join() as join, outputs):
                needed = columns_in(*(output.expr for output in outputs))
                fields = tuple(field for field in join.fields if field.name in needed)
                return self._joins.flow(join, fields).then(detached(plan), plan.fields)
            case nodes.Filter() | nodes.Project() | nodes.Expand() | nodes.Unnest():
                return self.flow(plan.source).then(detached(plan), plan.fields)
            case nodes.Join():
                return self._joins.flow(plan, plan.fields)
            case nodes.Union(branches, fields):
                flows = [_projected(self.flow(b), fields, b.fields) for b in branches]
                lines = tuple(line for flow in flows for line in flow.pipelines)
                return Flow(lines, fields, sum(flow.table_bytes for flow in flows))
            case nodes.Shared(source, id):
                if id not in self._shared:
                    self._shared[id] = self._stages.run(self.flow(source), Gather(), source)
                return self._stages.spread(self._shared[id])
            case nodes.Aggregate():
                return self._aggregate(plan)
            case nodes.Window():
                return self._window(plan)
            case nodes.Sort():
                return self._sort(plan)
            case nodes.Limit():
                return self._limit(plan)

    def _by_key(self, flow: Flow, keys: Sequence[Expr], plan: Plan, extra: Fields = ()) -> Flow:
        """The same rows, with equal keys in one task. A share of a shuffle has `extra` too."""
        if not keys:
            return self._stages.single(flow, plan)
        size, tasks = self._stages.estimate(plan), len(flow.pipelines)
        # Each task may give out every group. If one task can take them all, none need be hashed.
        if self.sizing.partitions(Estimate(size.rows * tasks, size.bytes * tasks)) == 1:
            if tasks == 1:
                return flow
            gathered = self._stages.run(flow, Gather(), plan)
            if self.sizing.partitions(gathered) == 1:
                return reading(gathered)
            flow = self._stages.spread(gathered)
        if self.session.settings.use_pruning and (local := by_local_key(flow, keys, self.sizing)):
            return local
        bits = self.sizing.bucket_bits(tasks)
        shuffle = HashShuffle(tuple(keys), expected_rows=size.rows, bits=bits)
        output = self._stages.run(flow, shuffle, plan)
        count = self.sizing.partitions(output)
        if count == 1:
            return reading(output)
        sizes = bucket_bytes(output)
        spans = even_spans(sizes, count)
        shuffled = replace(output, fields=output.fields + extra)
        lines = (
            reader(RunInput.of(shuffled, span), float(sizes[span.start : span.stop].sum()))
            for span in spans
        )
        return Flow(tuple(lines), output.fields)

    def _aggregate(self, node: nodes.Aggregate) -> Flow:
        step = detached(node)
        partial = self.flow(node.source).then(PartialAggregate(step), state_fields(node))
        keys = partial.fields[: len(node.keys)]
        shares = self._by_key(partial, keys, node, (Column(BUCKET, BIGINT),))
        return shares.then(FinalAggregate(step), node.fields)

    def _window(self, node: nodes.Window) -> Flow:
        flow = self._by_key(self.flow(node.source), node.partition, node.source)
        if order := (*map(SortKey, node.partition), *node.order, *tie_breakers(node)):
            flow, keys = self._with_keys(flow, order)
            flow = _projected(flow.then(SortRows(keys)), node.source.fields)
        return flow.then(detached(node), node.fields)

    def _sort(self, node: nodes.Sort) -> Flow:
        flow, keys = self._with_keys(self.flow(node.source), node.keys)
        if len(flow.pipelines) > 1:
            size = self._stages.estimate(node)
            count = self.sizing.partitions(size)
            rows = self.sizing.rows_per_task or max(size.rows // count, 1 << 16)
            shuffle = RangeShuffle(
                keys, rows, max(size.bytes // count, self.sizing.room), size.rows
            )
            output = self._stages.run(flow, shuffle, node)
            count = self.sizing.partitions(output)
            ranges = key_ranges(RunInput.of(output), output.tasks, keys, count)
            flow = Flow(tuple(map(reader, ranges)), output.fields)
        return _projected(flow.then(SortRows(keys)), node.fields)

    def _limit(self, node: nodes.Limit) -> Flow:
        wanted = None if node.count is None else node.count + node.offset
        source = node.source
        if isinstance(source, nodes.Sort) and wanted is not None and wanted <= _MAX_TOP_ROWS:
            heavy = heavy_groups(source, wanted, self._stages, self.flow, self._top)
            flow = heavy or self._top(source, wanted)
        else:
            flow = self.flow(source)
            if len(flow.pipelines) > 1 and wanted is not None:
                flow = flow.then(replace(detached(node), count=wanted, offset=0))
        return self._stages.single(flow, node).then(detached(node))

    def _top(self, node: nodes.Sort, count: int) -> Flow:
        flow, keys = self._with_keys(self.flow(node.source), node.keys)
        if len(flow.pipelines) > 1:
            flow = self._stages.single(flow.then(SortRows(keys, count)), nodes.Limit(node, count))
        return _projected(flow.then(SortRows(keys, count)), node.fields)

    def _with_keys(self, flow: Flow, keys: Sequence[SortKey]) -> tuple[Flow, tuple[SortKey, ...]]:
        """The flow with a column for each key, and the keys as those columns."""
        named: dict[Expr, Column] = {field: field for field in flow.fields}
        for key in keys:
            if key.expr not in named:
                named[key.expr] = self.session.column("key", key.expr.type)
        by_column = tuple(replace(key, expr=named[key.expr]) for key in keys)
        return _projected(flow, tuple(named.values()), tuple(named)), by_column


def _projected(flow: Flow, fields: Fields, exprs: Sequence[Expr] | None = None) -> Flow:
    exprs = fields if exprs is None else exprs
    if fields == flow.fields == tuple(exprs):
        return flow
    outputs = tuple(Named(field.name, expr) for field, expr in zip(fields, exprs, strict=True))
    return flow.then(Project(stand_in(flow.fields), outputs), fields)
