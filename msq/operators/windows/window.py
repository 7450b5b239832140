"""Window functions over a stream that is sorted by partition and order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.calls import passed
from msq.functions.aggregates.reduction import taken
from msq.functions.aggregates.registry import Recipe
from msq.functions.aggregates.sums import integers
from msq.functions.windows import is_window_function, window_functions
from msq.operators.buffering import coalesced
from msq.operators.context import TaskContext
from msq.operators.windows.blocks import Blocks
from msq.operators.windows.columns import Inputs, WorkingColumns
from msq.operators.windows.distinct import distinct_counts
from msq.operators.windows.rows import BlockRows, CallRows
from msq.plan.nodes import Window
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.kernel import Vector, kernel

_MAX_STATE_VALUES = 1 << 22  # In all the lists or sketches of frames that are computed together.


def window(node: Window, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    working = WorkingColumns(node)
    pieces = (piece for batch in batches for piece in batch.pieces())
    runs = _runs(map(working.added_to, coalesced(pieces, BATCH_ROWS // 2, task.budget / 8)))
    for first, ends_run in runs:
        with closing(Blocks(working.ascending, task)) as blocks:
            blocks.append(first)
            while not ends_run:
                block, ends_run = next(runs)
                blocks.append(block)
            yield from _results(node, working.calls, blocks, task)


def _runs(batches: Iterable[tuple[Batch, Vector]]) -> Iterator[tuple[Batch, bool]]:
    """Cut batches so that a block holds whole partitions or part of one. Say which end one."""
    for at, (batch, starts) in enumerate(batches):
        if len(starts) and at:
            yield batch.slice(0, int(starts[0])), True
        if len(starts):
            yield batch.slice(int(starts[0]) if at else 0, int(starts[-1])), True
        yield batch.slice(int(starts[-1]) if len(starts) else 0, batch.rows), False
    yield Batch({}, 0), True


def _results(
    node: Window, calls: list[Inputs], blocks: Blocks, task: TaskContext
) -> Iterator[Batch]:
    aggregates = {
        call: _Aggregate(call, call.recipe, blocks, task) for call in calls if call.recipe
    }
    for at in range(len(blocks)):
        rows = BlockRows(blocks, at, node.order)
        task.check_canceled()
        results = {field.name: blocks.column(at, field.name) for field in node.source.fields}
        for call in calls:
            bound = call.window.call
            if is_window_function(bound.function):
                entry = window_functions()[bound.function]
                results[bound.name] = entry.body(CallRows(rows, call), *passed(entry, bound.args))
                continue
            frames = rows.frame(call.window.frame)
            starts, stops = frames.starts, frames.stops
            if call.gaps:
                results[bound.name] = integers(distinct_counts(blocks, call.gaps, starts, stops))
            else:
                results[bound.name] = aggregates[call].over(starts, stops)
        yield Batch(results, len(rows.positions))


class _Aggregate:
    """Reduces the rows between adjacent frame edges once, then merges those states by frame."""

    def __init__(self, inputs: Inputs, recipe: Recipe, blocks: Blocks, task: TaskContext) -> None:
        self._inputs = inputs
        self._recipe = recipe
        self._blocks = blocks
        self._task = task
        self._last: tuple[int, int, pa.Array] | None = None

    def over(self, starts: Vector, stops: Vector) -> pa.Array:
        is_new = np.append(True, (starts[1:] != starts[:-1]) | (stops[1:] != stops[:-1]))
        if is_new.all():
            return self._over_distinct(starts, stops)
        rows = np.flatnonzero(is_new)
        results = self._over_distinct(starts[rows], stops[rows])
        return cols.take(results, np.cumsum(is_new) - 1)

    def _over_distinct(self, starts: Vector, stops: Vector) -> pa.Array:
        if self._last and len(starts) == 1 and self._last[:2] == (starts[0], stops[0]):
            return self._last[2]  # One frame may serve many blocks, as a whole partition does.
        step = len(starts)
        width = max(part.reduction.width for part in self._recipe.parts)
        if width > 1:
            sizes = np.minimum(stops - starts, width)
            step = max(1, min(step, int(step * _MAX_STATE_VALUES / (sizes.sum() + 1))))
        cuts = range(0, len(starts), step)
        results = cols.concat(
            [self._computed(starts[at : at + step], stops[at : at + step]) for at in cuts]
        )
        self._last = starts[-1], stops[-1], results.slice(len(results) - 1)
        return results

    def _computed(self, starts: Vector, stops: Vector) -> pa.Array:
        self._task.check_canceled()
        cuts, firsts, ends = _cuts(starts, stops)
        states: list[pa.Array] = []
        for part in self._recipe.parts:
            names = tuple(self._inputs.names[expr] for expr in part.inputs)
            between = self._blocks.reduce(part.reduction, names, self._inputs.mask, cuts)
            if (ends - firsts == 1).all():
                states += taken(between, firsts)
            else:
                states += part.reduction.slide(between, firsts, ends)
        return self._recipe.finish(*states)


@kernel
def _cuts(starts: Vector, stops: Vector) -> tuple[Vector, Vector, Vector]:
    """The distinct edges in order, and where among them each start and each stop is."""
    cuts = np.empty(2 * len(starts), np.int64)
    firsts, ends = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    count = started = 0
    for at in range(len(stops)):
        while started < len(starts) and starts[started] <= stops[at]:
            if not count or cuts[count - 1] != starts[started]:
                cuts[count] = starts[started]
                count += 1
            firsts[started] = count - 1
            started += 1
        if cuts[count - 1] != stops[at]:
            cuts[count] = stops[at]
            count += 1
        ends[at] = count - 1
    return cuts[:count], firsts, ends
