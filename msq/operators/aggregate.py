"""GROUP BY in two steps: rows to mergeable states, then states to results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from msq.functions import Evaluator
from msq.functions.aggregates import recipe_of
from msq.functions.aggregates.grouping import Grouping, InRuns, Runs, one_group
from msq.functions.aggregates.registry import Part
from msq.plan.expr import TRUE, Call, Column, Expr, columns_in
from msq.plan.nodes import Aggregate, Fields
from msq.plan.physical import BUCKET
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.kernel import Vector, leaf_kernel
from segments.keys import Groups, group_rows
from segments.types import BIGINT, DATE, TIMESTAMP

_WELL_SHRUNK = 16  # Rows for each group, from which states are cheap to keep and merge.
_MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = BATCH_ROWS // 4, 64 * BATCH_ROWS
_MAX_KEYS = 1 << 20  # Beyond this, grouping before the shuffle costs more than it saves.
_USELESS_SHARE = 0.7  # Of rows left by grouping, from which it costs more than it saves.
_UNGROUPED_CHUNKS = 15  # Between tries, while keys hardly repeat.
_TRIAL_ROWS, _MIN_RUN_ROWS = 2048, 12
_INTEGERS = (BIGINT.arrow, TIMESTAMP.arrow, DATE.arrow)
_MAX_COMPUTED = 8  # With more computed columns, a scan's largest batches outgrow the cache.
_CACHED_ROWS = BATCH_ROWS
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
    count = sum(batch.rows for batch in batches) // _CACHED_ROWS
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
        states, groups = self._grouped(
            values[: len(key_exprs)], batch.rows, _grouping_of if grouped else _each_alone
        )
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
        return Batch(states, groups.count), groups

    def merge(self, batches: Sequence[Batch]) -> Batch:
        batch = Batch.concat(batches)
        states, groups = self._grouped(
            [batch[name] for name in self._keys], batch.rows, _grouping_of
        )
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

    def _grouped(
        self,
        keys: Sequence[pa.Array],
        rows: int,
        find: Callable[[Sequence[pa.Array], int], tuple[Vector, Grouping]],
    ) -> tuple[dict[str, pa.Array], Grouping]:
        """Each group's keys, and each row's group."""
        if not keys:
            return {}, one_group(rows)
        if find is _grouping_of and not self._node.calls and _sorting_pays(keys):
            # With nothing to aggregate, no row needs its group.
            values = np.sort(cols.numbers(keys[0]))
            values = values[np.append(True, values[1:] != values[:-1])]
            distinct = cols.from_numbers(values, keys[0].type)
            return {self._keys[0]: distinct}, _each_alone(keys, len(values))[1]
        first_rows, groups = find(keys, rows)
        distinct = {
            name: _compact(key if groups.count == rows else cols.take(key, first_rows))
            for name, key in zip(self._keys, keys, strict=True)
        }
        return distinct, groups


def _sorting_pays(keys: Sequence[pa.Array]) -> bool:
    """Whether there is one column of integers that seldom repeat, and lie far apart."""
    key = keys[0]
    if len(keys) > 1 or key.type != BIGINT.arrow or key.null_count or len(key) < 8 * _TRIAL_ROWS:
        return False
    sample = np.unique(cols.numbers(key)[:: len(key) // 256])
    return len(sample) > 128 and int(sample[-1]) - int(sample[0]) > 16 * len(key)


def _each_alone(keys: Sequence[pa.Array], rows: int) -> tuple[Vector, Grouping]:
    return np.arange(rows), Grouping(np.arange(rows, dtype=np.int32), rows, may_be_empty=False)


def _grouping_of(keys: Sequence[pa.Array], rows: int) -> tuple[Vector, Grouping]:
    """Each group's first row. Of keys in long runs, as sorted ones are, one row a run is read."""
    if (edges := _run_edges(keys, rows)) is None:
        groups = _groups_of(keys, rows)
        return groups.first_rows, Grouping(groups.ids, groups.count, may_be_empty=not rows)
    heads = group_rows([cols.take(key, edges[:-1]) for key in keys], len(edges) - 1)
    of_runs = Grouping(heads.ids, heads.count, may_be_empty=False)
    return edges[heads.first_rows], InRuns(Runs(edges, of_runs))


def _run_edges(keys: Sequence[pa.Array], rows: int) -> Vector | None:
    def is_plain(key: pa.Array) -> bool:
        return not key.null_count and (cols.is_dictionary(key) or key.type in _INTEGERS)

    if rows < _TRIAL_ROWS or not all(map(is_plain, keys)):
        return None
    values = [cols.numbers(key) for key in keys]
    for count in (_TRIAL_ROWS, rows):
        changes = np.ones(count + 1, bool)
        np.not_equal(values[0][1:count], values[0][: count - 1], out=changes[1:-1])
        for each in values[1:]:
            changes[1:-1] |= each[1:count] != each[: count - 1]
        if np.count_nonzero(changes) * _MIN_RUN_ROWS > count:
            return None
    return np.flatnonzero(changes)


def _groups_of(keys: Sequence[pa.Array], rows: int) -> Groups:
    """One ascending key, as a time or a clustered column often is, needs no table."""
    if (
        len(keys) == 1
        and keys[0].type in (BIGINT.arrow, TIMESTAMP.arrow)
        and not keys[0].null_count
    ):
        ids, first_rows = np.empty(rows, np.int32), np.empty(rows + 1, np.int64)
        if count := _number_ascending(cols.numbers(keys[0]), ids, first_rows):
            return Groups(ids, first_rows[:count])
    return group_rows(keys, rows)


@leaf_kernel
def _number_ascending(keys: Vector, ids: Vector, first_rows: Vector) -> int:
    """The number of groups; 0 if a key is below the one before."""
    count = 0
    for row in range(len(keys)):
        before = keys[np.uint64(max(row - 1, 0))]
        if keys[row] < before:
            return 0
        first_rows[np.uint64(count)] = row
        count += (keys[row] > before) | (row == 0)
        ids[row] = count - 1
    return count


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
