"""Puts a batch's rows into groups, by the quickest means that the shape of their keys allows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from msq.functions.aggregates.grouping import Grouping, InRuns, Runs, one_group
from segments import columns as cols
from segments.bitmaps import true_rows
from segments.grid import grid_of
from segments.kernel import Vector, kernel, leaf_kernel
from segments.keys import Groups, group_rows
from segments.types import BIGINT, DATE, TIMESTAMP

_INTEGERS = (BIGINT.arrow, TIMESTAMP.arrow, DATE.arrow)
_MANY_ROWS = 1 << 13  # Fewer are numbered in about the time that choosing another way takes.
_TRIAL_ROWS, _LONG_RUN_ROWS, _SHORT_RUN_ROWS = 2048, 12, 2


class Grouped(NamedTuple):
    keys: Sequence[pa.Array]
    groups: Grouping
    used: Vector | None = None  # The groups that the keys are of, if some have no row.


def each_alone(keys: Sequence[pa.Array], rows: int) -> Grouped:
    return Grouped(keys, Grouping(np.arange(rows, dtype=np.int32), rows, may_be_empty=False))


def exactly(keys: Sequence[pa.Array], rows: int) -> Grouped:
    """A group for each key, in the order of their first rows."""
    if not keys:
        return Grouped((), one_group(rows))
    found = _ascending(keys, rows) or _by_short_runs(keys, rows) or group_rows(keys, rows)
    distinct = keys if found.count == rows else [cols.take(key, found.first_rows) for key in keys]
    return Grouped(distinct, Grouping(found.ids, found.count, may_be_empty=not rows))


def roughly(keys: Sequence[pa.Array], rows: int, needs_sizes: bool) -> Grouped | None:
    """Groups in any order, of which a key may have several; None if that is no quicker."""
    if not keys or rows < _MANY_ROWS:
        return None
    if (edges := _run_edges(keys, rows, _LONG_RUN_ROWS)) is not None:
        heads = exactly([cols.take(key, edges[:-1]) for key in keys], len(edges) - 1)
        return Grouped(heads.keys, InRuns(Runs(edges, heads.groups)))
    if grid := grid_of(keys, rows, most_cells=rows):
        groups = Grouping(grid.cells, grid.size, may_be_empty=False)
        used = true_rows(groups.sizes > 0 if needs_sizes else _occurring(grid.cells, grid.size))
        return Grouped(grid.keys(used), groups, used if len(used) < grid.size else None)
    return None


@kernel
def _occurring(cells: Vector, size: int) -> Vector:
    occurs = np.zeros(size, np.bool_)
    for row in range(len(cells)):
        occurs[np.uint32(cells[row])] = True
    return occurs


def _by_short_runs(keys: Sequence[pa.Array], rows: int) -> Groups | None:
    """Where equal keys lie together, as an order's lines do, only the first of each is numbered."""
    if rows < _MANY_ROWS or (edges := _run_edges(keys, rows, _SHORT_RUN_ROWS)) is None:
        return None
    heads = group_rows([cols.take(key, edges[:-1]) for key in keys], len(edges) - 1)
    ids = np.empty(rows, np.int32)
    _spread_over_runs(heads.ids, edges, ids)
    return Groups(ids, edges[heads.first_rows])


@leaf_kernel
def _spread_over_runs(values: Vector, edges: Vector, spread: Vector) -> None:
    """As `np.repeat`, with no branch at the end of a run."""
    spread[:] = 0
    for run in range(1, len(values)):
        spread[np.uint64(edges[run])] = values[run] - values[run - 1]
    value = values[0]
    for row in range(len(spread)):
        value += spread[row]
        spread[row] = value


def _run_edges(keys: Sequence[pa.Array], rows: int, min_rows: int) -> Vector | None:
    """Where each run of one key starts, if they average so many rows."""
    if any(
        key.null_count or not (cols.is_dictionary(key) or key.type in _INTEGERS) for key in keys
    ):
        return None
    values = [cols.numbers(key) for key in keys]
    for count in (_TRIAL_ROWS, rows):
        changes = np.ones(count + 1, bool)
        np.not_equal(values[0][1:count], values[0][: count - 1], out=changes[1:-1])
        for each in values[1:]:
            changes[1:-1] |= each[1:count] != each[: count - 1]
        if np.count_nonzero(changes) * min_rows > count:
            return None
    return true_rows(changes)


def _ascending(keys: Sequence[pa.Array], rows: int) -> Groups | None:
    """One ascending key, as a time or a clustered column often is, needs no table."""
    if len(keys) > 1 or keys[0].type not in (BIGINT.arrow, TIMESTAMP.arrow) or keys[0].null_count:
        return None
    ids, first_rows = np.empty(rows, np.int32), np.empty(rows + 1, np.int64)
    count = _number_ascending(cols.numbers(keys[0]), ids, first_rows)
    return Groups(ids, first_rows[:count]) if count else None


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
