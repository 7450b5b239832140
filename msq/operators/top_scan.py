"""ORDER BY with LIMIT on a table: the best rows so far become a filter on the rest of the scan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from msq.functions import can_fail
from msq.operators.context import TaskContext
from msq.operators.reshape import project
from msq.operators.scan import scan_segments
from msq.operators.sort import sort
from msq.plan.conditions import condition_of
from msq.plan.expr import TRUE, Call, Expr, Literal, SortKey, conjunction, conjuncts, substitute
from msq.plan.key_samples import key_names
from msq.plan.nodes import Project
from msq.plan.physical import Pipeline, SegmentInput, SegmentRows, SortRows
from segments import columns as cols
from segments.batch import Batch
from segments.conditions import AllOf
from segments.packing import BLOCK_ROWS
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, TIMESTAMP, VARCHAR, Value

_ORDERED = (BIGINT, DOUBLE, FLOAT, TIMESTAMP, DATE, VARCHAR)
_MAX_LIMIT = 10_000
_FIRST_ROWS, _ROUND_ROWS = BLOCK_ROWS, 2048
_GROWTH = range(8, 33)  # In rows of no order, a round reads about so many times the limit.


def scan_top(pipeline: Pipeline, task: TaskContext) -> tuple[Iterator[Batch], int] | None:
    """If the pipeline starts so, the rows after its sort, and how many steps that accounts for."""
    scan, steps = pipeline.input, pipeline.steps
    done = next((at for at, step in enumerate(steps) if not isinstance(step, Project)), None)
    if not isinstance(scan, SegmentInput) or done is None:
        return None
    top, projects = steps[done], [step for step in steps[:done] if isinstance(step, Project)]
    if not isinstance(top, SortRows) or not 0 < (top.limit or 0) <= _MAX_LIMIT:
        return None
    key = top.keys[0].expr
    for step in reversed(projects):
        key = substitute(key, {output.name: output.expr for output in step.outputs})
    if key.type not in _ORDERED or can_fail(key):
        return None
    return _rounds(scan, projects, top, key, task), done + 1


def _rounds(
    scan: SegmentInput, projects: Sequence[Project], top: SortRows, key: Expr, task: TaskContext
) -> Iterator[Batch]:
    """Tables tend to ascend, so a descending order is read from the end. Ties keep their order."""
    first = top.keys[0]
    growth = max(min(_ROUND_ROWS // (top.limit or 1), _GROWTH[-1]), _GROWTH[0])
    best: list[Batch] = []
    for pieces in _growing(scan.pieces, growth, first.descending):
        part = replace(scan, pieces=pieces)
        if sum(batch.rows for batch in best) == top.limit:
            [worst] = cols.to_values(best[-1][key_names(top.keys)[0]][-1:])
            ties_lose = len(top.keys) == 1 and not first.descending
            part = _narrowed(part, _at_least_as_good(replace(first, expr=key), worst, ties_lose))
        batches = scan_segments(part, task)
        for step in projects:
            batches = project(step, batches, task)
        joined = chain(batches, best) if first.descending else chain(best, batches)
        best = list(sort(top, joined, task))
    yield from best


def _at_least_as_good(key: SortKey, worst: Value, ties_lose: bool) -> Expr:
    is_null = Call("IS NULL", (key.expr,), BOOLEAN)
    if worst is None:
        return is_null if key.nulls_first else TRUE
    operator = (">" if key.descending else "<") + ("" if ties_lose else "=")
    better = Call(operator, (key.expr, Literal(worst, key.expr.type)), BOOLEAN)
    return Call("OR", (better, is_null), BOOLEAN) if key.nulls_first else better


def _narrowed(scan: SegmentInput, test: Expr) -> SegmentInput:
    known = scan.condition.parts if isinstance(scan.condition, AllOf) else (scan.condition,)
    return replace(
        scan,
        predicate=conjunction([*conjuncts(test), *conjuncts(scan.predicate)]),
        condition=AllOf((*known, condition_of(test, scan.reads))),
    )


def _growing(
    pieces: Sequence[SegmentRows], growth: int, backward: bool
) -> Iterator[tuple[SegmentRows, ...]]:
    """Ever larger parts of the rows, from one end. Each part is in the rows' own order."""
    step = -1 if backward else 1
    taken: list[SegmentRows] = []
    size = room = _FIRST_ROWS
    for piece in pieces[::step]:
        rows = piece.rows[::step]
        while rows:
            part, rows = rows[:room], rows[room:]
            taken.append(replace(piece, rows=part[::step]))
            if not (room := room - len(part)):
                yield tuple(taken[::step])
                taken, size, room = [], size * growth, size * growth
    if taken:
        yield tuple(taken[::step])
