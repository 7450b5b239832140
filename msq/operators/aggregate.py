"""GROUP BY in two steps: rows to mergeable states, then states to results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from msq.functions import Evaluator
from msq.functions.aggregates import recipe_of
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.registry import Part
from msq.plan.expr import TRUE, Column, Expr, columns_in
from msq.plan.nodes import Aggregate, Fields
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.keys import group_rows

_WELL_SHRUNK = 16  # Rows for each group, from which states are cheap to keep and merge.
_MAX_CHUNK_ROWS = 64 * BATCH_ROWS
_MIN_MERGE_BYTES = 1 << 22


def state_fields(node: Aggregate) -> Fields:
    """The keys, then the state columns."""
    return _Aggregator(node).fields


def partial(node: Aggregate, batches: Iterable[Batch], budget_bytes: int) -> Iterator[Batch]:
    """States of the rows. A key may come out more than once."""
    aggregator, chunks = _Aggregator(node), _Chunks(budget_bytes // 4)
    held: list[Batch] = []
    held_bytes = merged_bytes = 0
    for chunk in chunks.of(batch.select(aggregator.reads) for batch in batches):
        states = aggregator.start(chunk)
        size = _weight(states)
        chunks.adapt(chunk.rows, size)
        if size > max(chunk.rows, BATCH_ROWS) // _WELL_SHRUNK:
            # What is held goes first, so that equal keys stay in the order of their rows.
            yield from [aggregator.merge(held)] if held else []
            yield from states.pieces()
            held, held_bytes, merged_bytes = [], 0, 0
            continue
        held.append(states)
        held_bytes += states.nbytes
        if held_bytes > min(max(2 * merged_bytes, _MIN_MERGE_BYTES), budget_bytes // 2):
            held = [aggregator.merge(held)]
            held_bytes = merged_bytes = held[0].nbytes
            if held_bytes > budget_bytes // 4:
                yield from held.pop().pieces()
                held_bytes = merged_bytes = 0
    if held:
        yield from aggregator.merge(held).pieces()


def final(node: Aggregate, state_batches: Iterable[Batch]) -> Iterator[Batch]:
    """The result for each key. The batches hold all the states of their keys."""
    aggregator = _Aggregator(node)
    states = [batch for batch in state_batches if batch.rows]
    if not states and node.keys:
        return
    nothing = Batch.empty({field.name: field.type for field in aggregator.fields})
    for piece in aggregator.merge(states or [nothing]).pieces():
        yield aggregator.finish(piece)


class _Chunks:
    """Gathers batches into larger chunks for as long as that makes for fewer states."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._rows = self._least_rows = BATCH_ROWS // 4
        self._last_share: float | None = None
        self._futile = False

    def of(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        waiting: list[Batch] = []
        rows = size = 0
        for batch in batches:
            waiting.append(batch)
            rows += batch.rows
            if rows < self._rows and (size := size + batch.nbytes) < self._max_bytes:
                continue
            chunk, waiting, rows, size = Batch.concat(waiting), [], 0, 0
            yield from [chunk] if chunk.rows else []
        if rows:
            yield Batch.concat(waiting)

    def adapt(self, rows: int, states: int) -> None:
        share = states / rows
        if self._futile or share * _WELL_SHRUNK <= 1 or rows < self._rows:
            return
        if self._rows < _MAX_CHUNK_ROWS:
            self._futile = self._last_share is not None and share > 0.97 * self._last_share
            self._rows = self._least_rows if self._futile else min(8 * rows, _MAX_CHUNK_ROWS)
            self._last_share = share


class _Aggregator:
    """A node's aggregates as the reductions that they share."""

    def __init__(self, node: Aggregate) -> None:
        self._node = node
        self._evaluator = Evaluator()
        self._recipes = [recipe_of(call) for call in node.calls]
        self._keys = [key.name for key in node.keys]
        self._by_filter: dict[Expr, dict[Part, list[str]]] = {TRUE: {}}
        self._state_names: list[list[str]] = []
        fields = [key.column for key in node.keys]
        for call, recipe in zip(node.calls, self._recipes, strict=True):
            parts = self._by_filter.setdefault(call.filter, {})
            for part in recipe.parts:
                if part not in parts:
                    types = enumerate(part.reduction.types, len(fields))
                    added = [Column(f"{call.name}.{at}", kind) for at, kind in types]
                    parts[part] = [column.name for column in added]
                    fields += added
            self._state_names.append([name for part in recipe.parts for name in parts[part]])
        self.fields = tuple(fields)
        inputs = (expr for parts in self._by_filter.values() for expr in _inputs(parts))
        self.reads = columns_in(*(key.expr for key in node.keys), *self._by_filter, *inputs)

    def start(self, batch: Batch) -> Batch:
        key_exprs = [key.expr for key in self._node.keys]
        exprs = [*key_exprs, *_inputs(self._by_filter[TRUE])]
        values = self._evaluator.evaluate_all(exprs, batch)
        states, groups = self._grouped(values[: len(key_exprs)], batch.rows)
        for condition, parts in self._by_filter.items():
            inputs, owners = values[len(key_exprs) :], groups
            if condition != TRUE:
                # Arguments are evaluated on the matching rows only, as the others may raise.
                rows = np.flatnonzero(self._evaluator.matches(condition, batch))
                matching = batch.select(columns_in(*_inputs(parts))).take(rows)
                inputs = self._evaluator.evaluate_all(_inputs(parts), matching)
                owners = groups.take(rows)
            unused = iter(inputs)
            for part, names in parts.items():
                started = part.reduction.start([next(unused) for _ in part.inputs], owners)
                states.update(zip(names, started, strict=True))
        return Batch(states, groups.count)

    def merge(self, batches: Sequence[Batch]) -> Batch:
        batch = Batch.concat(batches)
        states, groups = self._grouped([batch[name] for name in self._keys], batch.rows)
        if groups.count == batch.rows:
            return batch
        for parts in self._by_filter.values():
            for part, names in parts.items():
                merged = part.reduction.merge([batch[name] for name in names], groups)
                states.update(zip(names, merged, strict=True))
        return Batch(states, groups.count)

    def finish(self, states: Batch) -> Batch:
        results = {name: states[name] for name in self._keys}
        for call, recipe, names in zip(
            self._node.calls, self._recipes, self._state_names, strict=True
        ):
            results[call.name] = recipe.finish(*(states[name] for name in names))
        return Batch(results, states.rows)

    def _grouped(self, keys: Sequence[pa.Array], rows: int) -> tuple[dict[str, pa.Array], Grouping]:
        """Each group's keys, and each row's group."""
        groups = group_rows(keys, rows)
        distinct = {
            name: _compact(key if groups.count == rows else cols.take(key, groups.first_rows))
            for name, key in zip(self._keys, keys, strict=True)
        }
        return distinct, Grouping(groups.ids, groups.count if keys else 1, may_be_empty=not rows)


def _weight(states: Batch) -> int:
    """Rows, where a few values of a list or a sketch are as much work to merge as one row."""
    lists = (column for column in states.columns.values() if isinstance(column, pa.LargeListArray))
    return states.rows + sum(len(column.values) for column in lists) // 4


def _inputs(parts: Iterable[Part]) -> list[Expr]:
    return [expr for part in parts for expr in part.inputs]


def _compact(column: pa.Array) -> pa.Array:
    """A few rows must not keep a large dictionary alive."""
    if cols.is_dictionary(column) and len(column.dictionary) > 16 * len(column):
        return cols.decoded(column)
    return column
