"""Steps that work on one batch at a time: project, expand, unnest and limit."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from msq.operators.context import TaskContext
from msq.plan.expr import Call, Expr
from msq.plan.nodes import Expand, Fields, Project, Unnest
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch


def _computed(fields: Fields, exprs: Sequence[Expr], batch: Batch, task: TaskContext) -> Batch:
    values = task.evaluator.evaluate_all(exprs, batch)
    return Batch({f.name: value for f, value in zip(fields, values, strict=True)}, batch.rows)


def project(node: Project, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    fields, exprs = node.fields, [output.expr for output in node.outputs]
    if any(isinstance(expr, Call) for expr in exprs):  # A scan's narrow rows may grow wide here.
        batches = (piece for batch in batches for piece in batch.pieces(2 * BATCH_ROWS))
    return (_computed(fields, exprs, batch, task) for batch in batches)


def expand(node: Expand, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    for batch in batches:
        for exprs in node.projections:
            yield _computed(node.fields, exprs, batch, task)


def unnest(node: Unnest, batches: Iterable[Batch], task: TaskContext) -> Iterator[Batch]:
    for batch in batches:
        offsets, elements = cols.list_parts(task.evaluator.evaluate(node.elements, batch))
        lengths = np.diff(offsets)
        if node.keep_empty and not lengths.all():
            padded = np.maximum(lengths, 1)
            real = np.repeat(lengths > 0, padded)
            elements = cols.take_or_null(elements, np.where(real, np.cumsum(real) - 1, -1))
            lengths = padded
        owners = np.repeat(np.arange(batch.rows), lengths)
        for start in range(0, len(owners), BATCH_ROWS):
            rows = owners[start : start + BATCH_ROWS]
            yield batch.take(rows).with_columns(
                {node.column.name: elements.slice(start, len(rows))}
            )


def limit(batches: Iterable[Batch], count: int | None, offset: int = 0) -> Iterator[Batch]:
    start, stop = offset, None if count is None else offset + count
    if stop == start:
        return
    for batch in batches:
        if start < batch.rows:
            yield batch.slice(max(start, 0), batch.rows if stop is None else stop)
        start -= batch.rows
        if stop is not None and (stop := stop - batch.rows) <= 0:
            return
