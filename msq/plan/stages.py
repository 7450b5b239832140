"""Makes stages of flows, has them run, and keeps what later stages need to know of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import count
from operator import or_

from msgspec.structs import replace

from msq.plan.estimates import Profiler
from msq.plan.expr import Expr, columns_in
from msq.plan.flow import Flow, Sizing, reading
from msq.plan.nodes import Fields, Plan
from msq.plan.physical import (
    FilterId,
    Gather,
    KeyFilter,
    RunInput,
    Sink,
    Stage,
    Work,
    key_filters_in,
)
from msq.plan.runs import KeySummary, StageOutput


class Stages:
    """Each `plan` is the one that the stage computes, for EXPLAIN to estimate from."""

    def __init__(self, sizing: Sizing, run_stage: Callable[[Stage, Plan], StageOutput]) -> None:
        self.sizing = sizing
        self.estimate = Profiler().estimate
        self.key_summaries: dict[FilterId, KeySummary] = {}
        self._key_filters: dict[FilterId, KeyFilter] = {}
        self._run_stage = run_stage
        self._numbers = count()

    def run(self, flow: Flow, sink: Sink, plan: Plan) -> StageOutput:
        return self.run_work((Work(line, sink) for line in flow.pipelines), flow.fields, plan)

    def run_work(self, work: Iterable[Work], fields: Fields, plan: Plan) -> StageOutput:
        work = tuple(work)
        used = {
            name: self._key_filters[name]
            for each in (work if self._key_filters else ())
            for name in key_filters_in(each.pipeline)
        }
        return self._run_stage(Stage(next(self._numbers), work, fields, used), plan)

    def spread(self, output: StageOutput) -> Flow:
        return reading(output, self.sizing.scan_tasks(output.rows))

    def single(self, flow: Flow, plan: Plan) -> Flow:
        """The same rows, in order, in one task."""
        return flow if len(flow.pipelines) == 1 else reading(self.run(flow, Gather(), plan))

    def key_filter(self, output: StageOutput, at: int, key: Expr) -> FilterId:
        """Let later stages filter by the `at`th summarised key of a finished one."""
        name = (output.number, at)
        fields = tuple(field for field in output.fields if field.name in columns_in(key))
        known = (task.key_summaries[at] for task in output.tasks if task.key_summaries)
        self._key_filters[name] = KeyFilter(name, replace(RunInput.of(output), fields=fields), key)
        self.key_summaries[name] = reduce(or_, known, KeySummary(known=bool(output.tasks)))
        return name
