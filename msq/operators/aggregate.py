"""GROUP BY in two steps: rows to mergeable states, then states to results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from msq.functions import Evaluator
from msq.functions.aggregates import recipe_of
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.registry import Part
from msq.operators import group_keys
from msq.operators.group_keys import Grouped
from msq.plan.expr import TRUE, Call, Column, Expr, columns_in
from msq.plan.nodes import Aggregate, Fields
from msq.plan.physical import BUCKET
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.bitmaps import true_rows

_WELL_SHRUNK = 16  # Rows for each group, from which states are cheap to keep and merge.
_MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = BATCH_ROWS // 4, 64 * BATCH_ROWS
_MAX_KEYS = 1 << 20  # Beyond this, grouping before the shuffle costs more than it saves.
_USELESS_SHARE = 0.6  # Of rows left by grouping, from which it costs more than it saves.
_UNGROUPED_CHUNKS = 15  # Between tries, while keys hardly repeat.
_MAX_COMPUTED = 8  # With more computed columns, a scan's largest batches outgrow the cache.
_CACHED_ROWS = BATCH_ROWS * 3 // 4  # So many keys' table stays near the core.
_LARGE_DICTIONARY = 1 << 12
_MIN_MERGE_BYTES = 1 << 22


def state_fields(node: Aggregate) -> Fields:
    """The keys, then the state columns."""
    return _Aggregator(node).fields


def partial(node: Aggregate, batches: Iterable[Batch], budget_bytes: int) -> Iterator[Batch]:
    """States of the rows. A key may come out more than once."""
    aggregator, chunks = _Aggregator(node), _Chunks(budget_bytes // 4)
    held: list[Batch] = []
    held_bytes = merged_bytes = 0
    if aggregator.computes_much:
        batches = (piece for batch in batches for piece in batch.pieces(BATCH_ROWS // 2))
    for chunk in chunks.of(batch.select(aggregator.reads) for batch in batches):
        if node.keys and not chunks.worth_grouping():
            yield from aggregator.start(chunk, grouped=False)[0].pieces()
            continue
        states, groups = aggregator.start(chunk, grouped=True)
        chunks.adapt(chunk.rows, states, groups)
        if _weight(states) > max(chunk.rows, BATCH_ROWS) // _WELL_SHRUNK:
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
    for part in _by_bucket(states) or [[nothing]]:
        for piece in aggregator.merge(part).pieces():
            yield aggregator.finish(piece)


def _by_bucket(batches: list[Batch]) -> list[list[Batch]]:
    """Parts that share no key, and stay in the cache. A shuffle has sorted each batch by bucket."""
    # Each part takes a slice of every batch, and very short slices cost more than they save.
    count = sum(batch.rows for batch in batches) // (_CACHED_ROWS * (1 + len(batches) // 64))
    if count < 2 or BUCKET not in batches[0].columns:
        return [batches] if batches else []
    buckets = [cols.numbers(batch[BUCKET]) for batch in batches]
    low, high = min(each[0] for each in buckets), max(each[-1] for each in buckets)
    edges = np.unique(np.linspace(low, high + 1, count + 1).astype(np.int64))
    parts: list[list[Batch]] = [[] for _ in edges[1:]]
    for batch, each in zip(batches, buckets, strict=True):
        states = batch.select(batch.columns.keys() - {BUCKET})
        for part, (start, stop) in zip(
            parts, pairwise(each.searchsorted(edges).tolist()), strict=True
        ):
            part += [states.slice(start, stop)] if start < stop else []
    return [part for part in parts if part]


class _Chunks:
    """Gathers batches into chunks that are large enough to hold each key several times."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._rows = _MIN_CHUNK_ROWS
        self._last_share = math.inf
        self._futile = False
        self._skips = 0

    def of(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        waiting: list[Batch] = []
        rows = size = 0
        for batch in batches:
            is_much = rows and max(rows, batch.rows) >= _MIN_CHUNK_ROWS
            if is_much and _changes_large_dictionary(waiting[-1], batch):
                chunk, waiting, rows, size = Batch.concat(waiting), [], 0, 0
                yield chunk
            waiting.append(batch)
            rows += batch.rows
            if rows < self._rows and (size := size + batch.nbytes) < self._max_bytes:
                continue
            chunk, waiting, rows, size = Batch.concat(waiting), [], 0, 0
            yield from [chunk] if chunk.rows else []
        if rows:
            yield Batch.concat(waiting)

    def worth_grouping(self) -> bool:
        self._skips -= 1
        return self._skips < 0

    def adapt(self, rows: int, states: Batch, groups: Grouping) -> None:
        share = _weight(states) / rows
        if share * _WELL_SHRUNK <= 1 or rows < self._rows:
            return
        if not self._futile and self._rows < _MAX_CHUNK_ROWS:
            # About how many keys there are, if this share of rows drawn at random was distinct.
            keys = rows * share / max(1 - share * share, 1e-9)
            if len(groups.ids) == rows:  # Skewed keys are far more, as Chao's estimate tells.
                once, twice = (int(np.count_nonzero(groups.sizes == size)) for size in (1, 2))
                keys = max(keys, states.rows + once * once / (2 * twice + 2))
            clustered = states.rows * _WELL_SHRUNK > rows and groups.is_sorted
            self._futile = clustered or keys > _MAX_KEYS or share > 0.97 * self._last_share
            wanted = min(1.25 * _WELL_SHRUNK * keys, _MAX_CHUNK_ROWS)
            self._rows, self._last_share = _MIN_CHUNK_ROWS if self._futile else int(wanted), share
        if self._futile and states.rows > _USELESS_SHARE * rows:
            self._skips = _UNGROUPED_CHUNKS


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
        exprs = [*(key.expr for key in node.keys), *self._by_filter, *inputs]
        self.reads = columns_in(*exprs)
        self.computes_much = sum(isinstance(expr, Call) for expr in exprs) > _MAX_COMPUTED

    def start(self, batch: Batch, *, grouped: bool) -> tuple[Batch, Grouping]:
        key_exprs = [key.expr for key in self._node.keys]
        exprs = [*key_exprs, *_inputs(self._by_filter[TRUE])]
        values = self._evaluator.evaluate_all(exprs, batch)
        keys, rows = values[: len(key_exprs)], batch.rows
        if grouped or not keys:
            found = group_keys.roughly(keys, rows, needs_sizes=bool(self._node.calls))
            found = found or group_keys.exactly(keys, rows)
        else:
            found = group_keys.each_alone(keys, rows)
        states: dict[str, pa.Array] = {}
        groups = found.groups
        for condition, parts in self._by_filter.items():
            inputs, owners = values[len(key_exprs) :], groups
            if condition != TRUE:
                # Arguments are evaluated on the matching rows only, as the others may raise.
                picked = true_rows(self._evaluator.matches(condition, batch))
                matching = batch.select(columns_in(*_inputs(parts))).take(picked)
                inputs = self._evaluator.evaluate_all(_inputs(parts), matching)
                owners = groups.take(picked)
            unused = iter(inputs)
            for part, names in parts.items():
                started = part.reduction.start([next(unused) for _ in part.inputs], owners)
                states.update(zip(names, started, strict=True))
        return self._as_batch(found, states), groups

    def merge(self, batches: Sequence[Batch]) -> Batch:
        batch = Batch.concat(batches)
        keys = [batch[name] for name in self._keys]
        found = group_keys.exactly(keys, batch.rows)
        if (groups := found.groups).count == batch.rows:
            return batch
        states: dict[str, pa.Array] = {}
        for parts in self._by_filter.values():
            for part, names in parts.items():
                merged = part.reduction.merge([batch[name] for name in names], groups)
                states.update(zip(names, merged, strict=True))
        return self._as_batch(found, states)

    def finish(self, states: Batch) -> Batch:
        results = {name: states[name] for name in self._keys}
        for call, recipe, names in zip(
            self._node.calls, self._recipes, self._state_names, strict=True
        ):
            results[call.name] = recipe.finish(*(states[name] for name in names))
        return Batch(results, states.rows)

    def _as_batch(self, grouped: Grouped, states: dict[str, pa.Array]) -> Batch:
        batch = Batch(states, grouped.groups.count)
        batch = batch if grouped.used is None else batch.take(grouped.used)
        keys = dict(zip(self._keys, map(_compact, grouped.keys), strict=True))
        return Batch({**keys, **batch.columns}, batch.rows)


def _changes_large_dictionary(before: Batch, after: Batch) -> bool:
    """Merging two costs more than shuffling the groups of each."""
    return any(
        cols.is_dictionary(old)
        and cols.is_dictionary(new := after[name])
        and len(old.dictionary) > _LARGE_DICTIONARY
        and cols.identity(old.dictionary) != cols.identity(new.dictionary)
        for name, old in before.columns.items()
    )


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
